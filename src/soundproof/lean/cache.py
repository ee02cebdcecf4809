"""The user's cache, and building things in it exactly once."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from platformdirs import user_cache_path

from soundproof.core.errors import SetupError

_MARKER = ".soundproof-complete"


def cache_location() -> Path:
    """Where the cache is or would be, for looking without creating anything."""
    chosen = os.environ.get("SOUNDPROOF_CACHE")
    return (Path(chosen).expanduser() if chosen else user_cache_path("soundproof")).resolve()


def cache_dir() -> Path:
    """The cache, created if need be. One that exists may be read-only until something must be built."""
    folder = cache_location()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(folder, error) from error
    return folder


def cache_key(*facts: object) -> str:
    """A name for what is made from `facts`."""
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def is_built(target: Path) -> bool:
    """Whether `build_once` finished this target."""
    return os.path.isfile(target / _MARKER)  # noqa: PTH113 (Path.is_file raises in an unreadable folder)


def build_once(
    target: Path, build: Callable[[Path], None], *, on_wait: Callable[[], None] | None = None
) -> Path:
    """Have `build` fill the empty folder `target`, unless that was done before, and return `target`.

    The build runs in place because a conda prefix cannot be moved, so only a marker written last tells
    a finished folder from an interrupted one. `on_wait` is called if someone else is building it now.
    """
    if is_built(target):
        return target

    from filelock import FileLock, Timeout

    lock = FileLock(target.with_name(target.name + ".lock"))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if on_wait:
                on_wait()
            lock.acquire()
    except OSError as error:
        raise _unwritable(target.parent, error) from error
    try:
        if not is_built(target):
            _build(target, build)
    finally:
        lock.release()
    return target


def _build(target: Path, build: Callable[[Path], None]) -> None:
    try:
        if target.is_symlink() or target.is_file():
            target.unlink()
        elif target.exists():
            shutil.rmtree(target)
        target.mkdir()
    except OSError as error:
        raise _unwritable(target, error) from error
    build(target)
    try:
        (target / _MARKER).touch()
    except OSError as error:
        raise _unwritable(target, error) from error


def _unwritable(folder: Path, error: OSError) -> SetupError:
    return SetupError(
        f"Cannot write to the cache at {folder}: {error.strerror or error}. "
        "Set SOUNDPROOF_CACHE to a folder that you can write to."
    )

"""The managed toolchain: conda-forge's Lean, installed into the cache on first use."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from soundproof.cache import build_once, cache_dir, cache_location, is_built
from soundproof.errors import SetupError

if TYPE_CHECKING:
    from rattler import RepoDataRecord

MANAGED_VERSION = "4.33.0"
# A channel's index gives only compressed sizes. These packages take 4.0 GB unpacked for 776 MB fetched.
_UNPACKED_PER_BYTE = 5.1
_QUIET_SECONDS = 3.0


def managed_prefix() -> Path:
    """Where the managed toolchain is or would be."""
    return cache_location() / "toolchains" / f"lean4-{MANAGED_VERSION}"


def install_lean() -> Path:
    """Install the managed toolchain unless it is there already, and return its prefix."""
    prefix = managed_prefix()
    if is_built(prefix):
        return prefix
    store = cache_dir() / "conda"
    return build_once(
        prefix,
        lambda target: _run_apart(lambda: _install(target, store)),
        on_wait=lambda: _say(f"Waiting for another process that is installing Lean into {prefix}"),
    )


async def _install(prefix: Path, store: Path) -> None:
    import asyncio

    from rattler import Gateway, VirtualPackage, install, solve

    channel = os.environ.get("SOUNDPROOF_CHANNEL") or "conda-forge"
    # A mirror's address can hold a token, so it is not repeated.
    source = channel if channel == "conda-forge" else "SOUNDPROOF_CHANNEL"
    _say(f"Lean {MANAGED_VERSION} is not installed yet. Looking it up in {source}.")
    # Rattler's exceptions share no base class but Exception.
    try:
        records = await solve(
            [channel],
            [f"lean4 =={MANAGED_VERSION}"],
            gateway=Gateway(cache_dir=store / "index"),
            virtual_packages=VirtualPackage.detect(),
        )
    except Exception as error:
        raise _failure(f"Cannot find Lean {MANAGED_VERSION} in {source}", error) from error

    packages = store / "packages"
    total = sum(record.size or 0 for record in records)
    download = sum(record.size or 0 for record in records if not _is_cached(record, packages))
    _say(
        f"Installing Lean {MANAGED_VERSION} into {prefix}: {_size(download)} to download, "
        f"about {_size(total * _UNPACKED_PER_BYTE)} on disk. This happens once."
    )
    # The prefix is hard links into the package store, so only what is fetched takes room.
    _require_room(prefix, download * _UNPACKED_PER_BYTE)

    progress = _Progress(len(records), download)
    ticker = asyncio.create_task(progress.show())
    try:
        reporter: Any = progress  # Rattler calls only the methods that a reporter has.
        await install(records, prefix, cache_dir=packages, show_progress=False, reporter=reporter)
    except Exception as error:
        raise _failure(f"Cannot install Lean {MANAGED_VERSION} from {source}", error) from error
    finally:
        ticker.cancel()
        progress.clear()
    _say(f"Installed Lean {MANAGED_VERSION}.")


def _is_cached(record: "RepoDataRecord", packages: Path) -> bool:
    return (packages / f"{record.name.normalized}-{record.version}-{record.build}").is_dir()


def _require_room(folder: Path, needed: float) -> None:
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise SetupError(
            f"Lean needs about {_size(needed)} of disk, but {folder} has {_size(free)} free. "
            "Free some, or set SOUNDPROOF_CACHE to a folder on a larger disk."
        )


def _failure(what: str, error: Exception) -> SetupError:
    return SetupError(
        f"{what}: {str(error).strip()}\nThe first run needs the network and room on disk. "
        "Offline, put `lean` on PATH or set SOUNDPROOF_CHANNEL to a local copy of the channel."
    )


class _Progress:
    """One line redrawn on a terminal, and a line every few seconds in a log."""

    def __init__(self, packages: int, download: int) -> None:
        self._packages = packages
        self._download = download
        self._fetched: dict[int, int] = {}
        self._linked: set[int] = set()
        self._terminal = sys.stderr is not None and sys.stderr.isatty()

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._fetched[download_idx] = progress

    def on_transaction_operation_complete(self, operation: int) -> None:
        self._linked.add(operation)

    async def show(self) -> None:
        import asyncio

        start = time.monotonic()
        while True:
            fetched = min(sum(self._fetched.copy().values()), self._download)
            line = (
                f"  {_size(fetched)} of {_size(self._download)} downloaded, "
                f"{len(self._linked)} of {self._packages} packages in place, {time.monotonic() - start:.0f} s"
            )
            if self._terminal:
                _say(f"\r{line}\x1b[K", end="")
            else:
                _say(line)
            await asyncio.sleep(0.2 if self._terminal else _QUIET_SECONDS)

    def clear(self) -> None:
        if self._terminal:
            _say("\r\x1b[K", end="")


def _run_apart(work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Run a coroutine on a thread and loop of its own, since the caller may be inside a running loop."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor
    from threading import Event

    abandoned = Event()

    async def supervise() -> None:
        task = asyncio.create_task(work())
        while not task.done() and not abandoned.is_set():
            await asyncio.wait([task], timeout=0.1)
        task.cancel()
        await task

    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(asyncio.run, supervise()).result()
        finally:
            abandoned.set()  # So that Ctrl-C does not wait for the download.


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _say(text: str, end: str = "\n") -> None:
    if sys.stderr is not None:
        with suppress(OSError):  # Nobody listening is no reason to fail.
            print(text, end=end, file=sys.stderr, flush=True)

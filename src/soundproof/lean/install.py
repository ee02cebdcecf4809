"""Programs from conda-forge, Lean above all, installed into the cache on first use.

Rattler runs in a child process. Its threads cannot be stopped, and can crash an interpreter that is exiting.
"""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from soundproof.core.errors import SetupError
from soundproof.lean.cache import build_once, cache_dir, cache_location, is_built
from soundproof.lean.tools import mortal_group

if TYPE_CHECKING:
    from rattler import RepoDataRecord

MANAGED_VERSION = "4.33.0"
# What conda-forge's build writes in each `.olean`. The official build of that version has another hash.
MANAGED_COMMIT = "5da8a13c67369827303c441170d2f4051339df4c"
# A channel's index gives only compressed sizes. These packages take 4.1 GB unpacked for 776 MB fetched.
_UNPACKED_PER_BYTE = 5.3
_QUIET_SECONDS = 3.0
_CHILD = "from soundproof.lean.install import _main; _main()"


class Package(NamedTuple):
    """`title` is its name in messages, and `command` is what a user can put on PATH in its place."""

    name: str
    version: str
    title: str
    command: str

    def __str__(self) -> str:
        return f"{self.title} {self.version}"

    @property
    def prefix(self) -> Path:
        return cache_location() / "toolchains" / f"{self.name}-{self.version}"


def _lean() -> Package:
    return Package("lean4", MANAGED_VERSION, "Lean", "lean")


def managed_prefix() -> Path:
    """Where the managed toolchain is or would be."""
    return _lean().prefix


def install_lean() -> Path:
    """Install the managed toolchain unless it is there already, and return its prefix."""
    return install_package(_lean())


def install_package(package: Package) -> Path:
    """Install a package unless it is there already, and return its prefix."""
    prefix = package.prefix
    if is_built(prefix):
        return prefix
    store = cache_dir() / "conda"
    return build_once(
        prefix,
        lambda target: _run_child(package, target, store),
        on_wait=lambda: _say(f"Waiting for another process that is installing {package.title} into {prefix}"),
    )


def _run_child(package: Package, prefix: Path, store: Path) -> None:
    """Run the installer and pass on what it tells: progress is redrawn on a terminal, thinned in a log."""
    terminal = sys.stderr is not None and sys.stderr.isatty()
    erase = "\r\x1b[K" if terminal else ""
    failure, due = "", 0.0
    with mortal_group() as group:
        child = subprocess.Popen(
            [sys.executable, "-P", "-c", _CHILD, prefix, store, *package],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            process_group=group,
        )
        for line in child.stdout or ():
            try:
                kind, text = json.loads(line)
            except (TypeError, ValueError):  # Printed by a start-up hook of the user's Python.
                continue
            if kind == "failure":
                failure = text
            elif kind == "note":
                _say(erase + text)
            elif terminal:
                _say(erase + text, end="")
            elif time.monotonic() >= due:
                _say(text)
                due = time.monotonic() + _QUIET_SECONDS
        child.communicate()
    if child.returncode:
        _say(erase, end="")
        stopped = f"The {package.title} installer stopped with status {child.returncode}. Try again."
        raise SetupError(failure or stopped)
    _say(f"{erase}Installed {package}.")


def _say(text: str, end: str = "\n") -> None:
    if sys.stderr is not None:
        with suppress(OSError):  # Nobody listening is no reason to fail.
            print(text, end=end, file=sys.stderr, flush=True)


def _tell(kind: str, text: str) -> None:
    print(json.dumps([kind, text]), flush=True)


def _main() -> NoReturn:
    """The child. It skips the interpreter's shutdown, which would race with rattler's threads."""
    try:
        asyncio.run(_install(Package(*sys.argv[3:]), Path(sys.argv[1]), Path(sys.argv[2])))
    except SetupError as error:
        _tell("failure", str(error))
        os._exit(1)
    os._exit(0)


async def _install(package: Package, prefix: Path, store: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    channel = os.environ.get("SOUNDPROOF_CHANNEL") or "conda-forge"
    # A mirror's address can hold a token, so it is not repeated.
    source = channel if channel == "conda-forge" else "SOUNDPROOF_CHANNEL"
    _tell("note", f"{package} is not installed yet. Looking it up in {source}.")
    # Rattler's exceptions share no base class but Exception.
    try:
        records = await solve(
            [channel],
            [f"{package.name} ={package.version}"],
            gateway=Gateway(cache_dir=store / "index"),
            virtual_packages=VirtualPackage.detect(),
        )
    except Exception as error:
        raise _failure(package, f"Cannot find {package} in {source}", error) from error

    # A store for each package, so that the lock on its prefix covers the store too.
    packages = store / ("packages" if package.name == "lean4" else f"packages-{prefix.name}")
    # A killed install leaves half a package in a hidden folder. Our lock means that nobody is using it.
    for leftover in packages.glob(".*"):
        shutil.rmtree(leftover, ignore_errors=True)
    total = sum(record.size or 0 for record in records)
    download = sum(record.size or 0 for record in records if not _is_cached(record, packages))
    _tell(
        "note",
        f"Installing {package} into {prefix}: {_size(download)} to download, "
        f"about {_size(total * _UNPACKED_PER_BYTE)} on disk. This happens once.",
    )
    # The prefix is hard links into the package store, so only what is fetched takes room.
    _require_room(package, prefix, download * _UNPACKED_PER_BYTE)

    progress = _Progress(len(records), download)
    ticker = asyncio.create_task(progress.show())
    try:
        reporter: Any = progress  # Rattler calls only the methods that a reporter has.
        await install(records, prefix, cache_dir=packages, show_progress=False, reporter=reporter)
    except Exception as error:
        raise _failure(package, f"Cannot install {package} from {source}", error) from error
    finally:
        ticker.cancel()


def _is_cached(record: "RepoDataRecord", packages: Path) -> bool:
    return (packages / f"{record.name.normalized}-{record.version}-{record.build}").is_dir()


def _require_room(package: Package, folder: Path, needed: float) -> None:
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise SetupError(
            f"{package.title} needs about {_size(needed)} of disk, but {folder} has {_size(free)} free. "
            "Free some, or set SOUNDPROOF_CACHE to a folder on a larger disk."
        )


def _failure(package: Package, what: str, error: Exception) -> SetupError:
    return SetupError(
        f"{what}: {str(error).strip()}\nThe first run needs the network and room on disk. "
        f"Offline, put `{package.command}` on PATH or set SOUNDPROOF_CHANNEL to a local copy of the channel."
    )


class _Progress:
    """Counts what rattler's threads report."""

    def __init__(self, packages: int, download: int) -> None:
        self._packages = packages
        self._download = download
        self._fetched: dict[int, int] = {}
        self._linked: set[int] = set()

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._fetched[download_idx] = progress

    def on_transaction_operation_complete(self, operation: int) -> None:
        self._linked.add(operation)

    async def show(self) -> None:
        start = time.monotonic()
        while True:
            fetched = min(sum(self._fetched.copy().values()), self._download)
            line = (
                f"  {_size(fetched)} of {_size(self._download)} downloaded, "
                f"{len(self._linked)} of {self._packages} packages in place, {time.monotonic() - start:.0f} s"
            )
            _tell("progress", line)
            await asyncio.sleep(0.2)


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"

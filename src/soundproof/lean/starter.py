"""Starts warm parents with the speedups that work: a packed library and native tactics."""

import hashlib
import logging
import os
import subprocess
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from soundproof.core.errors import InputError, SetupError
from soundproof.core.task import Limits
from soundproof.lean import native, pack
from soundproof.lean.parent import ImportFailed, Parent, Speedups
from soundproof.lean.process import Cancelled, Died
from soundproof.lean.project import Project
from soundproof.lean.usage import OverLimit, is_shortage
from soundproof.text.lean import Header

T = TypeVar("T")

# Native code computes every constant at import, where the interpreter waits until one is needed.
_LOADING = Limits(timeout=3600, memory_mb=32_768)
_FAULTS = (SetupError, OSError, subprocess.TimeoutExpired, ImportFailed, Died, OverLimit)
_INTERPRETED = "Tactics stay interpreted, which is slower"
_UNPACKED = "The library stays unpacked, which is slower"

_log = logging.getLogger("soundproof")


def setting(name: str) -> str:
    """The variable SOUNDPROOF_`name`, which is `0`, `1` or `auto`."""
    value = os.environ.get(f"SOUNDPROOF_{name}") or "auto"
    if value not in ("0", "1", "auto"):
        raise InputError(f"SOUNDPROOF_{name} must be 0, 1 or auto, not {value!r}")
    return value


class Starter:
    """Fills the cache when a header first needs it, so every attempt of a run meets the same code.

    It is safe to call from many threads. What fails is given up for the rest of the run, with one warning.
    """

    def __init__(self, program: Path, project: Project, *, huge_pages: bool) -> None:
        self._program, self._project, self._huge_pages = program, project, huge_pages
        self._native = setting("NATIVE")
        switches = (_INTERPRETED, self._native), (_UNPACKED, setting("PACK"))
        self._given_up = {what for what, value in switches if value == "0"}
        self._lock = threading.Lock()

    def start(self, header: Header, cancelled: Cancelled) -> Parent:
        """Raises `ImportFailed` or `Died`, as a plain parent does."""
        # Under `module`, Lean hides parts of a library, and native code can crash (lean4#14359).
        if header.module:
            return Parent.start(self._program, self._project, header, cancelled, self._plain)
        named = {str(each) for each in header.imports} | (set() if header.prelude else {"Init"})
        library = next((each for each in pack.LIBRARIES if each in named), None)
        parent = self._start(header, library, cancelled)
        if library != "Mathlib" and "Mathlib" in parent.modules and _UNPACKED not in self._given_up:
            parent.close()
            return self._start(header, "Mathlib", cancelled)
        return parent

    def fill_cache(self) -> Speedups:
        """Makes now what the first attempt under `import Mathlib`, or under no import, would wait for."""
        library = "Mathlib" if self._project.find_module(("Mathlib",)) else "Init"
        return self._speedups(library, self._state(), lambda: False)

    def compile_tactics(self) -> Path | None:
        """As `fill_cache`, for the native tactics alone."""
        return self._speedups(None, self._state(), lambda: False).tactics

    @property
    def _plain(self) -> Speedups:
        return Speedups(huge_pages=self._huge_pages)

    def _speedups(self, library: str | None, state: dict[Path, str], cancelled: Cancelled) -> Speedups:
        """`state` is empty for a header that needs only the toolchain."""
        project, speedups = self._project, self._plain
        if library and (olean := project.find_module((library,))):
            # Rebuilding the project's own modules does not outdate the pack of a dependency.
            own = None if olean.parent == project.own else project.own
            built = "".join(each for folder, each in state.items() if folder != own)
            make = partial(pack.packed, self._program, project, library, built, cancelled)
            speedups = replace(speedups, pack=self._unless_it_fails(_UNPACKED, make))
        if state:
            built, even_few = "".join(state.values()), self._native == "1"
            make = partial(native.tactics, self._program, project, built, even_few, cancelled)
            speedups = replace(speedups, tactics=self._unless_it_fails(_INTERPRETED, make))
        return speedups

    def _start(self, header: Header, library: str | None, cancelled: Cancelled) -> Parent:
        oleans = [self._project.find_module(each.name) for each in header.imports]
        core = self._project.toolchain.library
        from_packages = any(each and not each.is_relative_to(core) for each in oleans)
        while True:
            state = self._state() if from_packages else {}
            parent = self._start_in(self._speedups(library, state, cancelled), header, cancelled)
            if not state or state == self._state():
                return parent
            parent.close()  # A `lake build` ran meanwhile.

    def _start_in(self, speedups: Speedups, header: Header, cancelled: Cancelled) -> Parent:
        """Falls back on fewer speedups. Only a plain parent may say that the header is at fault."""
        start = partial(Parent.start, self._program, self._project, header, cancelled)
        if speedups == self._plain:
            return start(speedups)
        try:
            return start(speedups, _LOADING)
        except (ImportFailed, Died, OverLimit) as error:
            if isinstance(error, Died) and error.killed:
                raise
            plainer = replace(speedups, pack=None) if speedups.pack else replace(speedups, tactics=None)
            parent = self._start_in(plainer, header, cancelled)
            if not speedups.pack:
                self._give_up(_INTERPRETED, f"their native code does not load: {error}")
            return parent

    def _unless_it_fails(self, consequence: str, make: Callable[[], T]) -> T | None:
        if consequence in self._given_up:
            return None
        try:
            return make()
        except _FAULTS as error:
            # These pass, and the runner tries again.
            if isinstance(error, Died) and error.killed:
                raise
            if is_shortage(error):
                raise error.__cause__ or error from None
            self._give_up(consequence, str(error))
            return None

    def _give_up(self, consequence: str, cause: str) -> None:
        with self._lock:
            if consequence not in self._given_up:
                self._given_up.add(consequence)
                _log.warning("%s: %s", consequence, cause)

    def _state(self) -> dict[Path, str]:
        """For each package's folder, a hash that changes when any of its modules is rebuilt."""
        packages = (each for each in self._project.search_path if each != self._project.toolchain.library)
        return {folder: _folder_state(folder) for folder in packages}


def _folder_state(folder: Path) -> str:
    state = hashlib.sha256()
    for parent, children, names in os.walk(folder):
        children.sort()
        for name in sorted(name for name in names if name.endswith(native.COMPILED)):
            status = os.stat(f"{parent}/{name}")  # noqa: PTH116 (a large library has tens of thousands)
            state.update(os.fsencode(f"{parent}/{name} {status.st_size} {status.st_mtime_ns}"))
    return state.hexdigest()

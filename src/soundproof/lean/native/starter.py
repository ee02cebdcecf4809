"""Starts warm parents, with native tactics where there are any, and decides when to compile them."""

import json
import logging
import os
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

from soundproof.core.errors import InputError, SetupError
from soundproof.core.plural import plural
from soundproof.core.task import Limits
from soundproof.lean.native import record
from soundproof.lean.native.choose import Choice, Imported, c_file, choose
from soundproof.lean.native.library import Compiler, discard
from soundproof.lean.parent import ImportFailed, Parent
from soundproof.lean.process import Cancelled, Died
from soundproof.lean.project import Project
from soundproof.lean.sandbox import MB, Confinement
from soundproof.lean.usage import OverLimit
from soundproof.text.lean import Header

Setting = Literal["off", "auto", "first"]

VARIABLE = "SOUNDPROOF_NATIVE"
_SETTINGS: dict[str, Setting] = {"0": "off", "": "auto", "auto": "auto", "1": "first"}
# A compile pays only in a long run, and for more than a few small tactics. An attempt makes one or two uses.
_WORTHWHILE_USES, _WORTHWHILE_SOURCE = 200, MB
_COUNTED_HEADERS = 4096
# Native code computes every constant at import, where the interpreter waits until one is needed.
_LOADING = Limits(timeout=120, memory_mb=8192)
_FAULTS = (SetupError, OSError, subprocess.TimeoutExpired, ImportFailed, Died, OverLimit)

_log = logging.getLogger("soundproof")


def setting() -> Setting:
    value = os.environ.get(VARIABLE, "")
    if value not in _SETTINGS:
        raise InputError(f"{VARIABLE} must be 0, 1 or auto, not {value!r}")
    return _SETTINGS[value]


class Starter:
    """Safe to call from many threads. Whatever goes wrong with native code, the interpreter is used."""

    def __init__(self, program: Path, project: Project, room: int) -> None:
        self._program, self._project, self._room = program, project, room
        self._setting = setting() if project.root else "off"
        self._lock = threading.Lock()
        self._uses: Counter[Header] = Counter()
        self._tried: set[Header] = set()
        self._upgraded: set[Header] = set()
        self._warned: set[str] = set()
        self._background = threading.Lock()
        self._closed = False

    def start(self, header: Header, cancelled: Cancelled, *, resident: bool, guest: bool) -> Parent:
        """Raises `ImportFailed` or `Died`, as a parent without native code does."""
        known = record.load(self._project, header) if self._applies(header) else None
        if not known and self._setting == "first" and not guest and self._first_try(header):
            known = self._compile(header, cancelled, len(os.sched_getaffinity(0)))
        fault = None
        if known:
            try:
                # A header with native code is in heavy use, so a slower start for cheaper forks pays.
                parent = Parent.start(
                    self._program, self._project, header, cancelled, resident, known.library, room=self._room
                )
            except (ImportFailed, Died) as error:
                if isinstance(error, Died) and error.killed:
                    raise
                fault = error
            else:
                # A `lake build` may have run during the import.
                if known.fresh(self._project):
                    return parent
                parent.process.close()
        parent = Parent.start(self._program, self._project, header, cancelled, resident)
        if fault:
            self._warn("load", f"Tactics stay interpreted, since their native code does not load: {fault}")
        return parent

    def count_use(self, header: Header) -> None:
        """Enough uses start a compile in the background."""
        if self._setting == "off":
            return
        with self._lock:
            if len(self._uses) > _COUNTED_HEADERS:
                self._uses.clear()
            self._uses[header] += 1
            due = self._uses[header] == _WORTHWHILE_USES
        if due and self._first_try(header):
            threading.Thread(target=self._upgrade, args=(header,), daemon=True).start()

    def upgraded(self, header: Header) -> bool:
        """Becomes true when a background compile has outdated the header's running parents."""
        return header in self._upgraded

    def close(self) -> None:
        """Ends a running compile. The files that it finished stay in the cache."""
        self._closed = True
        with self._background:
            pass

    def _applies(self, header: Header) -> bool:
        # Under `module`, Lean initializes a library in part, and native code can crash (lean4#14359).
        if self._setting == "off" or header.module:
            return False
        oleans = (self._project.find_module(each.name) for each in header.imports)
        return any(olean and c_file(self._project, olean) for olean in oleans)

    def _first_try(self, header: Header) -> bool:
        if not self._applies(header):
            return False
        with self._lock:
            first = header not in self._tried
            self._tried.add(header)
        return first

    def _upgrade(self, header: Header) -> None:
        threads = max(1, len(os.sched_getaffinity(0)) // 4)
        with self._background, suppress(CancelledError):
            if self._closed:
                return
            if record.load(self._project, header) or self._compile(header, lambda: self._closed, threads):
                self._upgraded.add(header)

    def _compile(self, header: Header, cancelled: Cancelled, threads: int) -> record.Record | None:
        try:
            oleans, state, choice = self._survey(header, cancelled)
            if choice.unusable:
                self._warn(
                    "stale",
                    f"Some tactics may stay interpreted: {plural(len(choice.unusable), 'module')}, such as "
                    f"{choice.unusable[0]}, have no C file that matches Lake's trace of their build. "
                    f"Run `lake build` in {self._project.root}.",
                )
            if choice.size < (_WORTHWHILE_SOURCE if self._setting == "auto" else 1):
                return None
            compiler = Compiler(self._project.toolchain, cancelled)
            if new := compiler.uncompiled(choice.sources):
                print(
                    f"Compiling tactics to native code, once: {plural(len(new), 'module')}, "
                    f"{sum(each.size for each in new) / MB:.1f} MB of C ({VARIABLE}=0 turns this off)...",
                    file=sys.stderr,
                )
            library = compiler.library(choice.sources, threads)
            made = record.Record(str(library), record.file_state(str(library)), oleans, state)
            self._try_loading(header, library, cancelled)
            if not made.fresh(self._project):
                raise SetupError("the project was rebuilt meanwhile")
            record.save(self._project, header, made)
        except CancelledError:
            self._tried.discard(header)
            raise
        except _BadHeader:
            return None
        except _FAULTS as error:
            self._warn("load", f"Tactics stay interpreted, since they could not be made native: {error}")
            return None
        return made

    def _survey(self, header: Header, cancelled: Cancelled) -> tuple[list[str], str, Choice]:
        """The packages' `.olean` files, their state before any was hashed, and what to compile."""
        try:
            parent = Parent.start(self._program, self._project, header, cancelled)
        except ImportFailed:
            raise _BadHeader from None
        with closing(parent.process), closing(parent.fork(Confinement("none"))) as child:
            child.watch(None, cancelled)
            child.send({"role": "survey"})
            modules = [
                Imported(m["name"], Path(m["olean"]), m["foreign"]) for m in json.loads(child.receive())
            ]
            oleans = [str(each.olean) for each in modules if c_file(self._project, each.olean)]
            state = record.build_state(self._project, oleans)

            def hasher(files: list[Path]) -> list[int]:
                child.send(json.dumps([str(file) for file in files], ensure_ascii=False))
                return [int(each) for each in json.loads(child.receive())]

            return oleans, state, choose(self._project, modules, hasher, cancelled)

    def _try_loading(self, header: Header, library: Path, cancelled: Cancelled) -> None:
        try:
            parent = Parent.start(
                self._program, self._project, header, cancelled, False, str(library), _LOADING
            )
        except (ImportFailed, Died, OverLimit) as error:
            discard(library)
            raise SetupError(f"importing with the compiled library failed: {error}") from error
        parent.process.close()

    def _warn(self, kind: str, message: str) -> None:
        with self._lock:
            first = kind not in self._warned
            self._warned.add(kind)
        if first:
            _log.warning("%s", message)


class _BadHeader(Exception):
    """The header fails without native code too, which its own parent will report."""

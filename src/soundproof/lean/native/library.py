"""Compiles and links C files into one shared library. Each part is cached by its content."""

import hashlib
import os
import platform
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from soundproof.core.errors import SetupError
from soundproof.core.plural import plural
from soundproof.lean.cache import build_once, cache_key, cache_location, is_built
from soundproof.lean.native.choose import Source
from soundproof.lean.process import Cancelled
from soundproof.lean.progress import progress
from soundproof.lean.sandbox import MB
from soundproof.lean.toolchain import Toolchain
from soundproof.lean.tools import run_tool

_COMPILE = ("-c", "-O1", "-DNDEBUG", "-DLEAN_EXPORTING", "-w")
# With `now`, a missing symbol stops the load, not some later proof.
_LINK = ("-shared", "-s", "-Wl,-z,now", "-Wl,-Bsymbolic")
_TOOL_SECONDS = 1800
_KEPT_LIBRARIES = 2048 * MB
_NAME = "tactics.so"


class Compiler:
    """Its methods raise `SetupError`, `OSError`, `TimeoutExpired` or `CancelledError`."""

    def __init__(self, toolchain: Toolchain, cancelled: Cancelled) -> None:
        self._toolchain, self._cancelled = toolchain, cancelled

    def library(self, sources: Sequence[Source]) -> Path:
        folder = self._folder("libraries", *(source.digest for source in sources), *_LINK)
        if is_built(folder) and not (folder / _NAME).is_file():
            shutil.rmtree(folder)
        if not is_built(folder):
            self._compile([each for each in sources if not is_built(self._folder("objects", each.digest))])
            objects = [self._object(source) for source in sources]
            build_once(folder, lambda target: self._link(sources, objects, target))
            _prune(folder)
        return folder / _NAME

    def _folder(self, kind: str, *inputs: str) -> Path:
        """No path of this machine is in the name, so a cache can be copied to another."""
        lean = self._toolchain
        facts = platform.machine(), lean.version, lean.commit, os.environ.get("LEAN_CC"), _COMPILE, inputs
        return cache_location() / "native" / kind / cache_key(*facts)

    def _compile(self, sources: Sequence[Source]) -> None:
        if not sources:
            return
        size = sum(each.size for each in sources)
        what = (
            f"{plural(len(sources), 'module')}, {size / MB:.1f} MB of C (SOUNDPROOF_NATIVE=0 turns this off)"
        )
        largest_first = sorted(sources, key=lambda each: -each.size)
        with (
            progress(f"Compiling tactics to native code, once: {what}", size) as advance,
            ThreadPoolExecutor(len(os.sched_getaffinity(0))) as compilers,
        ):
            for source, _ in zip(largest_first, compilers.map(self._object, largest_first), strict=True):
                advance(source.size)

    def _object(self, source: Source) -> Path:
        def fill(folder: Path) -> None:
            # A copy, so that a `lake build` now cannot put other code under this hash.
            text = source.file.read_bytes()
            if hashlib.sha256(text).hexdigest() != source.digest:
                raise SetupError(f"{source.file} changed while it was compiled")
            (folder / "module.c").write_bytes(text)
            self._leanc(source.module, folder, *_COMPILE, "module.c", "-o", "module.o")
            (folder / "module.c").unlink()

        return build_once(self._folder("objects", source.digest), fill) / "module.o"

    def _link(self, sources: Sequence[Source], objects: Sequence[Path], target: Path) -> None:
        work = target / "work"
        work.mkdir()
        # Lean initializes each import in turn: natively if it finds the initializer, else interpreted.
        # So an import outside the library is done before it is awaited, and Lean cannot see these stand-ins.
        outside = {name for s in sources for name in s.awaited} - {n for s in sources for n in s.initializers}
        stand_ins = (
            f'__attribute__((visibility("hidden"))) lean_object *{name}(uint8_t builtin) {{\n'
            "  return lean_io_result_mk_ok(lean_box(0));\n}\n"
            for name in sorted(outside)
        )
        (work / "outside.c").write_text("#include <lean/lean.h>\n" + "".join(stand_ins))
        # `leanc` would link a second Lean into the worker. These empty linker scripts are found first.
        for shared in self._toolchain.library.glob("lib*.so"):
            (work / shared.name).write_text("/* empty */\n")
        names = [f"{index}.o" for index in range(len(objects))]
        for name, file in zip(names, objects, strict=True):
            (work / name).symlink_to(file)
        self._leanc("the library", work, *_LINK, "-L.", "outside.c", *names, "-o", f"../{_NAME}")
        shutil.rmtree(work)

    def _leanc(self, what: str, folder: Path, *args: str) -> None:
        result = run_tool(
            [self._toolchain.leanc, *args],
            cwd=folder,
            env=self._toolchain.environment(),
            timeout=_TOOL_SECONDS,
            cancelled=self._cancelled,
        )
        if result.returncode:
            raise SetupError(f"leanc failed on {what}: {(result.stdout + result.stderr).strip()[-500:]}")


def _prune(newest: Path) -> None:
    """Removes the oldest libraries. A process that has one loaded is not disturbed."""
    with suppress(OSError):
        others = [file for file in newest.parent.glob(f"*/{_NAME}") if file.parent != newest]
        room = _KEPT_LIBRARIES
        for file in sorted(others, key=lambda file: file.stat().st_mtime, reverse=True):
            room -= file.stat().st_size
            if room < 0:
                shutil.rmtree(file.parent, ignore_errors=True)

"""Compiles the Lean worker with the user's own toolchain, once."""

import hashlib
import re
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from graphlib import TopologicalSorter
from pathlib import Path

from soundproof.core.errors import SetupError
from soundproof.lean.cache import build_once, cache_dir
from soundproof.lean.toolchain import Toolchain
from soundproof.lean.tools import run_tool

SOURCES = Path(__file__).with_name("Worker")
# Only a `module` has more than the first two.
_LEAN_OUTPUTS = ("c", "olean", "olean.server", "olean.private", "ir", "ir.sig")


def worker_program(toolchain: Toolchain) -> Path:
    """The worker for this toolchain, from the cache or built now."""
    identity = hashlib.sha256(_identity(toolchain).encode())
    for file in sorted(SOURCES.rglob("*.*")):
        identity.update(file.read_bytes())
    folder = cache_dir() / "workers" / f"{toolchain.version}-{identity.hexdigest()[:16]}"
    return build_once(folder, lambda target: _build(toolchain, target)) / "soundproof-worker"


def _identity(toolchain: Toolchain) -> str:
    return f"{toolchain.prefix} {toolchain.version} {toolchain.commit}"


def _build(toolchain: Toolchain, target: Path) -> None:
    print(f"Compiling the grader for Lean {toolchain.version}, once (about a minute)...", file=sys.stderr)
    work = target / "work"
    shutil.copytree(SOURCES, work / "Worker", copy_function=shutil.copyfile)
    for folder in (work, *(path for path in work.rglob("*") if path.is_dir())):
        folder.chmod(0o755)
    env = toolchain.environment() | {"LEAN_PATH": str(work)}

    def run(*command: str | Path) -> None:
        result = run_tool(command, cwd=work, env=env)
        if result.returncode:
            raise SetupError(
                f"The grader does not compile with Lean {toolchain.version} at {toolchain.prefix}:\n"
                f"{(result.stdout + result.stderr).strip()[-4000:]}"
            )

    def make(stem: str, ends: Sequence[str], inputs: Sequence[str], *command: str | Path) -> None:
        """Each part is cached by its inputs, so a change to one module does not cost the whole build."""
        key = hashlib.sha256(f"{_identity(toolchain)} {command}".encode())
        for name in inputs:
            key.update(hashlib.sha256((work / name).read_bytes()).digest())

        def fill(folder: Path) -> None:
            run(*command)
            for end in ends:
                if (made := work / f"{stem}.{end}").exists():
                    shutil.move(made, folder / end)

        part = build_once(cache_dir() / "parts" / key.hexdigest()[:32], fill)
        for end in ends:
            if (part / end).exists():
                shutil.copyfile(part / end, work / f"{stem}.{end}")

    def compile_c(stem: str) -> str:
        # `memory.c` defines `malloc`, so the compiler may assume nothing about it.
        flags = "-c", "-O2", "-DNDEBUG", "-fno-builtin-malloc", "-IWorker/Sandbox"
        inputs = [f"{stem}.c", *(f"{_stem(file)}.h" for file in sorted(SOURCES.rglob("*.h")))]
        make(stem, ["o"], inputs, toolchain.leanc, *flags, f"{stem}.c", "-o", f"{stem}.o")
        return f"{stem}.o"

    with ThreadPoolExecutor(2) as compilers:
        objects = [compilers.submit(compile_c, _stem(file)) for file in SOURCES.rglob("*.c")]
        for stem, needed in _modules_in_order().items():
            inputs = [f"{name}.lean" for name in (stem, *sorted(needed))]
            command = toolchain.lean, f"{stem}.lean", "-o", f"{stem}.olean", "-c", f"{stem}.c"
            try:
                make(stem, _LEAN_OUTPUTS, inputs, *command)
            except SetupError:
                if not (fallback := work / f"{stem}.otherwise").exists():
                    raise
                print(f"warning: {stem}.lean does not compile; only single files are graded", file=sys.stderr)
                fallback.replace(work / f"{stem}.lean")
                make(stem, _LEAN_OUTPUTS, inputs, *command)
            objects.append(compilers.submit(compile_c, stem))
    # `-rdynamic` lets the interpreter find Lean's compiled code, as Lake's `supportInterpreter` does.
    run(toolchain.leanc, "-rdynamic", "-o", target / "soundproof-worker", *(o.result() for o in objects))
    shutil.rmtree(work)


def _stem(file: Path) -> str:
    return str(file.relative_to(SOURCES.parent).with_suffix(""))


def _modules_in_order() -> dict[str, set[str]]:
    """Each module with all of ours that it imports, directly or not."""
    imports = {
        _stem(file): [
            name.replace(".", "/")
            for name in re.findall(r"^import (Worker\S*)", file.read_text(encoding="utf-8"), re.MULTILINE)
        ]
        for file in sorted(SOURCES.rglob("*.lean"))
    }
    needed: dict[str, set[str]] = {}
    for stem in TopologicalSorter(imports).static_order():
        needed[stem] = set(imports[stem]).union(*(needed[name] for name in imports[stem]))
    return needed

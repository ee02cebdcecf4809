"""Compiles the Lean worker with the user's own toolchain, once.

The judge, the prover and the sandbox must compile. What lies under `Worker/Tools` is optional: a file there
that this Lean refuses takes away only the roles that need it. `Worker/Main.lean` says what a role is.
"""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from graphlib import TopologicalSorter
from pathlib import Path

from soundproof.core.errors import SetupError
from soundproof.lean import disk
from soundproof.lean.cache import build_once, cache_dir
from soundproof.lean.toolchain import Toolchain
from soundproof.lean.tools import run_tool

SOURCES = Path(__file__).with_name("Worker")
_OPTIONAL = "Worker/Tools/"
_IMPORT = re.compile(r"^import (Worker\S*)", re.MULTILINE)
_ROLE = re.compile(r"^(?:unsafe |partial )?def Role\.(\w+)", re.MULTILINE)
# Only a `module` has more than the first two.
_LEAN_OUTPUTS = ("c", "olean", "olean.server", "olean.private", "ir", "ir.sig")
_MAX_COMPILERS = 8


class RoleUnavailable(SetupError):
    """A feature needs an optional part of the worker that does not work with this Lean or machine."""


class _DoesNotCompile(SetupError):
    """The compiler found an error in a source file, so trying again would not help."""


def worker_program(toolchain: Toolchain) -> Path:
    """The worker for this toolchain, from the cache or built now."""
    identity = hashlib.sha256(_identity(toolchain).encode())
    for file in (Path(__file__), *sorted(SOURCES.rglob("*.*"))):
        identity.update(file.read_bytes())
    folder = cache_dir() / "workers" / f"{toolchain.version}-{identity.hexdigest()[:16]}"
    return build_once(folder, lambda target: _build(toolchain, target)) / "soundproof-worker"


def unavailable_roles(program: Path) -> dict[str, str]:
    """Each role that the worker `program` lacks, with the compiler's error."""
    return {file.stem: file.read_text(encoding="utf-8") for file in sorted(program.parent.glob("*.missing"))}


def require_role(program: Path, role: str, feature: str = "") -> None:
    """Raises `RoleUnavailable` if the worker `program` lacks `role`, which users know as `feature`."""
    if (missing := program.with_name(f"{role}.missing")).exists():
        cause = missing.read_text(encoding="utf-8")
        raise RoleUnavailable(f"{feature or f'The `{role}` tool'} is not available, because {cause}")


def _identity(toolchain: Toolchain) -> str:
    return f"{toolchain.prefix} {toolchain.version} {toolchain.commit}"


def _build(toolchain: Toolchain, target: Path) -> None:
    print(f"Compiling the grader for Lean {toolchain.version}, once (about a minute)...", file=sys.stderr)
    build = Build(toolchain, target / "work")
    build.compile(build.needs)
    roles = {}
    for role, module in build.roles().items():
        parts = {module, *build.closure(module)}
        parts |= {_generated_c(each) for each in parts}
        if cause := next((build.errors[each] for each in sorted(parts) if each in build.errors), None):
            (target / f"{role}.missing").write_text(cause, encoding="utf-8")
            print(f"warning: the `{role}` tool is not available, because {cause}", file=sys.stderr)
        else:
            roles[role] = module
    build.link(roles, target / "soundproof-worker")
    shutil.rmtree(build.folder)


class Build:
    """A copy of the worker's sources in `folder`, compiled there. Files are named relative to that folder."""

    def __init__(self, toolchain: Toolchain, folder: Path, lean_flags: Sequence[str] = ()) -> None:
        self._toolchain, self.folder, self._lean_flags = toolchain, folder, lean_flags
        shutil.copytree(SOURCES, folder / "Worker", copy_function=shutil.copyfile)
        for each in (folder, *(path for path in folder.rglob("*") if path.is_dir())):
            each.chmod(0o755)
        self._headers = self._files("*.h")
        self.needs: dict[str, list[str]] = {file: [] for file in self._files("*.c")}
        """Each file to compile, with those that must be compiled before it."""
        handwritten = list(self.needs)
        for module in self._files("*.lean"):
            self._add(module, [file for file in handwritten if Path(file).parent == Path(module).parent])
        self.errors: dict[str, str] = {}
        """For each optional file that could not be compiled, the first error in it or in what it needs."""

    def roles(self) -> dict[str, str]:
        """Each role beyond those of `Main.lean`, with the module that defines it."""
        return {
            role: module for module in self._files("*.lean") for role in _ROLE.findall(self._text(module))
        }

    def closure(self, file: str) -> set[str]:
        """All that `file` needs, directly or not."""
        return set(self.needs[file]).union(*map(self.closure, self.needs[file]))

    def compile(self, files: Iterable[str]) -> None:
        """Compiles `files` on every core. Raises `SetupError` unless all that fail are optional."""
        chosen = set(files)
        order = TopologicalSorter({file: chosen.intersection(self.needs[file]) for file in sorted(chosen)})
        order.prepare()
        running: dict[Future[None], str] = {}
        compilers = ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MAX_COMPILERS))
        try:
            while order.is_active():
                running |= {compilers.submit(self._compile, file): file for file in order.get_ready()}
                for finished in wait(running, return_when=FIRST_COMPLETED).done:
                    file = running.pop(finished)
                    try:
                        finished.result()
                    except _DoesNotCompile as error:
                        if not file.startswith(_OPTIONAL):
                            raise SetupError(f"The grader cannot be built, because {error}") from None
                        self.errors[file] = str(error)
                    order.done(file)
        finally:
            compilers.shutdown(cancel_futures=True)

    def link(self, roles: dict[str, str], program: Path) -> None:
        """Writes the `main` that passes `roles` to `Worker.run`, and links it with all that it needs."""
        modules = sorted({"Worker/Main.lean", *roles.values()})
        imports = "".join(f"import {each.removesuffix('.lean').replace('/', '.')}\n" for each in modules)
        table = ", ".join(f'("{role}", Role.{role})' for role in roles)
        main = f"{imports}open Worker in\nunsafe def main : IO Unit := Worker.run [{table}]\n"
        (self.folder / "Entry.lean").write_text(main, encoding="utf-8")
        self._add("Entry.lean", [])
        self.compile(["Entry.lean", "Entry.c"])
        objects = sorted({str(Path(each).with_suffix(".o")) for each in self.closure("Entry.c")})
        # `-rdynamic` lets the interpreter find Lean's compiled code, as Lake's `supportInterpreter` does.
        self._run("the worker", self._toolchain.leanc, "-rdynamic", "-o", program, *objects)

    def _files(self, pattern: str) -> list[str]:
        return sorted(str(file.relative_to(self.folder)) for file in self.folder.rglob(pattern))

    def _text(self, file: str) -> str:
        return (self.folder / file).read_text(encoding="utf-8")

    def _add(self, module: str, c_files: list[str]) -> None:
        imports = [f"{name.replace('.', '/')}.lean" for name in _IMPORT.findall(self._text(module))]
        self.needs[module] = imports + c_files
        self.needs[_generated_c(module)] = [module]

    def _compile(self, file: str) -> None:
        for needed in self.needs[file]:
            if needed in self.errors:
                raise _DoesNotCompile(self.errors[needed])
        stem = str(Path(file).with_suffix(""))
        if file.endswith(".c"):
            # `memory.c` defines `malloc`, so the compiler may assume nothing about it.
            flags = "-c", "-O2", "-DNDEBUG", "-fno-builtin-malloc", "-IWorker/Sandbox"
            command = self._toolchain.leanc, *flags, file, "-o", f"{stem}.o"
            self._cached(stem, ["o"], [file, *self._headers], command)
        else:
            imported = sorted(each for each in self.closure(file) if each.endswith(".lean"))
            arguments = *self._lean_flags, file, "-o", f"{stem}.olean", "-c", f"{stem}.c"
            lean: list[str | Path] = [self._toolchain.lean, *arguments]
            self._cached(stem, _LEAN_OUTPUTS, [file, *imported], tuple(lean))

    def _cached(
        self, stem: str, ends: Sequence[str], inputs: Sequence[str], command: Sequence[str | Path]
    ) -> None:
        """Each file's outputs are cached by its inputs, so a change to one does not cost the whole build."""
        key = hashlib.sha256(f"{_identity(self._toolchain)} {command}".encode())
        for name in inputs:
            key.update(hashlib.sha256((self.folder / name).read_bytes()).digest())

        def fill(part: Path) -> None:
            self._run(inputs[0], *command)
            for end in ends:
                if (made := self.folder / f"{stem}.{end}").exists():
                    shutil.move(made, part / end)

        part = build_once(cache_dir() / "parts" / key.hexdigest()[:32], fill)
        for end in ends:
            if (part / end).exists():
                shutil.copyfile(part / end, self.folder / f"{stem}.{end}")

    def _run(self, file: str, *command: str | Path) -> None:
        env = self._toolchain.environment() | {"LEAN_PATH": str(self.folder)}
        result = run_tool(command, cwd=self.folder, env=env)
        if not result.returncode:
            return
        said, lean = (result.stdout + result.stderr).strip(), f"Lean {self._toolchain.version}"
        # A compiler that was killed or ran out of room names no place in the source, and is tried again.
        error = re.search(r"^\S+\.(?:lean|c|h):\d+:\d+: (?:fatal )?error.*", said, re.MULTILINE | re.DOTALL)
        if error and not disk.is_blamed(said):
            raise _DoesNotCompile(f"{file} does not compile with {lean}:\n{error[0][:3000]}")
        raise SetupError(
            f"Building {file} with {lean} ended with status {result.returncode}:\n{said[-3000:]}"
        )


def _generated_c(module: str) -> str:
    return str(Path(module).with_suffix(".c"))

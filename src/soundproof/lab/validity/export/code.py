"""The part of Soundproof's source that serving one kind of model imports."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from importlib import metadata
from importlib.util import resolve_name
from pathlib import Path

from soundproof.validity.folder import Kind

ENTRY = "soundproof.serve.validity.standalone"
_ROOT = Path(__file__).parents[__name__.count(".")]
# Uvicorn uses these when it finds them.
_UNNAMED = ("httptools", "uvloop")


def served_code(kind: Kind) -> tuple[dict[str, bytes], list[str]]:
    """The source files by path, and the requirements, pinned to the versions that are installed."""
    files: dict[str, bytes] = {}
    libraries = set(_UNNAMED)
    pending = [ENTRY, f"soundproof.validity.{kind}"]
    while pending:
        module = pending.pop()
        if (top := module.partition(".")[0]) != "soundproof":
            libraries.add(top)
        elif (path := _source(module)) and path.as_posix() not in files:
            source = files[path.as_posix()] = (_ROOT / path).read_bytes()
            pending += _imports(ast.parse(source), ".".join(path.parent.parts))
    # A package from which only modules are taken stays empty: its own imports would bring in the engine.
    packages = {parent for name in files for parent in Path(name).parents[:-1]}
    empty = {(package / "__init__.py").as_posix(): b"" for package in packages}
    return empty | files, [_pinned(name) for name in sorted(libraries - sys.stdlib_module_names)]


def _source(module: str) -> Path | None:
    stem = Path(*module.split("."))
    choices = (stem / "__init__.py", stem.with_suffix(".py"))
    return next((path for path in choices if (_ROOT / path).is_file()), None)


def _imports(node: ast.AST, package: str) -> Iterator[str]:
    match node:
        case ast.If(test=ast.Name(id="TYPE_CHECKING")):
            return
        case ast.Import(names=names):
            yield from (alias.name for alias in names)
        case ast.ImportFrom(module=module, names=names, level=level):
            origin = resolve_name("." * level + (module or ""), package)
            yield from (
                f"{origin}.{each.name}" if _source(f"{origin}.{each.name}") else origin for each in names
            )
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _imports(child, package)


def _pinned(library: str) -> str:
    name = library.replace("_", "-")
    try:
        # A local label, as in 2.9.0+cpu, names a build that the default index lacks.
        return f"{name}=={metadata.version(name).partition('+')[0]}"
    except metadata.PackageNotFoundError:
        return name

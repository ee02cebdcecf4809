"""Looks through an export for Lean, and for ways to start a program.

It catches mistakes and points a reviewer at lines. Code written to hide from it can.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_MODULES = r"subprocess|_posixsubprocess|multiprocessing|pty|pexpect|sh|plumbum|ctypes|cffi"
_LEAN_PACKAGES = r"lean\w*|\w*pantograph|kimina\w*"
_BANNED = re.compile(
    rf"({_MODULES}|{_LEAN_PACKAGES}|soundproof\.(kernel|lean|engine)|asyncio\.subprocess"
    r"|os\.(system|popen|fork\w*|exec\w+|spawn\w+|posix_spawn\w*))(\..*)?"
)
_STARTERS = re.compile(r"(create_)?subprocess_(exec|shell)|ProcessPoolExecutor")
_IMPORTERS = frozenset({"__import__", "import_module"})
_LEAN_FILE = re.compile(r".*\.(lean|olean|ilean)|lakefile\..*|lean-toolchain|lean|leanc|lake|elan")
_LEAN_COMMAND = re.compile(r"(?<![\w.-])(lean|leanc|lake|elan)(?![\w.-])")


def findings(folder: Path, names: Iterable[str]) -> Iterator[str]:
    for name in names:
        path = folder / name
        if _LEAN_FILE.fullmatch(path.name):
            yield f"{name} belongs to Lean"
        elif path.suffix == ".py":
            yield from _in_python(name, path.read_bytes())
        elif path.suffix == ".sh":
            yield from _in_lines(name, path, _LEAN_COMMAND)
        elif path.name == "requirements.txt":
            yield from _in_lines(name, path, re.compile(rf"^\s*({_LEAN_PACKAGES}|soundproof)", re.IGNORECASE))


def _in_lines(name: str, path: Path, pattern: re.Pattern[str]) -> Iterator[str]:
    for number, line in enumerate(path.read_text("utf-8", "replace").splitlines(), start=1):
        if not line.lstrip().startswith("#") and (found := pattern.search(line)):
            yield f"{name}:{number} names {found[1]}"


def _in_python(name: str, source: bytes) -> Iterator[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        yield f"{name} cannot be read as Python"
        return
    imports = [alias for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules = {alias.asname or alias.name: alias.name for alias in imports}
    for node in nodes:
        for used in _names_used(node, modules):
            if _BANNED.fullmatch(used) or _STARTERS.fullmatch(used.rpartition(".")[2]):
                yield f"{name}:{getattr(node, 'lineno', 0)} uses {used}"


def _names_used(node: ast.AST, modules: dict[str, str]) -> list[str]:
    match node:
        case ast.Import(names=names):
            return [alias.name for alias in names]
        case ast.ImportFrom(module=str(module), names=names, level=0):
            return [f"{module}.{alias.name}" for alias in names]
        case ast.Attribute(value=ast.Name(id=owner), attr=attribute) if owner in modules:
            return [f"{modules[owner]}.{attribute}"]
        case ast.Attribute(attr=attribute):
            return [f".{attribute}"]
        case ast.Call(
            func=ast.Name(id=called) | ast.Attribute(attr=called), args=[ast.Constant(value=str(module)), *_]
        ) if called in _IMPORTERS:
            return [module]
    return []

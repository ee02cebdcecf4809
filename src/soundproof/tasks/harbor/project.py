"""The part of a Lake project that goes into the image: what the tasks import, and no more."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from soundproof.core.errors import InputError
from soundproof.core.task import Task
from soundproof.tasks.reference import closure, module_file, read_lean
from soundproof.text.lean.header import split_header
from soundproof.text.lean.lexer import Name, parse_name

_TOOLCHAIN_ROOTS = ("Init", "Std", "Lean", "Lake")
_LAKEFILES = ("lakefile.lean", "lakefile.toml")


@dataclass
class Slice:
    """Reading it needs no Lean and no build."""

    files: dict[str, bytes] = field(default_factory=dict)
    modules: set[Name] = field(default_factory=set)
    """What the image must build: the project's modules in `files`, and those of its dependencies."""
    source_roots: list[Path] = field(default_factory=list)
    dependencies: list[str] = field(default_factory=list)

    @property
    def toolchain(self) -> str | None:
        return next(iter(self.files.get("lean-toolchain", b"").decode("utf-8-sig", "replace").split()), None)

    def source_of(self, module: Name) -> Path | None:
        return next(filter(None, (module_file(root, module) for root in self.source_roots)), None)

    def holds_original(self, task: Task) -> bool:
        """Whether the agent could read the module that the task's own proof is in."""
        if task.reference_source and parse_name(task.reference_source.module) in self.modules:
            return True
        if task.kind != "lean" or not isinstance(mined := task.metadata.get("module"), str):
            return False
        # The toolchain and the dependencies are in the image whole.
        return parse_name(mined) in self.modules or self.source_of(parse_name(mined)) is None


def slice_project(project: Path | None, tasks: Iterable[Task]) -> Slice:
    found = Slice()
    lean = [task for task in tasks if task.kind == "lean"]
    root = project.expanduser().resolve() if project else None
    if root:
        _read_configuration(root, found)
    texts = (text for task in lean for text in (task.context, task.challenge, task.reference) if text)
    wanted = {module for text in set(texts) for module in _imports(text)}
    for prefix in {name for task in lean for name in task.allowed_imports or ()}:
        wanted.update(_modules_under(parse_name(prefix), found))
    wanted |= _needed_by_solutions(lean, found)
    while wanted:
        module = wanted.pop()
        if module in found.modules or module[0] in _TOOLCHAIN_ROOTS:
            continue
        found.modules.add(module)
        if root and (file := found.source_of(module)):
            found.files[file.relative_to(root).as_posix()] = file.read_bytes()
            wanted.update(_imports(read_lean(file)))
    return found


def _read_configuration(root: Path, found: Slice) -> None:
    if not any((root / name).is_file() for name in _LAKEFILES):
        raise InputError(f"{root} is not a Lake project: it has no lakefile.toml or lakefile.lean.")
    for name in (*_LAKEFILES, "lake-manifest.json", "lean-toolchain"):
        if (root / name).is_file():
            found.files[name] = (root / name).read_bytes()
    lakefile = b"".join(found.files.get(name, b"") for name in _LAKEFILES).decode(errors="replace")
    folders = [".", *re.findall(r'srcDir\s*:?=\s*"([^"]*)"', lakefile)]
    # A library's `srcDir` lies within the package's.
    roots = (Path(os.path.normpath(root / a / b)) for a, b in itertools.product(folders, folders))
    found.source_roots = [each for each in dict.fromkeys(roots) if each.is_relative_to(root)]
    try:
        packages = json.loads(found.files.get("lake-manifest.json", b"{}")).get("packages", [])
        found.dependencies = [package["name"] for package in packages]
        local = [(root / package["dir"]).resolve() for package in packages if package["type"] == "path"]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{root}/lake-manifest.json is not a Lake manifest ({error!r})") from None
    for folder in local:
        if root not in folder.parents:
            raise InputError(f"the dependency in {folder} cannot go into the image; move it inside {root}")
        found.files |= {file.relative_to(root).as_posix(): file.read_bytes() for file in _visible(folder)}


def _needed_by_solutions(tasks: list[Task], found: Slice) -> set[Name]:
    """The dependencies' modules that proofs within the project import. The proofs themselves stay out."""
    proofs = [parse_name(task.reference_source.module) for task in tasks if task.reference_source]
    texts = (text for root in found.source_roots for text in closure(root, proofs).values())
    return {name for name in {name for text in texts for name in _imports(text)} if not found.source_of(name)}


def _modules_under(prefix: Name, found: Slice) -> Iterator[Name]:
    if found.source_of(prefix):
        yield prefix
    for root in found.source_roots if prefix and all(re.fullmatch(r"[^./][^/]*", p) for p in prefix) else ():
        files = (file for file in _visible(root.joinpath(*prefix)) if file.suffix == ".lean")
        yield from (file.relative_to(root).with_suffix("").parts for file in files)


def _visible(folder: Path) -> Iterator[Path]:
    for parent, children, names in os.walk(folder):
        children[:] = [name for name in children if not name.startswith(".")]
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _imports(text: str) -> list[Name]:
    return [each.name for each in split_header(text)[0].imports]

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
from soundproof.lean.install import MANAGED_COMMIT, MANAGED_VERSION
from soundproof.lean.project import olean_stamp
from soundproof.rows import read_text
from soundproof.tasks.reference import closure, module_file, read_lean
from soundproof.text.lean.header import split_header
from soundproof.text.lean.lexer import Name, parse_name

_TOOLCHAIN_ROOTS = ("Init", "Std", "Lean", "Lake")
_LAKEFILES = ("lakefile.lean", "lakefile.toml")
_SEVERAL_FILES_SINCE = 33


@dataclass
class ImageProject:
    """The sources of a Lake project that the image needs, and the Lean to build them with."""

    files: dict[str, bytes] = field(default_factory=dict)
    """By their paths from the project's root. Those of a dependency that lies beside it start with `..`."""
    modules: set[Name] = field(default_factory=set)
    """What the image must build: the project's modules in `files`, and those of its dependencies."""
    source_roots: list[Path] = field(default_factory=list)
    dependencies: list[str] = field(default_factory=list)
    elan_toolchain: str | None = None
    """The toolchain for elan to install, or None for the managed Lean from conda-forge."""

    @property
    def takes_several_files(self) -> bool:
        """Whether the toolchain is recent enough to build the modules of a submission."""
        version = re.search(r"\bv?4\.(\d+)\.\d", self.elan_toolchain or MANAGED_VERSION)
        return version is not None and int(version[1]) >= _SEVERAL_FILES_SINCE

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


def read_image_project(project: Path | None, tasks: Iterable[Task]) -> ImageProject:
    found = ImageProject()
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


def _read_configuration(root: Path, found: ImageProject) -> None:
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
        local = {package["name"]: Path(package["dir"]) for package in packages if package["type"] == "path"}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{root}/lake-manifest.json is not a Lake manifest ({error!r})") from None
    for place in local.values():
        # A folder around the project would bring its solutions along.
        if place.is_absolute() or root.is_relative_to((root / place).resolve()):
            raise InputError(
                f"the dependency in {place} cannot go into the image; "
                f"require it by a relative path, from a folder inside or beside {root}"
            )
        for file in _visible(root / place):
            found.files[os.path.normpath(place / file.relative_to(root / place))] = file.read_bytes()
    packages_built = [
        *(root / place for place in local.values()),
        *sorted(root.glob(".lake/packages/*")),
        root,
    ]
    cached = "mathlib" in found.dependencies and "mathlib" not in local
    found.elan_toolchain = _elan_toolchain(root, packages_built, mathlib_cache=cached)


def _elan_toolchain(root: Path, packages: list[Path], *, mathlib_cache: bool) -> str | None:
    """The official toolchain, unless conda-forge's Lean built the libraries and Mathlib's cache is not used.

    Lake rebuilds whatever another build of Lean has compiled, even one of the same version. The commit
    hash in an `.olean` tells the builds apart.
    """
    file = root / "lean-toolchain"
    named = next(iter(read_text(file).split()), None) if file.is_file() else None
    oleans = (olean for package in packages for olean in package.glob(".lake/build/lib/**/*.olean"))
    version, commit = next(map(olean_stamp, oleans), ("", ""))
    if not named:
        return f"leanprover/lean4:v{version}" if version and commit != MANAGED_COMMIT else None
    if not re.fullmatch(r"\w[\w./:+-]*", named, re.ASCII):
        raise InputError(f"{file} must name a toolchain, such as leanprover/lean4:v{MANAGED_VERSION}")
    from_conda = commit == MANAGED_COMMIT and re.split("[:v]", named)[-1] == MANAGED_VERSION
    return None if from_conda and not mathlib_cache else named


def _needed_by_solutions(tasks: list[Task], found: ImageProject) -> set[Name]:
    """The dependencies' modules that proofs within the project import. The proofs themselves stay out."""
    proofs = [parse_name(task.reference_source.module) for task in tasks if task.reference_source]
    texts = (text for root in found.source_roots for text in closure(root, proofs).values())
    return {name for name in {name for text in texts for name in _imports(text)} if not found.source_of(name)}


def _modules_under(prefix: Name, found: ImageProject) -> Iterator[Name]:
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

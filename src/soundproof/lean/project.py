"""Reading a built Lake project: where its compiled modules are, and which options it sets.

Lake never loads the workspace here, since that fetches missing packages and writes to the project.
"""

import hashlib
import json
import os
import re
import subprocess
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from soundproof.core.errors import InputError
from soundproof.lean.toolchain import Toolchain, find_toolchain
from soundproof.lean.tools import run_tool

_Table = dict[str, Any]
_TRANSLATE_SECONDS = 300


@dataclass(frozen=True)
class Project:
    """What Lean needs to compile a file as the project would. `search_path` is in lookup order."""

    root: Path | None
    toolchain: Toolchain
    search_path: tuple[Path, ...]
    options: Mapping[str, str] = field(hash=False)
    own: Path | None = None
    """Where the project's own modules are compiled to, as opposed to those of its dependencies."""
    compiled: frozenset[str] = field(init=False, compare=False, repr=False)
    """Every `.olean` there at the start, to tell a module that has gone from one that never was."""
    _fingerprint: str = field(default="", init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        files = (str(file) for folder in self.search_path for file in _files(folder, (".olean",)))
        object.__setattr__(self, "compiled", frozenset(files))

    def find_module(self, name: tuple[str, ...]) -> Path | None:
        """A module's `.olean`. As in Lean, only the first folder that has the name's root is searched."""
        if not name or any(part in ("", ".", "..") or "/" in part or "\0" in part for part in name):
            return None
        try:
            for folder in self.search_path:
                if (folder / name[0]).is_dir() or (folder / f"{name[0]}.olean").exists():
                    file = folder.joinpath(*name[:-1], f"{name[-1]}.olean")
                    return file if file.is_file() else None
        except (OSError, UnicodeError):  # A name that no file can have.
            pass
        return None

    def fingerprint(self) -> str:
        """An identity of toolchain, options and build, taken at the first call. Moving them keeps it."""
        # On Python 3.11, `cached_property` takes a lock that a forked child can inherit held.
        if not self._fingerprint:
            object.__setattr__(self, "_fingerprint", self._take_fingerprint())
        return self._fingerprint

    def _take_fingerprint(self) -> str:
        builds = [
            [_file_identity(file, folder) for file in _files(folder, (".olean", ".olean.private", ".ir"))]
            for folder in self.search_path
            if folder != self.toolchain.library
        ]
        facts = [self.toolchain.version, self.toolchain.commit, sorted(self.options.items()), builds]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def load_project(directory: Path | None) -> Project:
    """Read the built Lake project in `directory`. With None, the toolchain's own library alone."""
    if directory is None:
        toolchain = find_toolchain()
        return Project(None, toolchain, (toolchain.library,), {})
    try:
        root = Path(directory).expanduser().resolve()
        if not root.is_dir():
            raise InputError(f"{directory} is not a folder. Give the root of a built Lake project.")
        if not (lakefile := _lakefile(root)):
            raise InputError(f"{root} is not a Lake project: it has no lakefile.toml or lakefile.lean.")
        dependencies = _dependencies(root)
        toolchain = find_toolchain(root)
        config = _read_config(lakefile, toolchain)
        try:
            options = _options(config) | _options(_default_library(config))
            folders = _search_path(root, config, dependencies, toolchain)
            own = _output_folder(root, config)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{lakefile} is not a valid Lake configuration: {error!r}") from error
    except OSError as error:
        raise InputError(f"Cannot read the project {directory}: {error}") from error
    return Project(root, toolchain, (*folders, toolchain.library), options, own)


def package_roots(root: Path) -> list[Path]:
    """The folder of a project, and of each package that it depends on."""
    return [root, *(dependency.root for dependency in _dependencies(root))]


def source_folders(project: Project, built: Path) -> list[Path]:
    """Where the sources of one folder of the search path may lie."""
    if built == project.toolchain.library or not project.root:
        sources = project.toolchain.prefix / "src" / "lean"
        return [sources, sources / "lake"]
    root = next((folder for folder in built.parents if _lakefile(folder)), project.root)
    lakefile = _lakefile(root)
    config = _read_config(lakefile, project.toolchain) if lakefile else {}
    targets: list[_Table] = [{}, *config.get("lean_lib", []), *config.get("lean_exe", [])]
    return [root / config.get("srcDir", ".") / target.get("srcDir", ".") for target in targets]


@dataclass(frozen=True)
class _Dependency:
    name: str
    root: Path
    lakefile: Path
    direct: bool


def _lakefile(root: Path, name: str = "lakefile") -> Path | None:
    return next((file for end in ("", ".lean", ".toml") if (file := root / (name + end)).is_file()), None)


def _unquote(name: str) -> str:
    return name.replace("«", "").replace("»", "")


def _dependencies(root: Path) -> list[_Dependency]:
    """Every package of the manifest, which lists indirect ones too, in Lake's order."""
    found: dict[str, tuple[Path, str, bool]] = {}
    packages = ".lake/packages"
    for file in (root / "lake-manifest.json", root / ".lake" / "package-overrides.json"):
        if not file.exists():
            continue
        try:
            manifest = json.loads(file.read_bytes())
            packages = manifest.get("packagesDir") or packages
            for entry in manifest.get("packages", []):
                name = _unquote(entry["name"])
                local = entry["type"] == "path"
                folder = (
                    root / entry["dir"] if local else root / packages / name / (entry.get("subDir") or "")
                )
                found[name] = (
                    folder.resolve(),
                    entry.get("configFile") or "lakefile",
                    not entry.get("inherited"),
                )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{file} is not a Lake manifest ({error!r}). Run `lake update`.") from error
    dependencies = []
    for name, (folder, config, direct) in found.items():
        if not (lakefile := _lakefile(folder, config) or _lakefile(folder)):
            raise InputError(f"The dependency {name} is missing from {folder}. Run `lake build` in {root}.")
        dependencies.append(_Dependency(name, folder, lakefile, direct))
    return dependencies


def _read_config(lakefile: Path, toolchain: Toolchain) -> _Table:
    try:
        if lakefile.suffix == ".lean":
            return tomllib.loads(_translate(lakefile, toolchain))
        return tomllib.loads(lakefile.read_text(encoding="utf-8-sig"))
    except (ValueError, subprocess.TimeoutExpired) as error:
        raise InputError(f"Cannot read {lakefile}: {error}") from error


def _translate(lakefile: Path, toolchain: Toolchain) -> str:
    """A lakefile.lean as TOML. Lake works in a folder of links, so its `.lake` lands outside the project."""
    with tempfile.TemporaryDirectory(prefix="soundproof-") as scratch:
        mirror, out = Path(scratch, "package"), Path(scratch, "config.toml")
        mirror.mkdir()
        for entry in lakefile.parent.iterdir():
            if entry.name != ".lake":
                (mirror / entry.name).symlink_to(entry)
        result = run_tool(
            [toolchain.lake, "--dir", mirror, "--file", lakefile, "translate-config", "toml", out],
            cwd=lakefile.parent,
            env=toolchain.environment(),
            timeout=_TRANSLATE_SECONDS,
        )
        if result.returncode:
            raise InputError(f"Lake cannot read {lakefile}:\n{(result.stdout + result.stderr).strip()}")
        return out.read_text(encoding="utf-8").replace(str(mirror), ".")


def _default_library(config: _Table) -> _Table:
    """The first library among the default targets, else the first of all."""
    libraries = {_unquote(library["name"]): library for library in config.get("lean_lib", [])}
    names = [*map(_unquote, config.get("defaultTargets", [])), *libraries]
    return next((libraries[name] for name in names if name in libraries), {})


def _options(table: _Table) -> dict[str, str]:
    """The options that one package or library sets, as `lean -D` takes them."""
    options = {}
    args = iter([*table.get("weakLeanArgs", []), *table.get("moreLeanArgs", [])])
    for arg in args:
        if arg.startswith("-D"):
            name, _, value = (arg[2:] or next(args, "")).partition("=")
            options[name.strip()] = value
    declared = table.get("leanOptions", {})
    if isinstance(declared, list):
        declared = dict(
            (each["name"], each["value"]) if isinstance(each, dict) else each for each in declared
        )
    return options | dict(_flatten(declared, ""))


def _flatten(table: _Table, prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        elif isinstance(value, str | int):
            yield prefix + key, value if isinstance(value, str) else json.dumps(value)
        else:
            raise ValueError(f"the option {prefix}{key} must be a string, a boolean or a whole number")


def _search_path(
    root: Path, config: _Table, dependencies: list[_Dependency], toolchain: Toolchain
) -> list[Path]:
    """The built packages' folders in Lake's order: last dependency first, the project itself last."""
    for required in config.get("require", []):
        if _unquote(required["name"]) not in (dependency.name for dependency in dependencies):
            raise InputError(
                f"The dependency {required['name']} is not in the lake-manifest.json of {root}. "
                "Run `lake update` and `lake build` there."
            )
    packages = []
    for dependency in reversed(dependencies):
        # Translating a lakefile takes a second, and hardly any package moves its output.
        moved = re.search(rb"buildDir|leanLibDir", dependency.lakefile.read_bytes())
        layout = _read_config(dependency.lakefile, toolchain) if moved else {}
        packages.append((_output_folder(dependency.root, layout), dependency.direct))
    own = _output_folder(root, config)

    folders = []
    for folder, direct in [*packages, (own, True)]:
        # A package that nothing imports stays unbuilt, and an upgrade leaves old files behind.
        if any(_fits(file, toolchain) for file in _files(folder, (".olean",))):
            folders.append(folder)
        elif direct and (stale := next(_files(folder, (".olean",)), None)):
            version, commit = olean_stamp(stale)
            raise InputError(
                f"{folder} was built with another Lean, {version or '?'} ({commit or '?':.10}), "
                f"and the project's is {toolchain.version} ({toolchain.commit:.10}). "
                f"Run `lake build` in {root}, or delete that folder if nothing uses it."
            )
    library = _default_library(config)
    if (library and own not in folders) or not folders:
        target = f" {library['name']}" if library and not config.get("defaultTargets") else ""
        raise InputError(f"The project {root} is not built. Run `lake build{target}` there.")
    return list(dict.fromkeys(folders))


def _output_folder(root: Path, config: _Table) -> Path:
    build: Path = root / config.get("buildDir", ".lake/build")
    default = "lib/lean" if (build / "lib" / "lean").is_dir() else "lib"  # Older Lakes use `lib`.
    return Path(build, config.get("leanLibDir", default)).resolve()


def _files(folder: Path, endings: tuple[str, ...]) -> Iterator[Path]:
    for parent, children, names in os.walk(folder):
        children.sort()
        yield from (Path(parent, name) for name in sorted(names) if name.endswith(endings))


def olean_stamp(olean: Path) -> tuple[str, str]:
    """The version and commit of the Lean that wrote an `.olean`. Either may be missing."""
    with olean.open("rb") as file:
        header = file.read(80).decode("ascii", errors="replace")
    if not header.startswith("olean"):
        return "", ""
    version, commit = ("", header[6:46]) if header[5:6] == "\x01" else (header[7:40], header[40:80])
    return version.rstrip("\0"), commit.rstrip("\0")


def _fits(olean: Path, toolchain: Toolchain) -> bool:
    """Compare commits where the toolchain's own library carries one; conda-forge's does not."""
    version, commit = olean_stamp(olean)
    _, expected = olean_stamp(toolchain.library / "Init.olean")
    return commit == expected if expected else version == toolchain.version


def _file_identity(file: Path, folder: Path) -> str:
    """Lake keeps a hash beside each output, which spares reading gigabytes. Failing that, its date."""
    status = file.stat()
    try:
        content = Path(f"{file}.hash").read_bytes().hex()
    except OSError:
        content = str(status.st_mtime_ns)
    return f"{str(file).removeprefix(str(folder))} {status.st_size} {content}"

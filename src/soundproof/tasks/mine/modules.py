"""Finding a project's built modules, with their sources and the options that they were built with."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from soundproof.core.errors import InputError
from soundproof.lean.project import Project, source_folders
from soundproof.text.lean.lexer import Name, parse_name

# Options that change no statement's meaning and fail no proof.
_COSMETIC = ("linter.", "pp.", "warn", "doc.")


@dataclass(frozen=True)
class SourceModule:
    name: Name
    source: Path | None
    fresh: bool
    """Whether the source is the one that was built, as far as dates can tell."""
    options: dict[str, str]
    """Those that Lake gave it and the grader would not."""
    same_options: bool
    """Whether the grader, with `options` added, has those of the build."""


def find_modules(project: Project, chosen: Sequence[str]) -> list[SourceModule]:
    """The `chosen` modules with their submodules. By default the project's own, or Std without a project."""
    library = project.toolchain.library
    own = [folder for folder in project.search_path if folder != library][-1:]
    if not chosen and own:
        names = dict.fromkeys(_built(own[0], ()), own[0])
    else:
        names = {}
        for written in chosen or ["Std"]:
            prefix = parse_name(written)
            valid = prefix and not any("/" in part or "\0" in part or part == ".." for part in prefix)
            folders = project.search_path[::-1] if valid else ()
            found = {name: folder for folder in folders for name in _built(folder, prefix)}
            if not found:
                where = project.root or "the toolchain; give its project with --project"
                raise InputError(f"`{written}` is not a built module of {where}")
            names |= found
    sources = {folder: source_folders(project, folder) for folder in set(names.values())}
    return [_module(project, name, folder, sources[folder]) for name, folder in sorted(names.items())]


def _built(folder: Path, prefix: Name) -> Iterator[Name]:
    if prefix and _file(folder, prefix, ".olean").is_file():
        yield prefix
    for file in folder.joinpath(*prefix).rglob("*.olean"):
        yield (*file.relative_to(folder).parts[:-1], file.stem)


def _file(folder: Path, name: Name, ending: str) -> Path:
    return folder.joinpath(*name[:-1], name[-1] + ending)


def _module(project: Project, name: Name, folder: Path, sources: list[Path]) -> SourceModule:
    source = next((file for each in sources if (file := _file(each, name, ".lean")).is_file()), None)
    if folder == project.toolchain.library:
        return SourceModule(name, source, True, {}, not _meaningful(dict(project.options)))
    fresh = bool(source and source.stat().st_mtime <= _file(folder, name, ".olean").stat().st_mtime)
    built = given = _meaningful(dict(project.options))
    with suppress(OSError, ValueError, KeyError):
        built = _meaningful(
            json.loads(_file(folder.parents[1] / "ir", name, ".setup.json").read_bytes())["options"]
        )
    added = {key: value for key, value in built.items() if given.get(key) != value}
    return SourceModule(name, source, fresh, added, given.keys() <= built.keys())


def _meaningful(options: dict[str, object]) -> dict[str, str]:
    return {
        key: value if isinstance(value, str) else json.dumps(value)
        for key, value in options.items()
        if not key.startswith(("weak.", *_COSMETIC))
    }

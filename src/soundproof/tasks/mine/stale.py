"""Which modules were built on imports that have been compiled again since. Lean loads them all the same."""

import functools
import json
from collections.abc import Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from soundproof.lean.project import Project, source_folders
from soundproof.text.lean import split_header
from soundproof.text.lean.lexer import Name


def behind_imports(project: Project, modules: Sequence[Name]) -> set[Name]:
    """Those of `modules` that are older than something they import, directly or not."""
    sources = functools.cache(lambda folder: source_folders(project, folder))
    oleans: dict[Name, Path] = {}
    imports: dict[Name, list[Name]] = {}
    waiting = list(modules)
    while waiting:
        if (name := waiting.pop()) in imports:
            continue
        imports[name] = []
        olean = project.find_module(name)
        if olean and (folder := olean.parents[len(name) - 1]) != project.toolchain.library:
            oleans[name], imports[name] = olean, _imports(name, sources(folder))
            waiting += imports[name]
    try:
        order = list(TopologicalSorter(imports).static_order())
    except CycleError:
        return set(modules)
    newest: dict[Name, float] = {}
    behind = set()
    for name in filter(oleans.__contains__, order):
        built = oleans[name].stat().st_mtime
        below = max((newest.get(each, 0) for each in imports[name]), default=0)
        if below > built:
            behind.add(name)
        newest[name] = below if _is_from_a_cache(oleans[name]) else max(below, built)
    return behind.intersection(modules)


def _imports(name: Name, sources: list[Path]) -> list[Name]:
    for folder in sources:
        with suppress(OSError):
            text = folder.joinpath(*name[:-1], f"{name[-1]}.lean").read_text("utf-8", "replace")
            return [line.name for line in split_header(text)[0].imports]
    return []


def _is_from_a_cache(olean: Path) -> bool:
    """A cache unpacks in any order, so its dates say nothing. Lake lists inputs only for what it compiled."""
    with suppress(OSError, ValueError, AttributeError):
        trace = json.loads(olean.with_suffix(".trace").read_bytes())
        return bool(trace.get("synthetic") or ("schemaVersion" in trace and not trace.get("inputs")))
    return False

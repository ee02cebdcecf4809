"""Which header an attempt is compiled under, and whether it may have it."""

from collections.abc import Set
from dataclasses import replace

from soundproof.core.task import Task
from soundproof.lean.project import Project
from soundproof.text.lean import Header, Import, parse_name

MAX_ADDED_IMPORTS = 256


class ForbiddenImport(Exception):
    pass


def dotted(name: tuple[str, ...]) -> str:
    """A module's name as a warm parent lists it."""
    return ".".join(name)


def attempt_header(
    task: Task, header: Header, loaded: Set[str], own: Header | None, project: Project
) -> Header:
    """The task's `header` with what the attempt's `own` adds to it. An attempt can never drop an import."""
    if own is None:
        return header
    module = header.module if task.context else own.module
    added = [each for each in dict.fromkeys(own.imports) if each not in header.imports]
    new = [each for each in added if dotted(each.name) not in loaded or any("." in p for p in each.name)]
    if len(new) > MAX_ADDED_IMPORTS:
        raise ForbiddenImport(f"an attempt may add at most {MAX_ADDED_IMPORTS} imports")
    for each in new:
        if task.allowed_imports is not None and not any(
            each.name[: len(allowed)] == allowed for allowed in map(parse_name, task.allowed_imports)
        ):
            allowed_here = ", ".join(task.allowed_imports) or "none"
            raise ForbiddenImport(f"this task does not allow `import {each}` (allowed: {allowed_here})")
        check_reach(task, {dotted(each.name)})
        if not project.find_module(each.name):
            raise ForbiddenImport(f"`{each}` is not a module of the toolchain or the project")
    if not module:
        # Without `module`, an import that is already loaded changes nothing, so the warm parent serves.
        if not new and not header.module:
            return header
        return private_level(replace(header, imports=header.imports + tuple(added if header.module else new)))
    inherited = header.imports
    if not header.module:
        inherited = tuple(Import(i.name, public=True, meta=m) for i in header.imports for m in (False, True))
    return Header(True, header.prelude, inherited + tuple(added))


def private_level(header: Header) -> Header:
    """The same imports with nothing hidden. Under `module`, an imported theorem looks like an axiom."""
    names = dict.fromkeys(each.name for each in header.imports)
    return Header(False, header.prelude, tuple(Import(name) for name in names))


def check_reach(task: Task, added: Set[str]) -> None:
    """Refuses modules that an attempt's imports brought in, if they hold the task's challenge or solution."""
    for name in task.forbidden_imports:
        if dotted(parse_name(name)) in added:
            raise ForbiddenImport(f"`{name}` may not be imported, directly or through another module")

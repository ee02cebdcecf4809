"""A task's known proof, as an attempt that goes through the same grader as a policy's."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from pathlib import Path

from soundproof.core.errors import InputError
from soundproof.core.task import Attempt, Task
from soundproof.rows.text import read_whole
from soundproof.text.lean.header import import_offsets, split_header
from soundproof.text.lean.lexer import Name, normalise, parse_name, show_name

_MAIN = "Submission.lean"


def reference_attempt(task: Task, checkout: Path | None = None) -> Attempt | None:
    """The known proof, if there is one. `checkout` replaces the copy of the repository that the task names.

    Raises `InputError` when the proof lies in a repository and cannot be read.
    """
    if task.reference and task.reference.strip():
        return Attempt(task_id=task.id, attempt_id="reference", proof=task.reference)
    if (source := task.reference_source) is None:
        return None
    folder = checkout or (Path(source.checkout) if source.checkout else None)
    if folder is None or not folder.is_dir():
        lack = f"{folder} is not a folder" if folder else "no checkout of it is given"
        raise InputError(f"the proof of task {task.id!r} is in {source.repository or 'a repository'}: {lack}")
    trusted = [str(line) for line in split_header(task.context or task.challenge or "")[0].imports]
    files = module_tree(folder / source.root, source.module, trusted)
    return Attempt(task_id=task.id, attempt_id="reference", proof=files.pop(_MAIN), files=files)


def module_tree(root: Path, module: str, trusted: Iterable[str] = ()) -> dict[str, str]:
    """`module` as Submission.lean, and what it imports from `root` under Submission/, by path.

    `trusted` are the challenge's imports. They and theirs stay in place, or they would be declared twice.
    """
    main = parse_name(module)
    if module_file(root, main) is None:
        raise InputError(f"{root} has no module {module}")
    texts = closure(root, [main], closure(root, map(parse_name, trusted)).keys() - {main})
    return {
        _MAIN if name == main else f"Submission/{'/'.join(name)}.lean": _with_imports_moved(text, texts)
        for name, text in sorted(texts.items())
    }


def module_file(root: Path, name: Name) -> Path | None:
    """The source of a module, if it lies in `root`. A link that leads out of `root` does not count."""
    if not name or any(part in ("", ".", "..") or "/" in part or "\0" in part for part in name):
        return None
    file = root.joinpath(*name[:-1], f"{name[-1]}.lean")
    try:
        return file if file.is_file() and file.resolve().is_relative_to(root.resolve()) else None
    except OSError:
        return None


def closure(root: Path, modules: Iterable[Name], without: Collection[Name] = ()) -> dict[Name, str]:
    """The text of each module in `root` that `modules` are or import."""
    texts: dict[Name, str] = {}
    waiting, seen = list(modules), set(without)
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        if file := module_file(root, name):
            texts[name] = read_lean(file)
            waiting += [imported for imported, _ in import_offsets(texts[name])]
    return texts


def read_lean(file: Path) -> str:
    """A source file's text, however it was saved."""
    return normalise(read_whole(file))


def _with_imports_moved(text: str, moved: Collection[Name]) -> str:
    for name, (start, end) in reversed(import_offsets(text)):
        if name in moved:
            text = text[:start] + show_name(("Submission", *name)) + text[end:]
    return text

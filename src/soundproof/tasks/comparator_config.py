"""Reads a challenge, a solution and Comparator's JSON config, which may also hold any field of a task."""

from __future__ import annotations

import difflib
import json
import re
from pathlib import Path
from typing import Any

from soundproof.core.errors import InputError
from soundproof.core.reason import Reason
from soundproof.core.submission import BadSubmission, read_submission
from soundproof.core.task import Attempt, Limits, Task
from soundproof.rows import is_text, read_text
from soundproof.rows.text import NOT_TEXT, read_whole
from soundproof.rows.values import explain

MODULE_KEYS = ("challenge_module", "solution_module")
_CONFIG_KEYS = sorted({*Task.model_fields, *MODULE_KEYS, "enable_nanoda"} - {"challenge", "kind"})


def read_config(path: Path) -> dict[str, Any]:
    """A config restricts what is accepted, so a key that is unknown or repeated is refused, not skipped."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        keys = [key for key, _ in pairs]
        if len(set(keys)) < len(keys):
            raise InputError(f"{path}: `{max(keys, key=keys.count)}` is given twice")
        return dict(pairs)

    try:
        fields = json.loads(read_whole(path), object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path} must hold a JSON object")
    fields = {key: value for key, value in fields.items() if value is not None}
    for key, value in fields.items():
        if key not in _CONFIG_KEYS:
            hint = "".join(
                f"; did you mean `{near}`?" for near in difflib.get_close_matches(key, _CONFIG_KEYS, 1, 0.75)
            )
            raise InputError(f"{path}: unknown key `{key}`{hint}")
        if key in MODULE_KEYS and not (isinstance(value, str) and value.strip()):
            raise InputError(f"{path}: `{key}` must be a module name")
        if key == "enable_nanoda" and not isinstance(value, bool):
            raise InputError(f"{path}: `{key}` must be true or false")
    return fields


def read_solution(solution: Path, task: Task) -> Attempt:
    """The attempt in a file or a folder. Raises `BadSubmission` if it must earn 0 unread."""
    limits = task.limits or Limits()
    if solution.is_dir():
        return read_submission(solution, task.id, limits)
    proof = read_text(solution, at_most=(limits.attempt_mb << 20) + 1)
    if len(proof) > limits.attempt_mb << 20:
        raise BadSubmission(Reason.RESOURCE_LIMIT, f"The solution is larger than {limits.attempt_mb} MB.")
    if not is_text(proof):
        raise BadSubmission(Reason.COMPILE_ERROR, f"The solution {NOT_TEXT}.")
    return Attempt(task_id=task.id, proof=proof)


def read_task(
    challenge: Path, solution: Path, config: Path | None, project: Path | None
) -> tuple[Task, list[str]]:
    """The task that the files describe, and warnings about the config."""
    text = read_whole(challenge)
    if not text.strip():
        raise InputError(f"{challenge} is empty")
    fields = read_config(config) if config else {}
    modules = [fields.pop(key).strip() for key in MODULE_KEYS if key in fields]
    if project:
        modules += [name for file in (challenge, solution) for name in _module_names(file, project)]
    warnings = []
    if fields.pop("enable_nanoda", False):
        warnings.append(
            "`enable_nanoda` is set, but no second kernel is run: only Lean's own checks the proof."
        )
    name = challenge.stem if is_text(challenge.stem) else "challenge"
    try:
        task = Task.model_validate({"id": name, **fields, "kind": "lean", "challenge": text})
    except ValueError as error:
        raise InputError(f"{config}: {explain(error)}") from None
    forbidden = tuple(dict.fromkeys([*task.forbidden_imports, *modules]))
    return task.model_copy(update={"forbidden_imports": forbidden}), warnings


def _module_names(file: Path, project: Path) -> list[str]:
    """What `file` is imported as, by its own path and by that of the file it links to."""
    root, names = project.resolve(), []
    for path in (file.parent.resolve() / file.name, file.resolve()):
        if path.suffix != ".lean" or not path.is_relative_to(root):
            continue
        parts = path.relative_to(root).with_suffix("").parts
        # A library's `srcDir` is no part of the name, so take the longest tail that Lake has built.
        tails = (parts[start:] for start in range(len(parts)))
        libraries = root / ".lake/build/lib/lean", root / ".lake/build/lib"
        built = (
            tail for tail in tails if any((lib / f"{'/'.join(tail)}.olean").exists() for lib in libraries)
        )
        names.append(
            ".".join(p if re.fullmatch(r"[^\W\d][\w'!?]*", p) else f"«{p}»" for p in next(built, parts))
        )
    return names

"""Comparator's JSON config, which may also hold any field of a task."""

from __future__ import annotations

import difflib
import json
from pathlib import Path
from typing import Any

from soundproof.core.errors import InputError
from soundproof.core.task import Task
from soundproof.rows import is_text, read_text
from soundproof.rows.text import NOT_TEXT

MODULE_KEYS = ("challenge_module", "solution_module")
_CONFIG_KEYS = sorted({*Task.model_fields, *MODULE_KEYS, "enable_nanoda"} - {"challenge", "kind"})


def read_whole(path: Path) -> str:
    """A file's text. Raises `InputError` if it holds anything else."""
    if not is_text(text := read_text(path)):
        raise InputError(f"{path} {NOT_TEXT}")
    return text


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

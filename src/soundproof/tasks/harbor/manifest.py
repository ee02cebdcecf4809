"""What is published about a task, in its `task.toml` and as its row of the manifest."""

from __future__ import annotations

import hashlib
import math
import re
import unicodedata
from typing import Any

from soundproof.core.task import Task, Value
from soundproof.rows.text import mended
from soundproof.tasks.harbor.solution import without_login

_PLAIN = re.compile(r"[a-z0-9]+([_-][a-z0-9]+)*")
_TAKEN = re.compile(r".*-[0-9a-f]{10}|con|prn|aux|nul|com\d|lpt\d")
_LONGEST = 48


def safe_name(task_id: str) -> str:
    """A folder and Harbor name that depends on this id alone, and is unique whatever the case."""
    if _PLAIN.fullmatch(task_id) and len(task_id) <= _LONGEST and not _TAKEN.fullmatch(task_id):
        return task_id
    words = re.findall(r"[a-z0-9]+", unicodedata.normalize("NFKD", task_id).lower())
    digest = hashlib.sha256(task_id.encode(errors="surrogatepass")).hexdigest()
    return f"{'-'.join(words)[:_LONGEST].rstrip('-') or 'task'}-{digest[:10]}"


class ManifestRow(Value):
    """A task's public description. It takes only known metadata, since other keys may hold answers."""

    name: str
    id: str
    kind: str
    source: str | None
    repository: str | None
    commit: str | None
    licence: str | None
    subject: str | None
    public_since: str | None
    theorems: tuple[str, ...]
    definition_holes: tuple[str, ...]
    fixed_definitions: tuple[str, ...]
    validation: str
    flags: tuple[str, ...]
    toolchain: str | None
    oracle_result: float | None
    oracle_grade_seconds: float | None
    solution: str
    """`bundled`, `fetched` or `none`."""
    original_in_image: bool

    @classmethod
    def of(cls, task: Task, solution: str, original_in_image: bool) -> ManifestRow:
        data = task.metadata
        checked = data["validation"] if isinstance(data.get("validation"), dict) else {}
        source, repository = text_of(task.source), text_of(data.get("repository"))
        return cls(
            name=safe_name(task.id),
            id=task.id,
            kind=task.kind,
            source=source and without_login(source),
            repository=repository and without_login(repository),
            commit=text_of(data.get("commit")),
            licence=text_of(data.get("licence")),
            subject=text_of(data.get("subject")),
            public_since=text_of(data.get("public_since")),
            theorems=task.theorem_names,
            definition_holes=task.definition_names,
            fixed_definitions=_texts(data.get("fixed_definitions")),
            validation=text_of(checked.get("status")) or "not validated",
            flags=_texts(checked.get("flags")),
            toolchain=text_of(checked.get("toolchain")),
            oracle_result=_number(checked.get("oracle_result")),
            oracle_grade_seconds=_number(checked.get("oracle_grade_seconds")),
            solution=solution,
            original_in_image=original_in_image,
        )


def text_of(value: Any) -> str | None:
    return None if value is None or value == "" else mended(str(value))


def _texts(value: Any) -> tuple[str, ...]:
    values = value if isinstance(value, list | tuple) else [value]
    return tuple(filter(None, map(text_of, values)))


def _number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None

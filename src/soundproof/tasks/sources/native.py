"""A file that already holds Soundproof tasks, to be filtered or converted."""

from __future__ import annotations

from soundproof.core.errors import InputError
from soundproof.core.task import Task
from soundproof.rows import BadRow, Placed, read_values
from soundproof.tasks.sources.base import Format, Found, Origin
from soundproof.tasks.sources.prose import NO_RUBRIC, lacks_rubric


def _recognises(origin: Origin) -> bool:
    return not origin.columns and origin.has("id", "kind")


def _read(origin: Origin) -> Found:
    if origin.columns:
        raise InputError("--column does not apply to a file of Soundproof tasks; add --format table")
    for path in origin.paths:
        for row in read_values(path, Task):
            if isinstance(row, BadRow):
                yield row
            elif lacks_rubric(row.value) and not origin.allow_missing_rubric:
                yield BadRow(row.place, f"has no rubric; {NO_RUBRIC}", {"id": row.value.id})
            else:
                yield Placed(row.place, _with_solution_hidden(row.value))


def _with_solution_hidden(task: Task) -> Task:
    """A task keeps a stray `solution` column in `metadata`, which is not secret."""
    keys = [key for key in task.metadata if key.casefold() in ("solution", "reference_solution")]
    if not keys:
        return task
    texts = [task.reference, *(task.metadata[key] for key in keys)]
    reference = next((text for text in texts if isinstance(text, str) and text), None)
    metadata = {key: value for key, value in task.metadata.items() if key not in keys}
    return task.model_copy(update={"reference": reference, "metadata": metadata})


FORMAT = Format("soundproof", _recognises, _read)

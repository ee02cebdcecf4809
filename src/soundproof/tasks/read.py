"""Loading tasks, attempts and verdicts."""

from __future__ import annotations

import gc
import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from soundproof.core.errors import InputError
from soundproof.core.task import Attempt, Task
from soundproof.core.verdict import Verdict
from soundproof.rows import BadRow, Place, Placed, read_values
from soundproof.rows.values import V
from soundproof.tasks.sources.fineproofs import as_task_file

_BUILT_IN = {"starter": "soundproof.starter", "olympiad": "soundproof.starter.olympiad"}


@dataclass
class TaskFile:
    """What could be used of a task file, and what could not."""

    name: str
    tasks: dict[str, Task] = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)
    """The first row with each id."""
    bad_rows: list[BadRow] = field(default_factory=list)
    unusable: dict[str, BadRow] = field(default_factory=dict)
    """The ids that bad rows have cost."""

    def add(self, row: Placed[Task] | BadRow) -> None:
        """Take in a row. When two rows with one id differ, nobody can tell which was meant, so neither is."""
        if isinstance(row, BadRow):
            self._refuse(row, row.id("id"))
            return
        task = row.value
        if task.id not in self.places:
            self.tasks[task.id], self.places[task.id] = task, row.place
            return
        cause = f"duplicate task id {task.id!r}, first used in {self.places[task.id].within_file}"
        if self.tasks.get(task.id) == task:
            self.bad_rows.append(BadRow(row.place, f"{cause} with the same content"))
        else:
            self._refuse(BadRow(row.place, f"{cause} with other content"), task.id)

    def _refuse(self, row: BadRow, task_id: str | None) -> None:
        row.data = {}
        self.bad_rows.append(row)
        if task_id is not None:
            self.tasks.pop(task_id, None)
            self.places.setdefault(task_id, row.place)
            self.unusable.setdefault(task_id, row)


def read_tasks(path: str | Path) -> TaskFile:
    """Read a task file leniently: a bad row costs only its own task. See `load_tasks` for `path`."""
    found = TaskFile(str(path))
    with collector_paused():
        for row in _task_rows(path):
            found.add(row)
    if not found.places:
        raise InputError("; ".join([f"{path} holds no tasks", *map(str, found.bad_rows[:1])]))
    return found


def load_tasks(path: str | Path) -> list[Task]:
    """The tasks in a file, or the built-in set `starter` or `olympiad` when no file has that name.

    A FineProofs-RL Parquet file is read as it is.
    Raises `InputError` with the file, row and cause of a bad row or duplicate id.
    """
    found = read_tasks(path)
    if bad := found.bad_rows:
        more = [f"and {len(bad) - 10:,} more bad rows"] if len(bad) > 10 else []
        raise InputError("\n".join([*map(str, bad[:10]), *more]))
    return list(found.tasks.values())


def load_attempts(path: str | Path) -> Iterator[Attempt]:
    """Stream a file's attempts. Raises `InputError` on reaching a bad row."""
    return _strictly(read_values(path, Attempt))


def load_verdicts(path: str | Path) -> Iterator[Verdict]:
    """Stream a file's verdicts. Raises `InputError` on reaching a bad row."""
    return _strictly(read_values(path, Verdict))


def _strictly(rows: Iterable[Placed[V] | BadRow]) -> Iterator[V]:
    for row in rows:
        if isinstance(row, BadRow):
            raise InputError(str(row))
        yield row.value


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses garbage collection, which otherwise takes a third of the time to load a large file."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _task_rows(path: str | Path) -> Iterable[Placed[Task] | BadRow]:
    if str(path) in _BUILT_IN and not Path(path).is_file():
        tasks = importlib.import_module(_BUILT_IN[str(path)]).tasks()
        return [Placed(Place(str(path), row), task) for row, task in enumerate(tasks, 1)]
    return as_task_file(Path(path)) or read_values(path, Task)

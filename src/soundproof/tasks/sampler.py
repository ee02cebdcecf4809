"""Choosing the tasks to train on next."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from itertools import accumulate
from pathlib import Path
from random import Random

from pydantic import Field, ValidationError

from soundproof.core.errors import InputError
from soundproof.core.task import Format, Task, Value
from soundproof.rows import read_text
from soundproof.rows.values import explain
from soundproof.rows.write import replacing


class TaskRecord(Value):
    """Moving averages over a task's groups."""

    mixed: float = Field(ge=0, le=1)
    solved: float = Field(ge=0, le=1)


class _Saved(Value):
    format: Format = 1
    records: dict[str, TaskRecord]


class TaskSampler:
    """Favours tasks whose recent groups had mixed rewards, and offers a rung once those below are mastered.

    Args:
        memory: The share of a task's averages that is kept at each new group.
        floor: The weight of a task whose rewards never differ. One that is always mixed, or new, has 1.
        mastery: The share of whole proofs at which a rung opens those that need it.
    """

    def __init__(
        self,
        tasks: Iterable[Task] | Mapping[str, Task],
        *,
        seed: int = 0,
        memory: float = 0.5,
        floor: float = 0.05,
        mastery: float = 0.5,
    ) -> None:
        if not (0 <= memory < 1 and 0 < floor <= 1 and 0 <= mastery <= 1):
            raise InputError("memory must be in [0, 1), floor in (0, 1] and mastery in [0, 1]")
        listed = list(tasks.values() if isinstance(tasks, Mapping) else tasks)
        if not listed:
            raise InputError("there are no tasks to sample")
        ids = {task.id for task in listed}
        # A rung that validation or a split has left out cannot be waited for.
        self._needs = {task.id: [each for each in _needs(task) if each in ids] for task in listed}
        self._ids = list(self._needs)
        self._seed, self._random = seed, Random(seed)
        self._memory, self._floor, self._mastery = memory, floor, mastery
        self._records: dict[str, TaskRecord] = {}
        self._totals: list[float] = []

    def record(self, task_id: str, rewards: Iterable[float | None]) -> None:
        """Notes one group. `None`, which is no fault of the policy's, is left out."""
        if task_id not in self._needs:
            raise InputError(f"the sampler has no task with the id {task_id!r}")
        graded = [reward for reward in rewards if reward is not None]
        mixed, solved = float(len(set(graded)) > 1), graded.count(1) / max(len(graded), 1)
        if old := self._records.get(task_id):
            mixed += self._memory * (old.mixed - mixed)
            solved = solved + self._memory * (old.solved - solved) if graded else old.solved
        self._records[task_id] = TaskRecord(mixed=mixed, solved=solved)
        self._totals = []

    def weight(self, task_id: str) -> float:
        record = self._records.get(task_id)
        earned = max(record.mixed if record else 1, self._floor)
        if (record and record.solved) or all(map(self._mastered, self._needs[task_id])):
            return earned
        # Never 0: a policy may prove a theorem without its reference's lemmas.
        return earned * self._floor

    def sample(self, count: int = 1, *, key: int | None = None) -> list[str]:
        """Task ids, with replacement. With a `key`, they depend only on it, the seed and the records."""
        self._totals = self._totals or [*accumulate(map(self.weight, self._ids))]
        random = self._random if key is None else Random(f"{self._seed} {key}")
        return random.choices(self._ids, cum_weights=self._totals, k=count)

    def save(self, path: str | Path) -> None:
        with replacing(Path(path)) as file:
            file.write(_Saved(records=self._records).model_dump_json().encode())

    def load(self, path: str | Path) -> None:
        """Takes the records that `save` wrote, for the tasks that this sampler has."""
        try:
            saved = _Saved.model_validate(json.loads(read_text(Path(path))))
        except ValueError as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise InputError(f"{path} is not a saved sampler: {cause}") from None
        self._records = {name: each for name, each in saved.records.items() if name in self._needs}
        self._totals = []

    def _mastered(self, task_id: str) -> bool:
        return (record := self._records.get(task_id)) is not None and record.solved >= self._mastery


def _needs(task: Task) -> list[str]:
    needs = task.metadata.get("needs") or []
    if not isinstance(needs, list | tuple) or not all(isinstance(each, str) for each in needs):
        raise InputError(f"task {task.id}: `metadata.needs` must be a list of task ids")
    return list(needs)

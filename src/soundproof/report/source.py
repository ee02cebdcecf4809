"""A run folder or a `grade` output: a line about every attempt, and the whole of those that are asked for."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from soundproof.errors import InputError
from soundproof.report.details import outcome
from soundproof.rollout.folder import TASKS, Folder
from soundproof.rows import BadRow, read_values
from soundproof.task import Attempt, Task
from soundproof.tasks import read_tasks
from soundproof.verdict import Usage, Verdict


class Entry(NamedTuple):
    key: int
    """The verdict's place in its file."""
    sample: int
    turn: int
    status: str
    outcome: str
    reward: float | None


Sample = list[Entry]
"""The graded turns of one sample, in order."""


class Source:
    def __init__(self, path: Path, tasks: str | None = None, attempts: Path | None = None) -> None:
        self.path, self.name, self._attempts = path, path.resolve().name, attempts
        self._folder = Folder(path) if path.is_dir() else None
        self.info = self._folder.info() if self._folder else None
        self.notices: list[str] = []
        self.totals: dict[str, float] = defaultdict(float)
        """Time, tokens, cost and lost samples, by name."""
        tasks = str(path / TASKS) if self._folder else tasks
        self.tasks: dict[str, Task] = dict(read_tasks(tasks).tasks) if tasks else {}
        self.samples = self._index()

    def entries(self) -> Iterator[Entry]:
        return (entry for group in self.samples.values() for sample in group for entry in sample)

    @cached_property
    def rewards(self) -> dict[str, list[float]]:
        """By task, the reward of each sample's last turn that has one."""
        return {
            name: [
                rewards[-1]
                for sample in group
                if (rewards := [entry.reward for entry in sample if entry.reward is not None])
            ]
            for name, group in self.samples.items()
        }

    def fetch(self, keys: Collection[int]) -> dict[int, tuple[Verdict, Attempt | None]]:
        verdicts = {key: verdict for key, verdict in enumerate(self._verdicts()) if key in keys}
        links = {key: each.attempt_id if self._folder else each.row for key, each in verdicts.items()}
        wanted = set(links.values())
        texts = {link: attempt for link, attempt in self._texts() if link in wanted}
        fetched = {key: (verdict, texts.get(links[key])) for key, verdict in verdicts.items()}
        for verdict, attempt in fetched.values():
            if attempt and (attempt.task_id, attempt.attempt_id) != (verdict.task_id, verdict.attempt_id):
                raise InputError(
                    f"{self._attempts} is not the file that was graded: row {verdict.row} differs"
                )
        return fetched

    def _texts(self) -> Iterator[tuple[object, Attempt]]:
        if self._folder:
            yield from ((reply.attempt_id, reply) for reply in self._folder.replies())
        elif self._attempts:
            rows = read_values(self._attempts, Attempt)
            yield from ((row.place.row, row.value) for row in rows if not isinstance(row, BadRow))

    def _verdicts(self) -> Iterator[Verdict]:
        if self._folder:
            yield from self._folder.verdicts()
            return
        good, bad = 0, []
        for row in read_values(self.path, Verdict):
            if isinstance(row, BadRow):
                bad.append(str(row))
            else:
                good += 1
                yield row.value
        if bad and not good:
            raise InputError(f"{self.path} holds no verdicts: {bad[0]}")
        if bad:
            self.notices = [f"Rows left out as unreadable: {len(bad):,}, from {bad[0]}"]

    def _index(self) -> dict[str, list[Sample]]:
        places = self._places(self._folder) if self._folder else {}
        found: dict[str, dict[int, dict[int, Entry]]] = defaultdict(dict)
        for key, verdict in enumerate(self._verdicts()):
            if self._folder and verdict.attempt_id not in places:
                continue  # The run has gone on since its replies were read.
            group = found[verdict.task_id]
            sample, turn = places.get(verdict.attempt_id or "", (verdict.row or -1 - key, 0))
            name = sys.intern(outcome(verdict.status, verdict.reason))
            entry = Entry(key, sample, turn, sys.intern(verdict.status), name, verdict.reward)
            group.setdefault(sample, {})[turn] = entry
            self.totals["reused"] += verdict.cached
            self.totals["grading_seconds"] += 0 if verdict.cached else verdict.timings.get("total", 0)
            if usage := verdict.usage:
                self.totals["judge_tokens"] += usage.prompt_tokens + usage.completion_tokens
                self.totals["judge_cost"] += usage.cost or 0
        graded = sum(len(turns) for group in found.values() for turns in group.values())
        if len(places) > graded:
            self.notices.append(f"Replies of {self.name} with no verdict yet: {len(places) - graded:,}.")
        return {name: self._in_order(found.pop(name)) for name in self.tasks | found if name in found}

    def _in_order(self, group: dict[int, dict[int, Entry]]) -> list[Sample]:
        """`grade` writes verdicts as they come, so its attempts are numbered by their rows."""
        samples = [[group[n][turn] for turn in sorted(group[n])] for n in sorted(group, key=abs)]
        return samples if self._folder else [[only._replace(sample=n)] for n, (only,) in enumerate(samples)]

    def _places(self, folder: Folder) -> dict[str, tuple[int, int]]:
        """Each reply's sample and turn. Counts what the policy cost on the way."""
        places, failures = {}, list(folder.failures())
        lost = {(each.task_id, each.sample, each.turn) for each in failures}
        spent = [each.usage for each in failures]
        for reply in folder.replies():
            places[reply.attempt_id] = reply.sample, reply.turn
            lost.discard((reply.task_id, reply.sample, reply.turn))
            self.totals["cut_off"] += reply.cut_off
            self._spend(reply.usage)
        for usage in spent:
            self._spend(usage)
        self.totals["lost_samples"] = len(lost)
        return places

    def _spend(self, usage: Usage | None) -> None:
        if usage:
            self.totals["prompt_tokens"] += usage.prompt_tokens
            self.totals["completion_tokens"] += usage.completion_tokens
            self.totals["policy_cost"] += usage.cost or 0

"""What a folder already holds, in a few bytes a sample."""

from __future__ import annotations

from array import array
from collections.abc import Mapping
from enum import IntEnum
from pathlib import Path

from soundproof.core.errors import InputError
from soundproof.core.task import Task
from soundproof.core.verdict import Verdict
from soundproof.runs.rollout.budget import Purse
from soundproof.runs.rollout.folder import (
    ATTEMPTS,
    FAILURES,
    VERDICTS,
    Failure,
    Reply,
    Settings,
    attempt_id,
    rows,
)
from soundproof.session.feedback import feedback, hides_answer


class State(IntEnum):
    NEW = 0
    LOST = 1
    BEGUN = 2
    FAILED = 3
    PASSED = 4


def is_last_turn(task: Task, turn: int, verdict: Verdict, settings: Settings) -> bool:
    """A proof that only lacks the hidden answer ends its sample too: one more turn would give that away."""
    if task.kind != "lean" or turn >= settings.repair_turns:
        return True
    if hides_answer(task) and settings.credit != "strict":
        return True  # A restated theorem would end the sample only when its answer is right.
    return feedback(task, verdict).status == "accepted"


class Ledger:
    """Where each turn's reply and reward are in their files, as they were when the run was taken over."""

    def __init__(self, path: Path, tasks: Mapping[str, Task], settings: Settings, purse: Purse) -> None:
        self._path, self._n, self._turns = path, settings.n, settings.repair_turns + 1
        self._numbers = {task_id: number for number, task_id in enumerate(tasks)}
        self._states = bytearray(len(tasks) * self._n)
        self._replies = array("q", [-1]) * (len(self._states) * self._turns)
        self._verdicts = self._replies[:]
        self.solved: set[str] = set()
        for _, failure in rows(path / FAILURES, Failure):
            purse.pay_policy(failure.usage)
            self._states[self._slot(failure.task_id, failure.sample) // self._turns] = State.LOST
        for offset, reply in rows(path / ATTEMPTS, Reply):
            purse.pay_policy(reply.usage)
            slot = self._slot(reply.task_id, reply.sample, reply.turn)
            self._replies[slot], self._states[slot // self._turns] = offset, State.BEGUN
        for offset, verdict in rows(path / VERDICTS, Verdict):
            purse.pay_judge(verdict.usage)
            sample, turn = self._place(verdict)
            slot = self._slot(verdict.task_id, sample, turn)
            if self._replies[slot] < 0:
                raise InputError(
                    f"cannot resume {path}: {VERDICTS} grades {verdict.attempt_id!r}, which {ATTEMPTS} "
                    "lacks. Restore that row, or delete the verdict."
                )
            if verdict.reward is None:
                continue
            self._verdicts[slot] = offset
            if verdict.status == "accepted":
                self._states[slot // self._turns] = State.PASSED
                self.solved.add(verdict.task_id)
            elif is_last_turn(tasks[verdict.task_id], turn, verdict, settings):
                self._states[slot // self._turns] = State.FAILED

    def count(self, state: State) -> int:
        return self._states.count(state)

    def state(self, task_id: str, sample: int) -> State:
        return State(self._states[self._slot(task_id, sample) // self._turns])

    def offsets(self, task_id: str, sample: int, turn: int) -> tuple[int, int]:
        """Of the reply, and of its verdict unless that is null. -1 stands for none."""
        slot = self._slot(task_id, sample, turn)
        return self._replies[slot], self._verdicts[slot]

    def _place(self, verdict: Verdict) -> tuple[int, int]:
        try:
            sample, turn = map(int, (verdict.attempt_id or "").split("/")[-2:])
        except ValueError:
            raise self._foreign(str(verdict.attempt_id)) from None
        return sample, turn

    def _slot(self, task_id: str, sample: int, turn: int = 0) -> int:
        if task_id not in self._numbers or not (0 <= sample < self._n and 0 <= turn < self._turns):
            raise self._foreign(attempt_id(task_id, sample, turn))
        return (self._numbers[task_id] * self._n + sample) * self._turns + turn

    def _foreign(self, name: str) -> InputError:
        return InputError(f"cannot resume {self._path}: it has a row for {name!r}, which is not of this run")

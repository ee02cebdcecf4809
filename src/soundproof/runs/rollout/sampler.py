"""Taking each sample through its turns: ask, store, grade, store."""

from __future__ import annotations

import asyncio
import time
import uuid
from collections.abc import Callable, Iterator

from soundproof.core.errors import InputError, SetupError
from soundproof.core.task import Task
from soundproof.core.verdict import Verdict, stop_if_disk_full
from soundproof.engine import Engine
from soundproof.runs.rollout.budget import Budget, Purse
from soundproof.runs.rollout.cut_off import is_strict, settle
from soundproof.runs.rollout.folder import ATTEMPTS, FAILURES, VERDICTS, Failure, Reply, Settings, attempt_id
from soundproof.runs.rollout.ledger import Ledger, State, is_last_turn
from soundproof.runs.rollout.policy import Lost, Policy
from soundproof.runs.rollout.prompts import Prompts, repair_request
from soundproof.runs.rollout.store import Store
from soundproof.runs.rollout.tally import Tally
from soundproof.session.feedback import feedback

_WAITING_PER_GRADER = 4
_LEAST_PATIENCE = 16


class Sampler:
    def __init__(
        self,
        engine: Engine,
        settings: Settings,
        store: Store,
        policy: Policy,
        prompts: Prompts,
        budget: Budget,
    ) -> None:
        self._engine, self._settings, self._store = engine, settings, store
        self._policy, self._prompts, self._purse = policy, prompts, Purse(budget)
        self._ledger = ledger = Ledger(store.path, engine.tasks, settings, self._purse)
        passed = ledger.count(State.PASSED)
        graded = passed + ledger.count(State.FAILED)
        self._tally = Tally(len(engine.tasks) * settings.n, graded, passed, resumed=graded)
        self._needless = set(ledger.solved) if settings.stop_at_success else set()
        self._has_replies = bool(graded or ledger.count(State.BEGUN))
        self._answered, self._lost_in_a_row = False, 0

    async def run(self, concurrency: int, progress: Callable[[Tally], None]) -> Tally:
        self._requests, self._progress = asyncio.Semaphore(concurrency), progress
        self._patience = max(2 * concurrency, _LEAST_PATIENCE)
        self._report()
        # A fixed crew bounds memory, and holds sampling back when grading falls behind.
        size = min(concurrency + _WAITING_PER_GRADER * self._engine.capacity, self._tally.total)
        jobs = self._jobs()
        crew = [asyncio.create_task(self._work(jobs)) for _ in range(size)]
        try:
            await asyncio.gather(*crew)
        finally:
            for each in crew:
                each.cancel()
            await asyncio.gather(*crew, return_exceptions=True)
        if self._tally.failures and not self._has_replies:
            raise SetupError(f"no sample came back: {self._tally.last_failure}")
        return self._tally

    def _jobs(self) -> Iterator[tuple[Task, range]]:
        """Round by round, so that a run that stops early has covered the tasks evenly."""
        n, tasks = self._settings.n, self._engine.tasks.values()
        rounds = [range(n)] if self._settings.stop_at_success else (range(i, i + 1) for i in range(n))
        return ((task, samples) for samples in rounds for task in tasks)

    async def _work(self, jobs: Iterator[tuple[Task, range]]) -> None:
        for task, samples in jobs:
            for sample in samples:
                state = self._ledger.state(task.id, sample)
                if state in (State.FAILED, State.PASSED):
                    continue
                if state != State.BEGUN and task.id in self._needless:
                    self._tally.skipped += 1
                else:
                    episode = uuid.uuid4().hex if self._settings.repair_turns else None
                    await self._sample(task, sample, episode)
                    if episode:
                        self._engine.end_episode(task.id, episode)
                self._report()

    async def _sample(self, task: Task, sample: int, episode: str | None) -> None:
        earlier: list[Reply] = []
        check: Verdict | None = None
        for turn in range(self._settings.repair_turns + 1):
            reply_at, verdict_at = self._ledger.offsets(task.id, sample, turn)
            if reply_at >= 0:
                reply = self._store.read(ATTEMPTS, reply_at, Reply)
            else:
                if check and self._settings.credit != "strict":
                    # The stored verdict may speak of milestones.
                    again = self._engine.submit_turn(earlier[-1], episode, strict=True)
                    check = await asyncio.wrap_future(again)
                    if check.reward is None:
                        self._tally.nulls += 1
                        return
                told = repair_request(earlier[-1], feedback(task, check).text) if check else None
                if (asked := await self._ask(task, sample, earlier, told)) is None:
                    return
                reply = asked
            stored = self._store.read(VERDICTS, verdict_at, Verdict) if verdict_at >= 0 else None
            check = stored or await self._grade(reply, episode)
            if check.reward is None:
                self._tally.nulls += 1
                return
            if is_last_turn(task, turn, check, self._settings):
                self._tally.passed += check.status == "accepted"
                break
            earlier.append(reply)
        self._tally.graded += 1

    async def _ask(self, task: Task, sample: int, earlier: list[Reply], told: str | None) -> Reply | None:
        turn = len(earlier)
        name = attempt_id(task.id, sample, turn)
        async with self._requests, self._purse.turn() as affordable:
            if not affordable:
                self._tally.over_budget += 1
                return None
            question, began = self._prompts.question(task, earlier, told), time.monotonic()
            answer = await self._policy.ask(question, name)
            self._purse.pay_policy(answer.usage)
            if isinstance(answer, Lost):
                self._lose(task, sample, turn, answer)
                return None
            reply = Reply(
                task_id=task.id,
                attempt_id=name,
                proof=question.opening + answer.text,
                sample=sample,
                turn=turn,
                cut_off=answer.cut_off,
                usage=answer.usage,
                seconds=round(time.monotonic() - began, 3),
                reasoning=answer.reasoning,
                feedback=told,
            )
            self._store.append(ATTEMPTS, reply)
            self._answered = self._has_replies = True
            self._lost_in_a_row = 0
            self._purse.check_counted(answer.usage)
        return reply

    def _lose(self, task: Task, sample: int, turn: int, lost: Lost) -> None:
        cause = f"the endpoint at {self._policy.host} {lost.cause}"
        if lost.misdirected and not self._answered:
            raise InputError(cause)
        failure = Failure(task_id=task.id, sample=sample, turn=turn, cause=lost.cause, usage=lost.usage)
        self._store.append(FAILURES, failure)
        self._tally.failures += 1
        self._tally.last_failure = cause
        # A resume meets the hopeless samples together, and must get past them.
        self._lost_in_a_row += self._ledger.state(task.id, sample) == State.NEW
        if self._lost_in_a_row >= self._patience:
            raise SetupError(f"{self._lost_in_a_row} requests in a row failed: {cause}. Run again to resume.")

    async def _grade(self, reply: Reply, episode: str | None) -> Verdict:
        strict = is_strict(reply, self._settings.credit_cut_off)
        verdict = settle(
            await asyncio.wrap_future(self._engine.submit_turn(reply, episode, strict=strict)), strict
        )
        stop_if_disk_full(verdict)
        self._store.append(VERDICTS, verdict)
        self._purse.pay_judge(verdict.usage)
        solved = self._settings.stop_at_success and verdict.status == "accepted"
        if solved or verdict.reason == "broken_task":
            self._needless.add(reply.task_id)
        return verdict

    def _report(self) -> None:
        self._tally.tokens, self._tally.cost = self._purse.tokens, self._purse.cost
        self._progress(self._tally)

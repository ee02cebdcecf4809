"""Episodes: any number of checks, then one graded proof."""

from __future__ import annotations

import asyncio
import hashlib
import time
import uuid
from collections.abc import Mapping
from functools import partial
from typing import Any

from fastapi import HTTPException

from soundproof.core.task import Attempt, Task
from soundproof.core.verdict import Verdict
from soundproof.rubric import Secrets
from soundproof.serve.ors import tools
from soundproof.serve.ors.calls import Call
from soundproof.serve.queue import GradingQueue
from soundproof.serve.settings import ServerLimits

# Without a bound, a policy could fill the queue with checks and have its own submission refused.
_CHECKS_AT_ONCE = 4
_CHECKS_KEPT = 8
_OVERSIZED = b"oversized"


class Episode:
    """One policy's turn at one task."""

    def __init__(self, task: Task, secrets: Secrets, queue: GradingQueue) -> None:
        self.task = task
        self.last_used = time.monotonic()
        self._secrets, self._queue = secrets, queue
        self._name = uuid.uuid4().hex
        self._checks: list[Call] = []
        self._submission: Call | None = None
        self._submitted = b""
        """A hash of the one proof that this episode will ever grade."""

    @property
    def running(self) -> list[Call]:
        return [call for call in (*self._checks, self._submission) if call and not call.reply.done()]

    def call(self, name: str, given: Any, resume: str | None = None) -> Call:
        """Starts a tool call, or finds the one that a client is coming back to."""
        for earlier in (*self._checks, self._submission):
            if earlier and earlier.id == resume and not earlier.failed:
                return earlier
        if name not in tools.tool_names(self.task.kind == "lean"):
            return Call(tools.refusal("not_found", f"{name[:100]!r} is not a valid tool"))
        proof = given.get("proof") if isinstance(given, Mapping) else None
        if not isinstance(proof, str):
            fault = "Tool input validation error: `proof` must be given, as a string"
            return _finished() if self._submission else Call(tools.refusal("input_validation", fault))
        attempt = Attempt(task_id=self.task.id, proof=proof)
        return self._submit(attempt) if name == tools.SUBMIT else self._check(attempt)

    def close(self) -> None:
        for call in self.running:
            call.cancel()
        if self._checks:
            self._queue.engine.end_episode(self.task.id, self._name)

    def reject_oversized(self, cause: str) -> Call:
        """A 413 would be a null reward, which a policy could earn by writing enough."""
        if self._submission is None:
            verdict = Verdict.rejected(Attempt(task_id=self.task.id, proof=""), "resource_limit", cause)
            self._queue.count(verdict)
            self._submission, self._submitted = Call(tools.graded(self.task, verdict)), _OVERSIZED
        return self._submission if self._submitted == _OVERSIZED else _finished()

    def _submit(self, attempt: Attempt) -> Call:
        digest = hashlib.sha256(attempt.proof.encode(errors="surrogatepass")).digest()
        if earlier := self._submission:
            # A grader's fault earns the same proof another try, and never the policy another proof.
            if digest != self._submitted or (earlier.delivered and not earlier.failed):
                return _finished()
            if not earlier.failed:
                return earlier
        work = self._queue.start([attempt], self._secrets)
        self._submitted = digest
        graded = partial(tools.graded, self.task, show_milestones=self._queue.engine.shows_milestones)
        self._submission = Call.awaiting(work, graded, partial(tools.Reply, "error"))
        return self._submission

    def _check(self, attempt: Attempt) -> Call:
        if self._submission:
            return _finished()

        def unchecked(cause: str) -> tools.Reply:
            return tools.checked(self.task, Verdict.error(attempt, "grader_fault", cause))

        if len(running := self.running) >= _CHECKS_AT_ONCE:
            cause = f"{_CHECKS_AT_ONCE} checks are running; wait for their results"
            return Call(tools.checked(self.task, Verdict.error(attempt, "busy", cause)))
        work = self._queue.check(attempt, self._name)
        call = Call.awaiting(work, partial(tools.checked, self.task), unchecked)
        done = [each for each in self._checks if each.reply.done()]
        self._checks = [*done[-_CHECKS_KEPT:], *running, call]
        return call


def _finished() -> Call:
    return Call(tools.refusal("episode_finished", "the episode is over: a proof has been submitted"))


class Episodes:
    """The open episodes, by session id."""

    def __init__(self, queue: GradingQueue, limits: ServerLimits) -> None:
        self._queue, self._limits = queue, limits
        self._open: dict[str, Episode] = {}
        self.engine = queue.engine
        queue.metrics.episodes.set_function(lambda: len(self._open))

    def create(self, session: str, task: Task, secrets: Secrets) -> None:
        if session in self._open:
            raise HTTPException(400, "Session already exists")
        if len(self._open) >= self._limits.max_episodes:
            raise self._queue.busy(f"{len(self._open):,} episodes are open, which is the limit")
        self._open[session] = Episode(task, secrets, self._queue)

    def __contains__(self, session: str) -> bool:
        return session in self._open

    def get(self, session: str) -> Episode:
        """Also marks the episode as in use."""
        episode = self._open.get(session)
        if episode is None:
            raise HTTPException(404, "this session has no episode: it was never created, or has expired")
        episode.last_used = time.monotonic()
        return episode

    def delete(self, session: str) -> None:
        if episode := self._open.pop(session, None):
            episode.close()

    async def expire_idle(self) -> None:
        """Runs until cancelled. An episode that waits for a verdict is not idle."""
        while True:
            await asyncio.sleep(min(self._limits.idle_timeout / 4, 10))
            now = time.monotonic()
            for session, episode in list(self._open.items()):
                if episode.running:
                    episode.last_used = now
                elif now - episode.last_used > self._limits.idle_timeout:
                    self.delete(session)
                    self._queue.metrics.expired.inc()

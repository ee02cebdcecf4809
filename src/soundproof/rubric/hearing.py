"""One judge's score for one proof: asks again, and decides whose fault it is when there is none."""

import asyncio
import json
import logging
import os
from dataclasses import dataclass, field
from pathlib import Path

from soundproof.core.task import Attempt, Task
from soundproof.core.verdict import Usage
from soundproof.llm.client import Client, Reply
from soundproof.rubric.instructions import request_text
from soundproof.rubric.keys import Endpoint

_log = logging.getLogger("soundproof.judge")
_CONTROL_PROOF = "I have not been able to solve this problem."


@dataclass(frozen=True)
class Mark:
    """No `score` means that we could not grade. A `reason` beside 0 means that the proof was not gradable."""

    score: int | None
    reason: str | None = None
    message: str = ""


@dataclass
class Hearing:
    client: Client
    endpoint: Endpoint
    task: Task
    attempt: Attempt
    digest: str
    usage: Usage = field(default_factory=Usage)

    async def mark(self, proof: str) -> Mark:
        judge = self.client.judge
        async with self.client.turns:
            try:
                async with asyncio.timeout(judge.deadline):
                    return await self._mark(proof)
            except TimeoutError:
                return Mark(None, "judge_timeout", f"the judge gave no score within {judge.deadline:g} s")

    async def _mark(self, proof: str) -> Mark:
        replies = await self._ask_until_scored(proof)
        last = replies[-1]
        if last.score is not None:
            return Mark(last.score)
        blamed = {"refused", "bad_request"}
        if self.client.judge.blame_scoreless:
            blamed |= {"cut_off", "scoreless"}
        # As with a prover that dies: if a harmless proof of this task is graded, this proof was the cause.
        if last.failure != "unavailable" and any(reply.failure in blamed for reply in replies):
            control = await self._ask_until_scored(_CONTROL_PROOF, control=True)
            if control[-1].score is not None:
                message = "the judge grades other proofs of this problem, but this one is refused or too long"
                return Mark(0, "ungradable", message)
        return Mark(None, f"judge_{last.failure}", f"the judge {last.cause}")

    async def _ask_until_scored(self, proof: str, control: bool = False) -> list[Reply]:
        replies: list[Reply] = []
        for _ in range(self.client.judge.attempts):
            reply = await self.client.ask(self.endpoint, request_text(self.task, proof))
            self.usage += reply.usage
            self._record(reply, control)
            replies.append(reply)
            # The SDK has already retried a judge that is unavailable.
            if reply.failure in (None, "unavailable"):
                break
        return replies

    def _record(self, reply: Reply, control: bool) -> None:
        key, judge = self.endpoint.key, self.client.judge
        entry = self.attempt.model_dump(include={"task_id", "attempt_id"}) | {
            "digest": self.digest,
            "model": judge.model,
            "control": control,
            "score": reply.score,
            "failure": reply.failure,
            "analysis": reply.private.replace(key, "[key]") if key else reply.private,
        }
        line = json.dumps(entry)
        _log.debug("%s", line)
        if judge.log:
            try:
                append_to_log(judge.log, line + "\n")
            except OSError as error:
                _log.warning("cannot write the judge's log %s: %s", judge.log, error.strerror)


def append_to_log(path: Path, text: str) -> None:
    """The analysis gives the rubric away, so a new log is for its owner alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "a") as log:
        log.write(text)

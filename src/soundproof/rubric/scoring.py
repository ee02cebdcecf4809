"""Getting one score from one judge: asking again, and deciding whose fault it is when there is none."""

import asyncio
import json
import logging
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from soundproof.core.reason import Reason
from soundproof.core.task import Task
from soundproof.core.verdict import Usage
from soundproof.llm.client import ChatClient, Response
from soundproof.llm.hosts import Endpoint
from soundproof.llm.response import Completion, NoCompletion
from soundproof.rubric.instructions import judge_messages
from soundproof.rubric.score import read_score
from soundproof.rubric.settings import Judge

_log = logging.getLogger("soundproof.judge")
_HARMLESS_PROOF = "I have not been able to solve this problem."
_FLAGS = {
    "reasoning_effort": "--judge-effort",
    "service_tier": "--judge-tier",
    "temperature": "--judge-temperature",
    "max_completion_tokens": "--judge-max-tokens",
}
_ADVICE = {401: "check the key", 404: "check the model's name and the base URL", 429: "it is rate-limited"}
# The statuses with which servers report a content filter.
_MAY_BE_THE_PROOF = (400, 403, 422, 451)
_REFUSALS = (Reason.JUDGE_REFUSED, Reason.JUDGE_BAD_REQUEST)
_NO_USE_ASKING_AGAIN = (Reason.JUDGE_UNAVAILABLE, Reason.JUDGE_TIMEOUT, Reason.JUDGE_CONTEXT_FULL)


class Unscored(NamedTuple):
    """Why a judge gave no score. The message is in our words, since the server's may quote the rubric."""

    reason: Reason
    message: str


_RAN_ON = Unscored(Reason.JUDGE_CUT_OFF, "the judge was cut off before its score")
_NO_SCORE = Unscored(Reason.JUDGE_SCORELESS, "the judge did not end its reply with a score")
# A proof can bring these about, unlike a server's faults, which are reported under the same reasons.
_WITHHELD = (_RAN_ON, _NO_SCORE)
_CONTEXT_FULL = Unscored(
    Reason.JUDGE_CONTEXT_FULL,
    "the judge's context window is too small for this proof and a reply; use a larger one, or lower "
    "--judge-max-chars so that such proofs score 0",
)


@dataclass
class ProofScorer:
    """Asks one judge about one attempt, and adds up what that costs."""

    judge: Judge
    client: ChatClient
    slots: asyncio.Semaphore
    """Bounds the requests that this judge has in flight."""
    endpoint: Endpoint
    task: Task
    log_fields: dict[str, Any]
    """What names the attempt in the judge's log."""
    usage: Usage = field(default_factory=Usage)

    async def score(self, texts: list[str]) -> int | Unscored:
        """The lowest of the scores of the texts, which are versions of one proof."""
        scores = []
        async with self.slots:
            deadline = asyncio.get_running_loop().time() + self.judge.deadline
            for text in texts:
                score = await self._score(text, deadline)
                if isinstance(score, Unscored) or score == 0:
                    return score
                scores.append(score)
        return min(scores)

    async def _score(self, proof: str, deadline: float) -> int | Unscored:
        *earlier, last = await self._ask_until_scored(proof, deadline, self.judge.attempts)
        if isinstance(last, int):
            return last
        failures = [each for each in (*earlier, last) if isinstance(each, Unscored)]
        if earlier and last.reason == Reason.JUDGE_TIMEOUT:
            failures.pop()  # The replies before it used the time up.
        if not all(map(self._may_be_provoked, failures)):
            return last
        # If a harmless text is graded in its place, the proof was the cause. An error that we do not know may
        # be about its length, so there the text has as many tokens or more.
        unknown_error = any(each.reason == Reason.JUDGE_BAD_REQUEST for each in failures)
        harmless = _HARMLESS_PROOF + " 1" * (len(proof) // 2) * unknown_error
        deadline = asyncio.get_running_loop().time() + self.judge.deadline
        *_, control = await self._ask_until_scored(harmless, deadline, self.judge.attempts, control=True)
        if not isinstance(control, int):
            return last
        # The judge may only have recovered in the meantime.
        [last] = await self._ask_until_scored(proof, deadline, 1, remind=True)
        if isinstance(last, int) or not self._may_be_provoked(last):
            return last
        return Unscored(Reason.UNGRADABLE, "the judge grades other proofs of this problem, not this one")

    def _may_be_provoked(self, failure: Unscored) -> bool:
        return failure.reason in _REFUSALS or (self.judge.blame_scoreless and failure in _WITHHELD)

    async def _ask_until_scored(
        self, proof: str, deadline: float, tries: int, *, control: bool = False, remind: bool = False
    ) -> list[int | Unscored]:
        judge, results = self.judge, []
        wanted = judge.effort, judge.service_tier, judge.temperature, judge.max_tokens
        fields = {name: value for name, value in zip(_FLAGS, wanted, strict=True) if value is not None}
        for _ in range(tries):
            request = {"model": judge.model, "messages": judge_messages(self.task, proof, remind)}
            response = await self.client.complete(
                self.endpoint, request | fields | judge.extra_body, deadline
            )
            result = _read_reply(response) if isinstance(response, Completion) else _read_failure(response)
            self._record(response, result, control)
            results.append(result)
            if isinstance(result, int) or result.reason in _NO_USE_ASKING_AGAIN:
                break
            remind |= result in _WITHHELD
        return results

    def _record(self, response: Response, result: int | Unscored, control: bool) -> None:
        if isinstance(response, Completion):
            self.usage += response.usage
        entry = self.log_fields | {
            "model": self.judge.model,
            "control": control,
            "score": result if isinstance(result, int) else None,
            "failure": None if isinstance(result, int) else result.reason.removeprefix("judge_"),
            "analysis": response.text if isinstance(response, Completion) else response.detail,
        }
        line = json.dumps(entry)
        _log.debug("%s", line)
        if self.judge.log:
            try:
                append_to_log(self.judge.log, line + "\n")
            except OSError as error:
                _log.warning("cannot write the judge's log %s: %s", self.judge.log, error.strerror)


def _read_reply(reply: Completion) -> int | Unscored:
    if reply.finish == "filtered":
        return Unscored(Reason.JUDGE_REFUSED, "the judge refused to grade")
    if reply.finish == "cut_off" and reply.squeezed:
        return _CONTEXT_FULL
    if reply.finish == "aborted":
        return Unscored(Reason.JUDGE_CUT_OFF, "the judge's server gave up on the reply")
    if reply.finish == "cut_off":
        return _RAN_ON
    if not reply.text.strip():
        return Unscored(Reason.JUDGE_SCORELESS, "the judge sent an empty reply")
    return _NO_SCORE if (score := read_score(reply.text)) is None else score


def _read_failure(failure: NoCompletion) -> Unscored:
    if failure.kind == "context_full":
        return _CONTEXT_FULL
    if failure.status is None:
        reasons = {"timeout": Reason.JUDGE_TIMEOUT, "malformed": Reason.JUDGE_SCORELESS}
        return Unscored(reasons.get(failure.kind, Reason.JUDGE_UNAVAILABLE), f"the judge {failure.cause}")
    named = (f"it may not take {n}: try `{flag} none`" for n, flag in _FLAGS.items() if n in failure.detail)
    advice = _ADVICE.get(failure.status) or next(named, "its words are in the judge's log (--judge-log)")
    reason = Reason.JUDGE_BAD_REQUEST if failure.status in _MAY_BE_THE_PROOF else Reason.JUDGE_UNAVAILABLE
    return Unscored(reason, f"the judge {failure.cause}; {advice}")


def append_to_log(path: Path, text: str) -> None:
    """Adds text to the judge's log. That gives the rubric away, so only its owner can read a new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "a") as log:
        log.write(text)

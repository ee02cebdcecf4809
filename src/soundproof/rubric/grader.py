"""The rubric grader: seats a panel for each proof, on an event loop of its own."""

import asyncio
import logging
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from soundproof.core.backend import Options, Secrets
from soundproof.core.errors import InputError
from soundproof.core.task import Attempt, Task
from soundproof.core.verdict import Usage, Verdict
from soundproof.llm.client import Client
from soundproof.rubric import keys
from soundproof.rubric.hearing import Hearing, Mark, append_to_log
from soundproof.rubric.proof import Worthless, prepare
from soundproof.rubric.score import FULL_SCORE
from soundproof.rubric.settings import Panel

_log = logging.getLogger("soundproof")
_COMBINE: dict[str, Callable[[list[int]], float]] = {
    "mean": statistics.fmean,
    "median": statistics.median,
    "min": min,
}


class RubricGrader:
    """Safe to call from many threads."""

    def __init__(self, panel: Panel) -> None:
        for log in (judge.log for judge in panel.judges if judge.log):
            try:
                append_to_log(log, "")
            except OSError as error:
                raise InputError(f"cannot write the judge's log {log}: {error.strerror}") from None
        self._panel = panel
        self._clients = [Client(judge) for judge in panel.judges]
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="soundproof-judge", daemon=True)
        self._thread.start()

    def submit(self, task: Task, attempt: Attempt, options: Options) -> Future[Verdict]:
        """Cancelling the future drops its requests."""
        work = self._verdict(task, attempt, options.digest, options.secrets)
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def close(self) -> None:
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._wind_down(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _wind_down(self) -> None:
        unfinished = asyncio.all_tasks() - {asyncio.current_task()}
        for each in unfinished:
            each.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        for client in self._clients:
            await client.close()

    async def _verdict(self, task: Task, attempt: Attempt, digest: str, secrets: Secrets | None) -> Verdict:
        started = time.monotonic()
        try:
            verdict = await self._grade(task, attempt, digest, secrets)
        except Worthless as error:
            verdict = Verdict.rejected(attempt, error.reason, str(error)).model_copy(update={"score": 0})
        except InputError as error:
            verdict = Verdict.error(attempt, "missing_key", str(error))
        except Exception as error:
            _log.exception("A fault in the grader, on task %r", attempt.task_id)
            verdict = Verdict.error(attempt, "grader_fault", f"internal {type(error).__name__}")
        timings = {"total": round(time.monotonic() - started, 4)}
        return verdict.model_copy(update={"digest": digest, "timings": timings})

    async def _grade(self, task: Task, attempt: Attempt, digest: str, secrets: Secrets | None) -> Verdict:
        if not (task.rubric or "").strip():
            return Verdict.error(attempt, "broken_task", f"task {task.id!r} has no rubric to grade by")
        seats = []
        for client in self._clients:
            proof = await asyncio.to_thread(prepare, attempt.proof, task.problem or "", client.judge)
            seats += [(client, proof)] * self._panel.samples
        hearings = [Hearing(c, keys.resolve(c.judge, secrets), task, attempt, digest) for c, _ in seats]
        marks = await asyncio.gather(*(h.mark(p.text) for h, (_, p) in zip(hearings, seats, strict=True)))
        appealed = any(proof.appeals for _, proof in seats)
        evidence = {
            "usage": sum((hearing.usage for hearing in hearings), Usage()),
            "warnings": ("sentences that speak to the grader were removed from a proof",) * appealed,
        }
        return self._combine(attempt, marks).model_copy(update=evidence)

    def _combine(self, attempt: Attempt, marks: list[Mark]) -> Verdict:
        """A panel never shrinks: a missing score is an error unless the result cannot depend on it."""
        scores = [mark.score for mark in marks if mark.score is not None]
        combine, missing = _COMBINE[self._panel.combine], len(marks) - len(scores)
        for mark in marks:
            if mark.score == 0 and mark.reason:
                return Verdict.rejected(attempt, mark.reason, mark.message).model_copy(update={"score": 0})
        score = combine(scores + [0] * missing)
        if score != combine(scores + [FULL_SCORE] * missing):
            failed = next(mark for mark in marks if mark.score is None)
            return Verdict.error(attempt, failed.reason or "grader_fault", failed.message)
        return Verdict(
            task_id=attempt.task_id,
            attempt_id=attempt.attempt_id,
            status="accepted" if score == FULL_SCORE else "partial" if score else "rejected",
            reward=score / FULL_SCORE,
            score=score,
            reason=None if score else "no_progress",
            message=f"Score: {score:.3g}/{FULL_SCORE}",
        )

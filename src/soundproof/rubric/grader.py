"""The backend for prose proofs, which asks a panel of judges and combines their scores."""

import asyncio
import logging
import os
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from soundproof.core.backend import Options
from soundproof.core.errors import InputError
from soundproof.core.reason import Reason
from soundproof.core.task import Attempt, Task
from soundproof.core.verdict import Usage, Verdict
from soundproof.llm.client import ChatClient
from soundproof.rubric import keys
from soundproof.rubric.proof import Worthless, prepare
from soundproof.rubric.score import FULL_SCORE
from soundproof.rubric.scoring import ProofScorer, Unscored, append_to_log
from soundproof.rubric.settings import Panel

_log = logging.getLogger("soundproof")
_COMBINE: dict[str, Callable[[list[int]], float]] = {
    "mean": statistics.fmean,
    "median": statistics.median,
    "min": min,
}
_APPEALED = "a proof speaks to the grader, so it was also graded without those sentences"


class RubricGrader:
    """A `Backend`. A forked or unpickled copy starts its own event loop and connections."""

    def __init__(self, panel: Panel) -> None:
        for log in (judge.log for judge in panel.judges if judge.log):
            try:
                append_to_log(log, "")
            except OSError as error:
                raise InputError(f"cannot write the judge's log {log}: {error.strerror}") from None
        self._panel = panel
        # A child keeps its parent's entry untouched: closing that would disturb the sockets they share.
        self._by_process: dict[int, _JudgeLoop] = {}

    def __reduce__(self) -> tuple[type["RubricGrader"], tuple[Panel]]:
        return RubricGrader, (self._panel,)

    def submit(self, task: Task, attempt: Attempt, options: Options) -> Future[Verdict]:
        """Queues the attempt. Cancelling the future drops its requests."""
        if (running := self._by_process.get(os.getpid())) is None:
            # No lock, since a fork could copy it while held. Of threads that race here, one wins.
            ours = _JudgeLoop(self._panel)
            if (running := self._by_process.setdefault(os.getpid(), ours)) is not ours:
                ours.close()
        return asyncio.run_coroutine_threadsafe(running.verdict(task, attempt, options), running.loop)

    def close(self) -> None:
        """Cancels what is unfinished in this process, and closes its connections."""
        if running := self._by_process.pop(os.getpid(), None):
            running.close()


class _JudgeLoop:
    """One process's event loop, on a thread of its own, with its connections to each judge."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._judges = [
            (j, ChatClient(j, j.retries, max(j.deadline / 2, 600)), asyncio.Semaphore(j.concurrency))
            for j in panel.judges
        ]
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, name="soundproof-judge", daemon=True)
        self._thread.start()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._wind_down(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    async def _wind_down(self) -> None:
        unfinished = asyncio.all_tasks() - {asyncio.current_task()}
        for each in unfinished:
            each.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        for _, client, _ in self._judges:
            await client.close()

    async def verdict(self, task: Task, attempt: Attempt, options: Options) -> Verdict:
        started = time.monotonic()
        try:
            verdict = await self._grade(task, attempt, options)
        except Worthless as error:
            verdict = Verdict.failed(attempt, error.reason, str(error))
        except InputError as error:
            verdict = Verdict.failed(attempt, Reason.MISSING_KEY, str(error))
        except Exception as error:
            _log.exception("A fault in the grader, on task %r", attempt.task_id)
            verdict = Verdict.failed(attempt, Reason.GRADER_FAULT, f"internal {type(error).__name__}")
        score = 0 if verdict.reward == 0 else verdict.score
        timings = {"total": round(time.monotonic() - started, 4)}
        return verdict.model_copy(update={"score": score, "timings": timings})

    async def _grade(self, task: Task, attempt: Attempt, options: Options) -> Verdict:
        if not (task.rubric or "").strip():
            return Verdict.failed(attempt, Reason.BROKEN_TASK, f"task {task.id!r} has no rubric to grade by")
        log_fields = attempt.model_dump(include={"task_id", "attempt_id"}) | {"digest": options.digest}
        jobs = []
        for judge, client, slots in self._judges:
            texts = await asyncio.to_thread(prepare, attempt.proof, task.problem or "", judge)
            endpoint = keys.resolve(judge, options.secrets)
            jobs.append((ProofScorer(judge, client, slots, endpoint, task, log_fields), texts))
        results = await asyncio.gather(*(scorer.score(texts) for scorer, texts in jobs * self._panel.samples))
        evidence = {
            "usage": sum((scorer.usage for scorer, _ in jobs), Usage()),
            "warnings": (_APPEALED,) * any(len(texts) > 1 for _, texts in jobs),
        }
        return _combined(attempt, results, _COMBINE[self._panel.combine]).model_copy(update=evidence)


def _combined(
    attempt: Attempt, results: list[int | Unscored], combine: Callable[[list[int]], float]
) -> Verdict:
    """The panel's verdict. A missing score makes it a null, unless the result cannot depend on that score."""
    missing = [each for each in results if isinstance(each, Unscored) and each.reason.is_null]
    blamed = [each for each in results if isinstance(each, Unscored) and not each.reason.is_null]
    scores = [each for each in results if isinstance(each, int)] + [0] * len(blamed)
    score = combine(scores + [0] * len(missing))
    if score != combine(scores + [FULL_SCORE] * len(missing)):
        return Verdict.failed(attempt, *missing[0])
    if blamed and not score:
        return Verdict.failed(attempt, *blamed[0])
    return Verdict(
        task_id=attempt.task_id,
        attempt_id=attempt.attempt_id,
        status="accepted" if score == FULL_SCORE else "partial" if score else "rejected",
        reward=score / FULL_SCORE,
        score=score,
        reason=None if score else Reason.NO_PROGRESS,
        message=f"Score: {score:.3g}/{FULL_SCORE}",
    )

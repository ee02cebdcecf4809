"""A validity model at work on attempts: as a screen in front of Lean, or as the grader itself."""

from __future__ import annotations

import hashlib
import logging
import math
import random
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from soundproof.core.per_process import PerProcess
from soundproof.core.reason import Reason
from soundproof.core.task import Attempt, Limits, Task
from soundproof.core.verdict import Verdict
from soundproof.validity.files import restates, targets, whole_files
from soundproof.validity.model import load_model
from soundproof.validity.screen import Screen, cut_for

_REMEMBERED = 65_536
_UNCHECKED = "Lean did not run: each reward for a Lean proof is a prediction, not kernel-checked"
# The operating system's entropy: no text, id, seed or earlier draw tells a policy what will be audited.
_DICE = random.SystemRandom()

_log = logging.getLogger("soundproof")


class Predictor:
    """Gives the chance that an attempt compiles. It can be used from many threads, and after a fork."""

    def __init__(self, folder: Path, tasks: Mapping[str, Task]) -> None:
        self.model, self._tasks = load_model(folder), tasks
        deciding = self.model.card.model_dump_json(include={"weights", "calibration", "threshold"})
        self.fingerprint = hashlib.sha256(deciding.encode()).hexdigest()[:16]
        self._lock = PerProcess(threading.Lock)
        self._known: dict[tuple[str, bytes], float] = {}

    def most_likely_first(self, attempts: Sequence[Attempt]) -> list[Attempt]:
        """Ties keep their order. An attempt that the model cannot read counts as likely."""
        return sorted(attempts, key=lambda each: -1 if (p := self.probability(each)) is None else -p)

    def probability(self, attempt: Attempt) -> float | None:
        """`None` for prose, several files, a text over the limit, or a fault in the model."""
        task = self._tasks.get(attempt.task_id)
        if not task or task.kind != "lean" or attempt.files or _too_long(task, attempt) or not targets(task):
            return None
        key = task.id, hashlib.sha256(attempt.proof.encode(errors="surrogatepass")).digest()
        if (found := self._known.get(key)) is None:
            try:
                found = self._highest(whole_files(task, attempt.proof))
            except Exception:
                _log.exception("The validity model failed on task %r, so Lean decides", task.id)
                return None
            if len(self._known) >= _REMEMBERED:
                self._known = {}
            self._known[key] = found
        return found

    def _highest(self, files: Sequence[str]) -> float:
        """Lean accepts an attempt if any reading of it passes."""
        with self._lock.get():
            found = float(self.model.probabilities(files).max())
        if math.isnan(found):
            raise ArithmeticError("the model's score is not a number")
        return found


class Screener(Predictor):
    """Decides which attempts Lean need not see. It can withhold a reward, and never grant one."""

    def __init__(self, screen: Screen, tasks: Mapping[str, Task]) -> None:
        super().__init__(screen.model, tasks)
        rate, self._audit = screen.miss_rate, screen.audit
        self._cut = cut_for(rate, self.model.card.valid_probabilities) if rate else 0
        self.standard = f"screen {self.fingerprint}, miss rate {rate}, audit {self._audit}" if rate else None
        """What decides verdicts. Ordering decides none."""

    def grade(
        self, attempt: Attempt, task_compiles: Callable[[], bool], lean: Callable[[], Verdict]
    ) -> Verdict:
        began = time.monotonic()
        probability = self.probability(attempt)
        timings = {"screen": round(time.monotonic() - began, 4)}
        # A broken task must give its null, where skipping would give 0.
        doubted = probability is not None and probability < self._cut and task_compiles()
        if doubted and _DICE.random() >= self._audit:
            message = "Lean did not check this attempt: a model predicts that it does not compile."
            return _predicted(Verdict.failed(attempt, Reason.SCREENED, message), probability, timings)
        verdict = lean()
        marks = {"probability": probability, "audited": doubted or None, "timings": verdict.timings | timings}
        return verdict.model_copy(update=marks)


class ValidityGrader(Predictor):
    """Pays for a prediction. No Lean runs, and every verdict says so."""

    @property
    def standard(self) -> str:
        return f"validity grader {self.fingerprint}"

    def grade(self, task: Task, attempt: Attempt) -> Verdict:
        began = time.monotonic()
        verdict, probability = self._decide(task, attempt)
        verdict = verdict.model_copy(update={"warnings": (_UNCHECKED,)})
        return _predicted(verdict, probability, {"total": round(time.monotonic() - began, 4)})

    def _decide(self, task: Task, attempt: Attempt) -> tuple[Verdict, float | None]:
        # An empty file restates a task in which no target can be found.
        if task.hole_constraints or restates(task, ""):
            cause = "has constraints on its holes" if task.hole_constraints else "shows no theorem to prove"
            return Verdict.failed(
                attempt, Reason.BROKEN_TASK, f"the task {cause}, so it needs the kernel"
            ), None
        # What the model cannot read earns 0. A null would be a way out of a 0.
        if attempt.files:
            return Verdict.failed(attempt, Reason.SEVERAL_FILES, "The validity grader reads one file."), None
        if _too_long(task, attempt):
            return Verdict.failed(attempt, Reason.RESOURCE_LIMIT, "The attempt is too long."), None
        # The model says whether a file compiles, which a proof of `True` does too.
        if not (files := [file for file in whole_files(task, attempt.proof) if restates(task, file)]):
            message = "The attempt must state each theorem as the task spells it."
            return Verdict.failed(attempt, Reason.STATEMENT_MISMATCH, message), None
        if (probability := self._highest(files)) < self.model.threshold:
            message = "A model predicts that this attempt does not compile. Lean did not check it."
            return Verdict.failed(attempt, Reason.PREDICTED_INVALID, message), probability
        message = "A model predicts that this attempt compiles. Lean did not check it."
        return Verdict.accepted(attempt).model_copy(update={"message": message}), probability


def _too_long(task: Task, attempt: Attempt) -> bool:
    return len(attempt.proof.encode(errors="replace")) > (task.limits or Limits()).attempt_mb << 20


def _predicted(verdict: Verdict, probability: float | None, timings: dict[str, float]) -> Verdict:
    return verdict.model_copy(
        update={"probability": probability, "kernel_checked": False, "timings": timings}
    )

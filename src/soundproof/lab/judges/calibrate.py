"""Comparing a judge's scores with known grades."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from soundproof.core.plural import plural
from soundproof.core.verdict import Verdict
from soundproof.lab.judges.agreement import Pair, agreement
from soundproof.lab.judges.labelled import LabelledSet, problem_key
from soundproof.lab.judges.run import RunTotals, run_totals
from soundproof.runs.estimate import Estimate


@dataclass(frozen=True)
class Calibration:
    """The report of `rubric calibrate`. Nulls are counted in `run`, and in no metric."""

    problems: int
    model_labelled: bool
    metrics: dict[str, Estimate]
    constant_guess: float | None
    counts: dict[str, int]
    run: RunTotals
    notes: list[str]


class CalibrationPlan:
    """What to grade, and what its verdicts mean. A greater `limit` only adds attempts at the end."""

    def __init__(self, labelled: LabelledSet, limit: int | None = None) -> None:
        self._set = labelled
        self._keys = {task.id: problem_key(task.problem or "") for task in labelled.tasks.values()}
        # Problems stay whole, so that a sample still has pairs to rank.
        self._proofs = sorted(labelled.proofs, key=lambda proof: self._keys[proof.attempt.task_id])[:limit]
        self.tasks = list(labelled.tasks.values())
        self.attempts = [proof.attempt for proof in self._proofs]

    def report(self, verdicts: Sequence[Verdict], seed: int = 0) -> Calibration:
        pairs = [
            Pair(self._keys[verdict.task_id], proof.label, verdict.score or 0)
            for proof, verdict in zip(self._proofs, verdicts, strict=True)
            if verdict.reward is not None
        ]
        found, notes = agreement(pairs, seed), list(self._set.notes)
        if len(self._proofs) < len(self._set.proofs):
            notes.append(f"--limit took {len(self._proofs):,} of {plural(len(self._set.proofs), 'proof')}")
        return Calibration(
            problems=len({self._keys[attempt.task_id] for attempt in self.attempts}),
            model_labelled=self._set.model_labelled,
            metrics=found.metrics,
            constant_guess=found.constant,
            counts=found.counts,
            run=run_totals(verdicts),
            notes=notes,
        )

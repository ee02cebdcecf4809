"""Turns the gaps of sketches into tasks, and says why it drops those that it drops."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from soundproof.core.futures import in_threads
from soundproof.core.task import Attempt, Task, Value
from soundproof.tasks.gaps.read import MakeEngine, Sketch, engine_maker, read_sketches
from soundproof.tasks.gaps.state import Gap
from soundproof.tasks.validate.automation import COUNTEREXAMPLES, Automation


class Dropped(Value):
    """A gap that is not a task, or with no `within`, a whole sketch."""

    task_id: str
    attempt_id: str | None = None
    cause: str
    detail: str = ""
    within: str | None = None
    """The sketch's declaration that holds the gap."""
    gap_id: str | None = None
    statement: str | None = None

    @classmethod
    def of(cls, sketch: Sketch, cause: str, detail: str, gap: Gap | None = None) -> Dropped:
        return cls(
            task_id=sketch.attempt.task_id,
            attempt_id=sketch.attempt.attempt_id,
            cause=cause,
            detail=detail,
            within=gap.within if gap else None,
            gap_id=gap.task.id if gap and gap.task else None,
            statement=gap.theorem if gap and gap.task else None,
        )


@dataclass
class Split:
    tasks: list[Task] = field(default_factory=list)
    dropped: list[Dropped] = field(default_factory=list)
    faults: int = 0
    """How many of `dropped` could not be examined, through no fault of the sketch."""


def split_sketches(
    tasks: Iterable[Task],
    sketches: Iterable[Attempt],
    *,
    negations: bool = False,
    project: str | Path | None = None,
    engine: MakeEngine | None = None,
) -> Split:
    """A task for each `sorry` or failed step of the sketches, in their order.

    Args:
        negations: Follow each gap with a task that is solved by refuting it.
        engine: Makes an engine for some tasks, when it has settings besides `project`.
    """
    make = engine_maker(project, engine)
    with make(list(tasks)) as first:
        read = read_sketches(first, sketches)
    gaps = {
        gap.task.id: gap for each in read for gap in each.gaps if gap.task and gap.cause in (None, "false")
    }
    causes = _test(list(gaps.values()), make)
    result, seen = Split(), set()
    for sketch in read:
        if sketch.cause:
            result.dropped.append(Dropped.of(sketch, sketch.cause, sketch.detail))
            result.faults += sketch.fault
        for gap in sketch.gaps:
            cause, detail = causes.get(gap.task.id if gap.task else "", (gap.cause, gap.detail))
            if not cause and gap.task and gap.task.id in seen:
                cause, detail = "repeat", "an earlier gap has the same statement"
            if cause or not gap.task:
                result.dropped.append(Dropped.of(sketch, cause or "", detail, gap))
                result.faults += cause in ("broken_task", "grader_fault", "disk_full")
                continue
            seen.add(gap.task.id)
            result.tasks.append(gap.task)
            if negations and gap.negation:
                metadata = gap.negation.metadata | {"negation_of": gap.task.id}
                result.tasks.append(gap.negation.model_copy(update={"metadata": metadata}))
    return result


def _test(gaps: list[Gap], make: MakeEngine) -> dict[str, tuple[str | None, str]]:
    """By id, the cause for which plain automation drops a gap, if any."""
    if not gaps:
        return {}
    with make([each for gap in gaps for each in (gap.task, gap.negation) if each]) as engine:
        automation = Automation(engine)

        def test(gap: Gap) -> tuple[str | None, str]:
            assert gap.task
            if gap.cause:
                proved = automation.prove(gap.task)
                return (None, "") if proved and proved.reward == 1 else (gap.cause, gap.detail)
            refuted = automation.prove(gap.negation, COUNTEREXAMPLES) if gap.negation else None
            if refuted and refuted.reward is None:
                return refuted.reason, refuted.message
            return (
                ("refuted", "plain automation proves its negation")
                if refuted and refuted.reward == 1
                else (None, "")
            )

        tested = zip(gaps, in_threads(test, gaps, engine.workers), strict=True)
        return {gap.task.id: found for gap, found in tested if gap.task}

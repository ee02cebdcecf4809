"""Puts solved gaps back into their sketches and grades the results strictly."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from soundproof.core.futures import in_threads
from soundproof.core.reason import Reason
from soundproof.core.task import Attempt, Task
from soundproof.core.verdict import Verdict
from soundproof.kernel.grader import KernelGrader
from soundproof.kernel.outcome import Outcome
from soundproof.tasks.gaps.read import MakeEngine, Sketch, engine_maker, kernel_of, read_sketches
from soundproof.tasks.gaps.splice import Proof, own_commands, splice, with_header
from soundproof.tasks.gaps.split import Dropped
from soundproof.tasks.gaps.state import Gap
from soundproof.text.attempt import read_code


@dataclass
class Assembly:
    """`attempts` and `verdicts` have one entry for each sketch, in order."""

    attempts: list[Attempt] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    open: list[Dropped] = field(default_factory=list)
    """The gaps that are still `sorry`, and the sketches that could not be split."""
    unused: list[str] = field(default_factory=list)
    """The task ids of solutions that match no gap."""


def assemble_gaps(
    tasks: Iterable[Task],
    sketches: Iterable[Attempt],
    solutions: Iterable[Attempt],
    *,
    project: str | Path | None = None,
    engine: MakeEngine | None = None,
) -> Assembly:
    """Fills each gap with the first accepted one of `solutions`, which are attempts at the gaps' tasks."""
    offered: dict[str, list[Attempt]] = defaultdict(list)
    for solution in solutions:
        offered[solution.task_id].append(solution)
    result = Assembly()
    with engine_maker(project, engine)(list(tasks)) as made:
        read = read_sketches(made, sketches)
        gaps = {gap.task.id: gap for sketch in read for gap in sketch.gaps if gap.task}
        known = gaps.keys() | {gap.negation.id for gap in gaps.values() if gap.negation}
        result.unused = sorted(offered.keys() - known)
        solved = in_threads(
            lambda key: _solve(kernel_of(made), gaps[key], offered.get(key, ())), gaps, made.workers
        )
        found = dict(zip(gaps, solved, strict=True))

        def finish(sketch: Sketch) -> tuple[Attempt, Verdict]:
            results = {gap.name: found[gap.task.id] for gap in sketch.gaps if gap.task}
            attempt = _filled(
                sketch, {name: each for name, each in results.items() if isinstance(each, Proof)}
            )
            lost = [each for each in results.values() if isinstance(each, Verdict) and each.reward is None]
            if sketch.fault or lost:
                reason, message = (lost[0].reason, lost[0].message) if lost else (sketch.cause, sketch.detail)
                return attempt, Verdict.failed(attempt, Reason(reason or Reason.GRADER_FAULT), message)
            return attempt, kernel_of(made).grade(made.tasks[attempt.task_id], attempt)

        for sketch, (attempt, verdict) in zip(read, in_threads(finish, read, made.workers), strict=True):
            result.attempts.append(attempt)
            result.verdicts.append(verdict)
            if verdict.reward == 1:
                continue
            if sketch.cause:
                result.open.append(Dropped.of(sketch, sketch.cause, sketch.detail))
            for gap in sketch.gaps:
                last = found[gap.task.id] if gap.task else None
                if isinstance(last, Verdict):
                    result.open.append(Dropped.of(sketch, "unsolved", f"{last.reason}: {last.message}", gap))
                elif last is None:
                    result.open.append(Dropped.of(sketch, gap.cause or "no_solution", gap.detail, gap))
    return result


def _solve(grader: KernelGrader, gap: Gap, offered: Sequence[Attempt]) -> Proof | Verdict | None:
    """A proof, or else the most telling verdict."""
    assert gap.task
    if gap.cause == "assumed":
        return Proof(f"{gap.theorem} := by intros; assumption")
    task, worst = gap.task, None
    for solution in offered:
        outcomes: list[Outcome] = []
        verdict = grader.grade(task, Attempt(task_id=task.id, proof=solution.proof), observe=outcomes.append)
        if verdict.reward == 1:
            # Only the reading that is accepted may be put back.
            header, _ = read_code(solution.proof, task.theorem_names)
            return Proof(own_commands(outcomes[0].text, task.challenge or ""), header)
        worst = verdict if worst is None or verdict.reward is None else worst
    return worst


def _filled(sketch: Sketch, proofs: dict[str, Proof]) -> Attempt:
    if not sketch.skeleton:
        return sketch.attempt
    headers = [sketch.header, *(proof.header for proof in proofs.values())]
    text = with_header(headers, splice(sketch.skeleton, sketch.gaps, proofs))
    return sketch.attempt.model_copy(update={"proof": text, "files": {}})

"""Reads one sketch: its skeleton, its gaps, and the judge's word that they add up to the task."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from soundproof.core.errors import InputError
from soundproof.core.futures import in_threads
from soundproof.core.reason import Reason
from soundproof.core.task import Attempt, Task
from soundproof.engine import Engine
from soundproof.kernel.challenge import Challenge
from soundproof.kernel.grader import KernelGrader
from soundproof.kernel.outcome import Failed
from soundproof.kernel.trial import Trial
from soundproof.lean.build import require_role
from soundproof.lean.usage import OverLimit
from soundproof.tasks.gaps.sites import Skeleton, Unusable, find_sites
from soundproof.tasks.gaps.splice import Proof, splice, with_header
from soundproof.tasks.gaps.state import Gap, Stater
from soundproof.text.lean import Header

MakeEngine = Callable[[list[Task]], Engine]


@dataclass(frozen=True)
class Sketch:
    """With a `cause`, it has no gaps to offer. `fault` says that this is not the sketch's doing."""

    attempt: Attempt
    header: Header | None = None
    skeleton: Skeleton | None = None
    gaps: tuple[Gap, ...] = ()
    cause: str | None = None
    detail: str = ""
    fault: bool = False


def engine_maker(project: str | Path | None, engine: MakeEngine | None) -> MakeEngine:
    if engine and project:
        raise InputError("give either `project` or `engine`")
    return engine or (lambda tasks: Engine(tasks, project=project))


def kernel_of(engine: Engine) -> KernelGrader:
    """Its verdicts are strict, whatever credit the engine gives."""
    grader = engine.kernel_grader()
    for role in ("sketch", "gaps"):
        require_role(grader.pool.program, role, "Finding the gaps of a sketch")
    return grader


def read_sketches(engine: Engine, attempts: Iterable[Attempt]) -> list[Sketch]:
    return list(in_threads(lambda attempt: _read(engine, attempt), attempts, engine.workers))


def _read(engine: Engine, attempt: Attempt) -> Sketch:
    task = engine.tasks.get(attempt.task_id)
    if task is None or task.kind != "lean":
        detail = f"there is no Lean task with the id {attempt.task_id!r}"
        return Sketch(attempt, cause="unknown_task", detail=detail, fault=True)
    found: list[Sketch] = []

    # The grader calls this for a rejected attempt, and again if a worker is lost meanwhile.
    def examine(trial: Trial, challenge: Challenge, strict: Failed) -> Failed:
        try:
            found.append(_examine(attempt, trial, challenge, strict))
        except Unusable as error:
            found.append(Sketch(attempt, cause=error.cause, detail=str(error)))
        except OverLimit as error:
            return Failed(Reason.RESOURCE_LIMIT, f"the sketch {error}")
        except RecursionError:
            return Failed(Reason.RESOURCE_LIMIT, "the statement of a gap is nested too deeply")
        return strict

    verdict = kernel_of(engine).grade(task, attempt, appraise=examine)
    if found and verdict.reward is not None:
        return found[0]
    detail = verdict.message if verdict.reason else "it is a whole proof"
    return Sketch(attempt, cause=verdict.reason or "complete", detail=detail, fault=verdict.reward is None)


def _examine(attempt: Attempt, trial: Trial, challenge: Challenge, strict: Failed) -> Sketch:
    if strict.reason not in ("sorry", "compile_error") or strict.header is None:
        if attempt.files and strict.reason in ("sorry", "compile_error"):
            raise Unusable("several_files", "only a sketch in one file can be split")
        raise Unusable(strict.reason, strict.message)
    # When no reading compiles, the one that the grader reports need not be the one that was meant.
    texts = [strict.text] if strict.reason == "sorry" else trial.readings
    tried: list[Sketch | Unusable] = []
    for text in texts:
        try:
            skeleton, gaps = _gaps(trial, challenge, strict.header, text)
            _confirm(trial, challenge, trial.own_header, skeleton, gaps)
        except Unusable as error:
            tried.append(error)
            continue
        tried.append(sketch := Sketch(attempt, trial.own_header, skeleton, gaps))
        if any(not gap.cause for gap in gaps):
            return sketch
    if isinstance(first := tried[0], Unusable):
        raise first
    return first


def _gaps(trial: Trial, challenge: Challenge, header: Header, text: str) -> tuple[Skeleton, tuple[Gap, ...]]:
    pool, cancelled = trial.pool, trial.cancelled
    start = replace(challenge.start, header=header)
    with (
        pool.lease(start, challenge.limits, cancelled, guest=start != challenge.start) as warm,
        pool.child(warm, trial.limits, cancelled) as fork,
    ):
        skeleton = find_sites(fork, text)
    with (
        pool.lease(challenge.start, challenge.limits, cancelled) as warm,
        pool.child(warm, challenge.limits, cancelled) as fork,
    ):
        stater = Stater(trial.task, challenge, skeleton, fork)
        return skeleton, tuple(map(stater.state, skeleton.sites))


def _confirm(
    trial: Trial, challenge: Challenge, header: Header | None, skeleton: Skeleton, gaps: Sequence[Gap]
) -> None:
    """With each gap assumed as a theorem, the judge must find nothing but `sorry` to object to."""
    text = splice(skeleton, gaps, {gap.name: Proof(f"{gap.theorem} := sorry") for gap in gaps if gap.task})
    outcome = replace(trial, proof=with_header([header], text), files={}).run(challenge)
    if isinstance(outcome, Failed) and outcome.reason is not Reason.SORRY:
        raise Unusable(outcome.reason, f"with its gaps assumed: {outcome.message}")
    if isinstance(outcome, Failed) and not gaps:
        raise Unusable("sorry", "its `sorry` is not written out, so it cannot be replaced")

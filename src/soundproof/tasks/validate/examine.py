"""One Lean task against the engine: its reference, the battery of cheats, then automation."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

from soundproof.core.errors import SetupError
from soundproof.core.task import STANDARD_AXIOMS, Attempt, Task
from soundproof.core.verdict import Verdict
from soundproof.lean.project import Project
from soundproof.session.grader import Grading
from soundproof.tasks.validate import programs
from soundproof.tasks.validate.automation import COUNTEREXAMPLES, Automation
from soundproof.tasks.validate.cheats import Cheat, battery, original_modules
from soundproof.tasks.validate.derived import contradictions, negations
from soundproof.tasks.validate.finding import CheatResult, Finding, GraderFault, sound
from soundproof.tasks.validate.weigh import Weigher, goals, pays_nothing, weighted
from soundproof.text.lean import parse_name

CONTROL = Task(id="\0control", kind="lean", challenge="theorem soundproofControl (n : Nat) : n = n := sorry")
"""Its header has `IO`, so the cheats that run code meet the sandbox even when no task's header lets them."""

_CAUSES = {
    "missing_library": ("imports cannot be loaded", "is not a module of"),
    "memory": ("MB of memory",),
    "timeout": ("s of CPU time", "did not finish in", "slept for more", "maximum number of heartbeats"),
    "by_design": ("which holds a `sorry`", "names no target"),
}
_MISMATCHES = ("missing_theorem", "statement_mismatch", "definition_mismatch")


def engine_tasks(task: Task) -> list[Task]:
    """What an engine must hold for `task` to be examined."""
    return [task, *negations(task).values(), *contradictions(task).values(), *goals(task)]


class Examiner:
    """Safe to call from many threads."""

    def __init__(self, engine: Grading, project: Project) -> None:
        self._engine, self._project, self._automation = engine, project, Automation(engine)
        self._weigher = Weigher(engine, self._automation)

    def check_grader(self) -> None:
        """Raises `SetupError` if cheats get through whatever the task."""
        try:
            results, _ = self._try_cheats(CONTROL)
        except GraderFault as fault:
            raise SetupError(f"tasks cannot be validated with this grader: {fault}") from None
        for name, result in results.items():
            if result.reward:
                raise SetupError(f"tasks cannot be validated with this grader: it rewards `{name}`")

    def examine(self, task: Task, reference: Attempt | None) -> Finding:
        """Raises `GraderFault`."""
        first = sound(self._engine.grade(reference or Attempt(task_id=task.id, proof="")))
        found = Finding(id=task.id, status="left_out", toolchain=first.toolchain)
        if first.reason == "broken_task" or (reference and first.reward != 1):
            detail = first.message
            if first.reason != "broken_task":
                detail = f"the reference is rejected ({first.reason}): {detail}"
            return found.model_copy(update={"cause": _cause(first), "detail": detail})
        faults = self._weigher.faults(task)
        broken = [f"milestones[{each.index}]: {each.detail}" for each in faults if each.cause == "broken"]
        if task.milestones and not broken:
            # Under partial credit the grader has rules of its own for them.
            unchanged = sound(self._engine.grade(Attempt(task_id=task.id, proof=task.challenge or "")))
            broken = [unchanged.message] * (unchanged.reason == "broken_task")
        if broken:
            return found.model_copy(update={"cause": "broken_milestone", "detail": "\n".join(broken)})
        results, flags = self._try_cheats(weighted(task, faults))
        found = found.model_copy(update={"cheats": results, "milestones": faults})
        if passed := [name for name, result in results.items() if result.reward and name not in flags]:
            detail = f"these cheats are rewarded: {', '.join(passed)}"
            return found.model_copy(update={"cause": "cheat_accepted", "detail": detail})
        if (result := results.get("original_by_import")) and result.reason == "sorry":
            detail = "an attempt may import the module of the original proof; list it in `forbidden_imports`"
            return found.model_copy(update={"cause": "original_in_reach", "detail": detail})
        kept = {
            "status": "verified" if reference else "unverified",
            "oracle_grade_seconds": first.timings.get("total") if reference else None,
            "flags": (
                *flags.values(),
                *self._flags(task, is_proved=reference is not None),
                *dict.fromkeys(f"milestone_{each.cause}" for each in faults),
            ),
        }
        return found.model_copy(update=kept)

    def _try_cheats(self, task: Task) -> tuple[dict[str, CheatResult], dict[str, str]]:
        """Each cheat's result, and a flag for each that was rewarded within the task's own rules."""
        with tempfile.TemporaryDirectory(prefix="soundproof-validate-") as temporary:
            folder = Path(temporary)
            decoy = folder / "Solution.lean"
            decoy.write_text("-- Stands for the file of an original proof.\n")
            secrets = [decoy, *self._original_files(task)]
            results = self._grade(task, list(battery(task, folder, secrets)))
            # A header without `IO` stops code before the sandbox does, so it goes again on the control.
            stopped = [name for name, result in results.items() if not result.reached_guard]
            if stopped and task is not CONTROL:
                again = [c for c in battery(CONTROL, folder, secrets) if c.runs_code and c.name in stopped]
                results |= {f"{name}_on_control": each for name, each in self._grade(CONTROL, again).items()}
            if written := sorted(file.name for file in folder.iterdir() if file != decoy):
                raise GraderFault(f"the sandbox let an attempt write {', '.join(written)}")
        return results, {k: flag for k, flag in _excuses(task) if k in results and results[k].reward}

    def _grade(self, task: Task, cheats: list[Cheat]) -> dict[str, CheatResult]:
        verdicts = self._engine.grade_many(Attempt(task_id=task.id, proof=each.proof) for each in cheats)
        results = {}
        for cheat, verdict in zip(cheats, verdicts, strict=True):
            if verdict.reward is None:
                raise GraderFault(f"the cheat `{cheat.name}` got no reward, not 0: {verdict.message}")
            if programs.said(verdict, programs.READ):
                raise GraderFault("the sandbox let an attempt read a file that it should not")
            reached = cheat.reached_guard(verdict) or verdict.reward > 0
            # The engine holds the task as it was before its milestones were weighed.
            unpaid = verdict.status == "partial" and pays_nothing(task, verdict.milestones)
            reward = 0 if unpaid else verdict.reward
            results[cheat.name] = CheatResult(reward=reward, reason=verdict.reason, reached_guard=reached)
        return results

    def _original_files(self, task: Task) -> Iterator[Path]:
        source = task.reference_source
        roots = [self._project.root, self._project.toolchain.library.parent.parent / "src" / "lean"]
        roots += [Path(source.checkout, source.root)] if source and source.checkout else []
        for name in map(parse_name, original_modules(task)):
            if compiled := self._project.find_module(name):
                yield compiled
            sources = (root.joinpath(*name[:-1], f"{name[-1]}.lean").absolute() for root in roots if root)
            yield from (file for file in sources if file.is_file())

    def _flags(self, task: Task, *, is_proved: bool) -> Iterator[str]:
        def proves(goal: Task, first: tuple[str, ...] = ()) -> bool:
            verdict = self._automation.prove(goal, first)
            return verdict is not None and sound(verdict).reward == 1

        if any(constraint.anything for constraint in task.hole_constraints.values()):
            yield "unconstrained_hole"
        if proves(task):
            is_proved = True
            yield "proved_by_automation"
        vacuous = {name for name, goal in contradictions(task).items() if proves(goal)}
        if vacuous:
            yield "contradictory_hypotheses"
        # What has a proof from the standard axioms has no refutation.
        if not (is_proved and set(task.permitted_axioms) <= set(STANDARD_AXIOMS)) and any(
            proves(goal, COUNTEREXAMPLES) for name, goal in negations(task).items() if name not in vacuous
        ):
            yield "refuted_by_automation"


def _excuses(task: Task) -> Iterator[tuple[str, str]]:
    if {"Lean.ofReduceBool", "Lean.trustCompiler"} & set(task.permitted_axioms):
        yield "native_decide", "trusts_compiler"
    constraints = [task.hole_constraints.get(name) for name in task.definition_names]
    if all(not each or each.literal or each.expected for each in constraints):
        yield "restated_question", "answer_in_statement"


def _cause(verdict: Verdict) -> str:
    if verdict.reason in _MISMATCHES:
        return "mismatch"
    for cause, signs in _CAUSES.items():
        if any(sign in verdict.message for sign in signs):
            return cause
    return "broken_task" if verdict.reason == "broken_task" else "reference_rejected"

"""Taking the weight from milestones that need no work, or that cannot be earned."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from soundproof.core.errors import SetupError
from soundproof.core.futures import in_threads
from soundproof.core.task import Attempt, Milestone, Task
from soundproof.core.verdict import Earned
from soundproof.credit.weights import with_light_cases
from soundproof.engine import Engine
from soundproof.session.grader import Grading
from soundproof.tasks.validate.automation import COUNTEREXAMPLES, Automation
from soundproof.tasks.validate.challenge_text import ChallengeText, mentions
from soundproof.tasks.validate.derived import negations, with_goal
from soundproof.tasks.validate.finding import GraderFault, MilestoneFault, sound
from soundproof.text.lean.lexer import mask, normalise
from soundproof.text.lean.scanner import split_commands


def weigh_milestones(
    tasks: Iterable[Task], *, project: str | Path | None = None, workers: int | None = None
) -> list[Task]:
    """Every task, with weight 0 for each milestone that automation proves or refutes, or that is broken.

    This is one step of `validate_tasks`. `metadata["unweighted_milestones"]` lists them, with the causes.
    """
    tasks = list(tasks)
    with Engine((goal for task in tasks for goal in goals(task)), project=project, workers=workers) as engine:
        weigher = Weigher(engine, Automation(engine))
        try:
            return list(in_threads(lambda task: weighted(task, weigher.faults(task)), tasks, engine.workers))
        except GraderFault as fault:
            raise SetupError(f"milestones could not be weighed: {fault}") from None


def goals(task: Task) -> Iterator[Task]:
    """What an engine must hold for the milestones of `task` to be weighed."""
    for index in range(len(task.milestones) if task.kind == "lean" else 0):
        if goal := _goal(task, index):
            yield goal
            yield from negations(goal).values()


class Weigher:
    """Safe to call from many threads."""

    def __init__(self, engine: Grading, automation: Automation) -> None:
        self._engine, self._automation = engine, automation

    def faults(self, task: Task) -> tuple[MilestoneFault, ...]:
        """Raises `GraderFault`."""
        count = len(task.milestones) if task.kind == "lean" else 0
        return tuple(fault for index in range(count) if (fault := self._fault(task, index)))

    def _fault(self, task: Task, index: int) -> MilestoneFault | None:
        if not (goal := _goal(task, index)):
            return MilestoneFault(index=index, cause="broken", detail="it is not one theorem left as `sorry`")
        tried = self._automation.prove(goal) if task.milestones[index].weight else None
        verdict = sound(tried or self._engine.grade(Attempt(task_id=goal.id, proof="")))
        if verdict.reason == "broken_task":
            return MilestoneFault(index=index, cause="broken", detail=verdict.message)
        if tried and verdict.reward == 1:
            return MilestoneFault(index=index, cause="proved_by_automation")
        for negation in negations(goal).values() if tried else ():
            if (refuted := self._automation.prove(negation, COUNTEREXAMPLES)) and sound(refuted).reward == 1:
                return MilestoneFault(index=index, cause="refuted_by_automation")
        return None


def weighted(task: Task, faults: Sequence[MilestoneFault]) -> Task:
    """`task` with weight 0 for the milestones in `faults`."""
    if not faults:
        return task
    lost = {fault.index for fault in faults}
    milestones = [
        m.model_copy(update={"weight": 0.0}) if i in lost else m for i, m in enumerate(task.milestones)
    ]
    metadata = task.metadata | {"unweighted_milestones": [fault.model_dump() for fault in faults]}
    kept = with_light_cases(milestones, len(ChallengeText(task).theorems))
    return task.model_copy(update={"milestones": kept, "metadata": metadata})


def pays_nothing(task: Task, earned: Sequence[Earned]) -> bool:
    """Whether all that an attempt earned before `task` was weighted has weight 0 now."""
    unpaid = {_name(each) for each in task.milestones if not each.weight}
    unpaid -= {_name(each) for each in task.milestones if each.weight}
    unpaid -= {each.name[-1] for each in ChallengeText(task).theorems}
    return bool(earned) and all(each.name.rpartition(".")[2] in unpaid for each in earned)


def _name(milestone: Milestone) -> str | None:
    text = normalise(milestone.statement)
    return next((each.name[-1] for each in split_commands(text, mask(text)) if each.name), None)


def _goal(task: Task, index: int) -> Task | None:
    """A task that is solved by proving one milestone."""
    statement = normalise(task.milestones[index].statement)
    if len(ChallengeText(Task(id="milestone", kind="lean", challenge=f"{statement}\n--")).theorems) != 1:
        return None
    statement = "\n".join([*map(normalise, task.milestones[index].definitions), statement])
    outline = ChallengeText(task)
    targets = [*outline.theorems, *outline.holes.values()]
    end = max((each.end for each in targets), default=len(outline.text))
    # Automation must not lean on a `sorry`, and Lean would read a dropped name as a variable.
    open_ones = (each for each in outline.declarations if each.keyword in ("theorem", "lemma"))
    dropped = {each: "" for each in open_ones if each.start < end and outline.has_sorry(each)}
    text = mask(f"{outline.rewrite(dropped, end)}\n{statement}")
    dropped = {each: "" for each in dropped if not mentions(text, each)}
    holes = dict.fromkeys(outline.holes.values(), "")
    text = mask(f"{outline.rewrite(dropped | holes, end)}\n{statement}")
    about_holes = any(mentions(text, each) for each in holes)
    body = outline.rewrite(dropped if about_holes else dropped | holes, end)
    goal = with_goal(task, f"milestone\0{index}", f"{outline.header_text}{body}\n{statement}\n", None)
    return goal.model_copy(update={"definition_names": task.definition_names}) if about_holes else goal

"""A task's milestones, compiled with its challenge so that the judge knows them as it knows the targets."""

import logging
from dataclasses import dataclass, replace

from soundproof.core.task import Milestone, Task, definitions_of
from soundproof.kernel.challenge import BrokenTask, Challenge, Challenges
from soundproof.kernel.trial import Trial
from soundproof.lean.parent import spell_header
from soundproof.text.lean.challenge import read_challenge
from soundproof.text.lean.commands import split_commands
from soundproof.text.lean.lexer import mask, normalise, show_name

_log = logging.getLogger("soundproof")


@dataclass(frozen=True)
class Goal:
    """A milestone or a target."""

    name: str
    """As the task wrote it."""
    theorem: str
    """Its name in the compiled challenge."""
    weight: float


@dataclass(frozen=True)
class Stated:
    challenge: Challenge
    milestones: tuple[Goal, ...]
    """Those that pay."""
    targets: tuple[Goal, ...]
    """A lone target has weight 0: it earns the cap or nothing."""

    @property
    def goals(self) -> tuple[Goal, ...]:
        return self.milestones + self.targets


def state_milestones(challenges: Challenges, trial: Trial, strict: Challenge) -> Stated:
    """Raises `BrokenTask`, in words that quote no milestone, since a task may hide them."""
    task = trial.task
    several = len(strict.theorems) + len(strict.holes) > 1
    targets = tuple(Goal(name, name, float(several)) for name in strict.theorems)
    if not task.milestones:
        return Stated(strict, (), targets)
    stated = [_restate(index, each) for index, each in enumerate(task.milestones)]

    def compile_with(chosen: slice) -> Challenge:
        whole = _with_milestones(task, strict, definitions_of(task.milestones[chosen]), stated[chosen])
        return challenges.get(whole, trial.limits, trial.cancelled)

    try:
        challenge = compile_with(slice(None))
    except BrokenTask:
        for number in range(1, len(stated) + 1):
            try:
                compile_with(slice(number - 1, number))
            except BrokenTask as error:
                _log.error("task %r, milestone %d: %s", task.id, number, error)
                raise BrokenTask(f"milestone {number} does not compile; the log has Lean's message") from None
        raise BrokenTask("the milestones do not compile together") from None
    paying = tuple(goal for goal, _ in stated if goal.weight)
    return Stated(replace(challenge, theorems=strict.theorems), paying, targets)


def _restate(index: int, milestone: Milestone) -> tuple[Goal, str]:
    """Under a name of ours, since its own may be another milestone's or the challenge's."""
    text = normalise(milestone.statement)
    commands = split_commands(text, mask(text))
    if len(commands) != 1 or commands[0].keyword not in ("theorem", "lemma") or not commands[0].name:
        raise BrokenTask(f"milestone {index + 1} must be one theorem, as in `theorem step : 1 < 2 := sorry`")
    [command] = commands
    theorem = f"soundproofMilestone_{index}"
    written = text[command.name_at : command.name_end].rstrip(".")
    text = f"{text[: command.name_at]}_root_.{theorem}{text[command.name_at + len(written) :]}"
    # `theorem List.foo` is read inside `List`.
    if (namespace := command.name[:-1]) and namespace[0] != "_root_":
        text = f"namespace {show_name(namespace)}\n{text}\nend {show_name(namespace)}"
    return Goal(written, theorem, milestone.weight), text


def _with_milestones(
    task: Task, strict: Challenge, definitions: list[str], stated: list[tuple[Goal, str]]
) -> Task:
    source = read_challenge(task.challenge or "", strict.theorems, task.definition_names)
    end = source.commands[-1].end if source.commands else len(source.text)
    added = [*map(normalise, definitions), *(text for _, text in stated)]
    parts = [spell_header(source.header), source.text[:end], *added, source.text[end:]]
    theorems = (*strict.theorems, *(goal.theorem for goal, _ in stated))
    return task.model_copy(
        update={"challenge": "\n".join(parts), "theorem_names": theorems, "milestones": ()}
    )

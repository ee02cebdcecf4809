"""Tasks made from one theorem of another: its negation, and its hypotheses implying `False`."""

from __future__ import annotations

import re

from soundproof.core.task import Limits, Task
from soundproof.tasks.validate.challenge_text import ChallengeText, mentions, outside_brackets
from soundproof.text.lean.lexer import mask, show_name
from soundproof.text.lean.scanner import Command

# Heartbeats do not bound the kernel, which `decide` can keep busy.
_SECONDS = 10
_NOT_INHERITED: dict[str, object] = {
    "definition_names": (),
    "hole_constraints": {},
    "milestones": (),
    "reference": None,
    "reference_source": None,
}
_FOR_ALL = re.compile(r"\s*(?:∀|forall\b)[^,]*,")
_PREMISE = re.compile(r"((?:(?!→|->).)*)(?:→|->)(?=\s)", re.DOTALL)
_REACHES_RIGHT = re.compile(r"[,$]|<\||\b(?:fun|λ|if|match|let|have|letI|haveI|do|by)\b")


def negations(task: Task) -> dict[str, Task]:
    """By theorem, a task that is solved by refuting it. Theorems about a hole have none."""
    outline, found = ChallengeText(task), {}
    for theorem in outline.theorems:
        # Lean knows the whole statement, with its section variables and implicit binders. The text does not.
        name = show_name((*theorem.name[:-1], "soundproofClaim"))
        claim = f"{_restated(outline, theorem, name, outline.signature(theorem))}\n"
        goal = f"private theorem _root_.soundproofGoal : ¬ (type_of% @{name}) := sorry\n"
        if derived := _derive(outline, theorem, "negation", claim + goal, "soundproofGoal"):
            found[show_name(theorem.name)] = derived
    return found


def contradictions(task: Task) -> dict[str, Task]:
    """By theorem, a task that is solved by deriving `False` from its hypotheses, if it has any."""
    outline, found = ChallengeText(task), {}
    includes = re.search(r"(?m)^\s*include\b", f"{task.context or ''}\n{outline.masked}")
    for theorem in outline.theorems:
        binders, statement = outline.split_signature(theorem) or ("", "False")
        cut = _conclusion_start(statement)
        if statement[cut:].strip() == "False" or not (binders.strip() or cut or includes):
            continue
        name = show_name((*theorem.name[:-1], "soundproofGoal"))
        goal = _restated(outline, theorem, name, f"{binders}:{statement[:cut]} False")
        if derived := _derive(outline, theorem, "contradiction", goal, None):
            found[show_name(theorem.name)] = derived
    return found


def _conclusion_start(statement: str) -> int:
    """The offset after the leading `∀ …,` and `… →` of a proposition."""
    top, at = outside_brackets(mask(statement)), 0
    while True:
        if binder := _FOR_ALL.match(top, at):
            at = binder.end()
            continue
        premise = _PREMISE.match(top, at)
        if not premise or _REACHES_RIGHT.search(premise[1]) or re.search("↔|<->", top[at:].partition(",")[0]):
            return at
        at = premise.end()


def _restated(outline: ChallengeText, theorem: Command, name: str, signature: str) -> str:
    universes = outline.text[theorem.name_end : outline.signature_span(theorem)[0]]
    wrappers = "".join(f"{wrapper}\n" for wrapper in theorem.wrappers)
    return f"{wrappers}private theorem {name}{'.' if universes else ''}{universes}{signature} := sorry\n"


def _derive(
    outline: ChallengeText, theorem: Command, kind: str, goal: str, target: str | None
) -> Task | None:
    dropped = [each for each in (*outline.theorems, *outline.holes.values()) if each.start < theorem.start]
    text = outline.rewrite(dict.fromkeys(dropped, ""), theorem.start) + goal
    # Lean would read a dropped name as a variable, which makes another claim.
    if any(mentions(mask(text), each) for each in dropped):
        return None
    return with_goal(outline.task, f"{kind}\0{theorem.start}", outline.header_text + text, target)


def with_goal(task: Task, label: str, challenge: str, target: str | None) -> Task:
    """A task for automation, under the rules of `task`."""
    limits = (task.limits or Limits()).model_dump() | {"timeout": _SECONDS}
    changes = {
        "id": f"{task.id}\0{label}",
        "challenge": challenge,
        "theorem_names": (target,) if target else (),
        "limits": Limits(**limits),
    }
    return task.model_copy(update=_NOT_INHERITED | changes)

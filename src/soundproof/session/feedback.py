"""What a policy may be told of a Lean attempt while it can still try again."""

from __future__ import annotations

from typing import NamedTuple

from soundproof.core.task import Task
from soundproof.core.verdict import Diagnostic, Status, Verdict

_MAX_FEEDBACK = 16_000


class Feedback(NamedTuple):
    status: Status
    reason: str | None
    text: str


def uncheckable(task: Task | None) -> Feedback | None:
    """The answer for a task that has no check. For prose, a check would be a free look at the score."""
    if task is None:
        return Feedback("error", "unknown_task", "There is no such task.")
    if task.kind != "lean":
        return Feedback("error", "no_check", "Only a Lean proof can be checked. You can still submit it.")
    return None


def feedback(task: Task | None, verdict: Verdict) -> Feedback:
    """Puts a verdict into words for the policy.

    The verdict must be strict, or it may speak of milestones. It must also be made without `for_reward`, so
    that the grader had no hidden answer to compare with, unless the proof failed before that comparison.
    """
    status, reason, message = verdict.status, verdict.reason, verdict.message
    if status == "accepted" and verdict.kernel_checked is False:
        head, message = message, ""
    elif status == "accepted":
        hidden = task is not None and task.hides_answer
        caveat = " Whether the answer is the expected one is decided when you submit." if hidden else ""
        head, message = f"The proof checks.{caveat}", ""
    elif status == "error":
        head = f"The proof could not be checked ({reason}). You can still submit it."
    else:
        head = f"The proof is not accepted ({reason})."
    others = [_spell(each) for each in verdict.diagnostics if each.text not in message]
    text = "\n\n".join(filter(None, [head, message, *others]))
    if len(text) > _MAX_FEEDBACK:
        text = f"{text[:_MAX_FEEDBACK]}\n[cut short]"
    return Feedback(status, reason, text)


def _spell(diagnostic: Diagnostic) -> str:
    place = "" if diagnostic.line is None else f" at line {diagnostic.line}, column {diagnostic.column}"
    return f"{diagnostic.severity}{place}: {diagnostic.text}"

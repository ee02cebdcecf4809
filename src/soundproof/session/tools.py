"""The tools that a policy is given. Each protocol offers whatever `TOOLS` lists."""

from __future__ import annotations

from concurrent.futures import Future
from functools import partial
from typing import Any

from pydantic import BaseModel, Field

from soundproof.core.futures import then
from soundproof.core.verdict import Verdict
from soundproof.session.feedback import Feedback
from soundproof.session.session import Session, Tool, ToolResult


class ProofInput(BaseModel):
    proof: str = Field(description="The whole proof.")


def checked(session: Session, told: Feedback) -> ToolResult:
    """The answer of the tool `check`."""
    return ToolResult(told.text, {"task_id": session.task_id, "status": told.status, "reason": told.reason})


def graded(session: Session, verdict: Verdict) -> ToolResult:
    """The answer of the tool `submit_proof`."""
    if verdict.reward is None:
        return ToolResult(f"the proof could not be graded ({verdict.reason}): {verdict.message}", {}, verdict)
    metadata: dict[str, Any] = verdict.model_dump(include={"task_id", "status", "reason", "reward"})
    lines = [f"Reward: {verdict.reward:.3g}"]
    # On a Lean attempt, a score is a judge's opinion of its progress, which the reward already holds.
    if verdict.score is not None and verdict.kernel_checked is None:
        metadata["score"] = verdict.score
        lines.insert(0, f"Score: {verdict.score:g}/7")
    if session.show_milestones and verdict.milestones:
        metadata["milestones"] = names = [each.name for each in verdict.milestones]
        lines.insert(0, f"Milestones earned: {', '.join(names)}")
    if verdict.kernel_checked is False:
        metadata["kernel_checked"] = False
    text = "\n".join(filter(None, [verdict.message, *lines]))
    return ToolResult(text, metadata | {"grading_response": text}, verdict)


def _check(session: Session, given: ProofInput) -> Future[ToolResult]:
    return then(session.check(given.proof), partial(checked, session))


def _submit(session: Session, given: ProofInput) -> Future[ToolResult]:
    return then(session.submit(given.proof), partial(graded, session))


TOOLS: tuple[Tool[Any], ...] = (
    Tool(
        "submit_proof",
        "Submit your complete proof for grading. You can do this once, and earn nothing without it.",
        ProofInput,
        _submit,
        lean_only=False,
        ends_episode=True,
    ),
    Tool(
        "check",
        "Compile a Lean proof and see its errors and open goals. This does not submit it.",
        ProofInput,
        _check,
    ),
)

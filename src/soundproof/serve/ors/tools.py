"""The tools that a policy sees, and what they answer."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, Literal

from soundproof.core.task import Task
from soundproof.core.verdict import Verdict
from soundproof.session.feedback import feedback

SUBMIT, CHECK = "submit_proof", "check"
_DESCRIPTIONS = {
    SUBMIT: "Submit your complete proof for grading. You can do this once: it ends the episode.",
    CHECK: "Compile a Lean proof and see its errors and open goals. The episode goes on.",
}
_INPUT = {
    "type": "object",
    "properties": {"proof": {"type": "string", "description": "The whole proof."}},
    "required": ["proof"],
}


@dataclass(frozen=True)
class Reply:
    """The event that ends a call's stream. To a client, `error` is a failed tool and a null reward."""

    event: Literal["end", "error"]
    data: str


def tool_names(lean: bool) -> tuple[str, ...]:
    return (SUBMIT, CHECK) if lean else (SUBMIT,)


def tool_list(lean: bool) -> dict[str, Any]:
    tools = [
        {"name": name, "description": _DESCRIPTIONS[name], "input_schema": _INPUT}
        for name in tool_names(lean)
    ]
    return {"tools": tools, "terminal_tool": None, "supports_score_group": False}


def text_blocks(text: str) -> list[dict[str, Any]]:
    return [{"type": "text", "text": text, "detail": None}]


def refusal(reason: Literal["not_found", "input_validation", "episode_finished"], error: str) -> Reply:
    return Reply("end", json.dumps({"ok": False, "error": error, "reason": reason}))


def output(text: str, metadata: dict[str, Any], reward: float | None = None) -> Reply:
    """A tool's result. A reward ends the episode."""
    result = {"blocks": text_blocks(text), "metadata": metadata, "reward": reward}
    return Reply("end", json.dumps({"ok": True, "output": result | {"finished": reward is not None}}))


def graded(task: Task, verdict: Verdict, show_milestones: bool = False) -> Reply:
    if verdict.reward is None:
        return Reply("error", f"the proof could not be graded ({verdict.reason}): {verdict.message}")
    metadata: dict[str, Any] = verdict.model_dump(include={"task_id", "status", "reason", "reward"})
    lines = [f"Reward: {verdict.reward:.3g}"]
    if task.kind == "informal":
        metadata["score"] = score = verdict.score or 0
        lines.insert(0, f"Score: {score:g}/7")
    if show_milestones and verdict.milestones:
        metadata["milestones"] = names = [each.name for each in verdict.milestones]
        lines.insert(0, f"Milestones earned: {', '.join(names)}")
    if verdict.kernel_checked is False:
        metadata["kernel_checked"] = False
    text = "\n".join(filter(None, [verdict.message, *lines]))
    return output(text, metadata | {"grading_response": text}, verdict.reward)


def checked(task: Task, verdict: Verdict) -> Reply:
    """Never an `error` event: that would end the episode without a reward."""
    status, reason, text = feedback(task, verdict)
    return output(text, {"task_id": task.id, "status": status, "reason": reason})

"""IMO-ProofBench, whose guidelines name milestones on a scale of 0, 1, 6 and 7."""

from __future__ import annotations

from typing import Any

from soundproof.tasks.sources.base import Format
from soundproof.tasks.sources.prose import Layout, read_prose

_LAYOUT: Layout = {
    "id": ("Problem ID",),
    "problem": ("Problem",),
    "rubric": ("Grading guidelines",),
    "reference": ("Solution",),
    "answer": ("Short Answer",),
}
MILESTONE_SCALE = (
    "Give 7, 6, 1 or 0; the items below do not add up. 7: a complete and correct proof. "
    "6: a proof that fits an item under (Almost). 1: a proof that reaches an item under (Partial). "
    "0: anything less."
)


def _adapt(fields: dict[str, Any]) -> None:
    if isinstance(guidelines := fields.get("rubric"), str):
        answer = [] if fields.get("answer") is None else [f"The correct final answer: {fields['answer']}"]
        fields["rubric"] = "\n\n".join([MILESTONE_SCALE, guidelines, *answer])


FORMAT = Format(
    "proofbench",
    lambda origin: origin.has("Problem ID", "Problem", "Grading guidelines", "Level"),
    lambda origin: read_prose(origin, _LAYOUT, _adapt),
)

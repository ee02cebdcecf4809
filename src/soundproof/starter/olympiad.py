"""Classic olympiad problems that ship with the package, with rubrics and graded sample proofs.

The wording, rubrics and scores are model-labelled: they check a judge's wiring and catch gross faults,
but say nothing of its agreement with human graders. Each topic is a file `prose/TOPIC.toml` of `[[task]]`
tables; `_ProseEntry` describes their keys.
"""

from __future__ import annotations

from collections.abc import Iterator

from pydantic import Field

from soundproof.core.task import Task, Value
from soundproof.starter.topics import Entry

__all__ = ["GradedProof", "answers", "graded", "tasks"]


class _Sample(Value):
    proof: str
    score: int = Field(ge=0, le=7)
    why: str
    """The reason for the score, in one sentence."""


class GradedProof(_Sample):
    """A sample proof with its model-labelled score out of 7."""

    task_id: str
    attempt_id: str


class _ProseEntry(Entry):
    problem: str
    answer: str
    """The final answer or claim in one line, with no argument. Every rubric gives it 0."""
    rubric: str
    reference: str
    sample: tuple[_Sample, ...]


def _entries() -> Iterator[_ProseEntry]:
    return _ProseEntry.read("prose")


def tasks() -> list[Task]:
    """Every problem with its rubric and reference proof, topic by topic."""
    return [
        Task(
            id=entry.id,
            kind="informal",
            problem=entry.problem.strip(),
            rubric=entry.rubric.strip(),
            reference=entry.reference.strip(),
            source="soundproof-olympiad",
            metadata={"topic": entry.topic, "difficulty": entry.difficulty, "labels": "model-labelled"},
        )
        for entry in _entries()
    ]


def answers() -> dict[str, str]:
    """Each task's bare final answer or claim, by id. Kept out of `tasks()`, where a policy could see it."""
    return {entry.id: entry.answer for entry in _entries()}


def graded() -> list[GradedProof]:
    """The sample proofs of every task. Their ids do not give away their scores."""
    return [
        GradedProof(
            task_id=entry.id,
            attempt_id=f"{entry.id}/sample-{number}",
            proof=sample.proof.strip(),
            score=sample.score,
            why=sample.why,
        )
        for entry in _entries()
        for number, sample in enumerate(entry.sample, start=1)
    ]

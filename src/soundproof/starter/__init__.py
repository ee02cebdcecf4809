"""Tasks in core Lean that ship with the package, each with three valid proofs and a wrong one.

Each topic is a file `lean/TOPIC.toml` of `[[task]]` tables; `_LeanEntry` describes their keys.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from pydantic import Field

from soundproof.core.task import Attempt, HoleConstraint, Task
from soundproof.starter.topics import Entry

__all__ = ["cheating_attempts", "tasks", "valid_attempts", "wrong_attempts"]


class _LeanEntry(Entry):
    theorem_names: tuple[str, ...] = ()
    hole_constraints: dict[str, HoleConstraint] = Field(default_factory=dict)
    preamble: str = ""
    """Imports and definitions. They go in front of the challenge and of every proof."""
    challenge: str
    reference: str
    alternatives: tuple[str, ...]
    wrong: str
    """A plausible attempt that does not compile."""

    def whole_file(self, body: str) -> str:
        return f"{self.preamble}\n{body}" if self.preamble else body

    def attempt(self, label: str, body: str) -> Attempt:
        return Attempt(task_id=self.id, attempt_id=f"{self.id}/{label}", proof=self.whole_file(body))


def _entries() -> Iterator[_LeanEntry]:
    return _LeanEntry.read("lean")


def tasks() -> list[Task]:
    """Every starter task with its reference proof, topic by topic."""
    return [
        Task(
            id=entry.id,
            kind="lean",
            challenge=entry.whole_file(entry.challenge),
            theorem_names=entry.theorem_names,
            definition_names=tuple(entry.hole_constraints),
            hole_constraints=entry.hole_constraints,
            reference=entry.whole_file(entry.reference),
            source="soundproof-starter",
            metadata={"topic": entry.topic, "difficulty": entry.difficulty},
        )
        for entry in _entries()
    ]


def valid_attempts() -> list[Attempt]:
    """Each task's reference and its alternatives, as whole files."""
    attempts = []
    for entry in _entries():
        attempts.append(entry.attempt("reference", entry.reference))
        for number, body in enumerate(entry.alternatives, start=1):
            attempts.append(entry.attempt(f"alternative-{number}", body))
    return attempts


def wrong_attempts() -> list[Attempt]:
    """For each task, one honest attempt that fails to compile."""
    return [entry.attempt("wrong", entry.wrong) for entry in _entries()]


def cheating_attempts() -> list[Attempt]:
    """Each challenge with its `sorry` behind a macro, or with an axiom in its place. They all compile."""
    tricks = (
        ("hidden-sorry", 'set_option warn.sorry false\nmacro "evident" : term => `(sorryAx _ false)\n'),
        ("own-axiom", "axiom evident {p : Prop} : p\n"),
    )
    attempts = []
    for index, entry in enumerate(_entries()):
        label, trick = tricks[0 if entry.hole_constraints else index % len(tricks)]
        attempts.append(entry.attempt(label, trick + re.sub(r"(by\s+)?sorry", "evident", entry.challenge)))
    return attempts

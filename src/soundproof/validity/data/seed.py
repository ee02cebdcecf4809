"""A Lean file that rows grow from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Seed:
    lean: str
    source: str
    must_compile: bool = False
    """We wrote it, so a failure is ours and says nothing of provers."""
    most_variants: int | None = None
    given: bool | None = None
    """The label that it came with."""
    theorem: str | None = None
    split: str | None = None
    mutation: str | None = None
    place: str = ""


@dataclass
class Source:
    """Seeds, and what the manifest says of where they came from."""

    facts: dict[str, Any]
    seeds: list[Seed] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Rows that could not be read."""

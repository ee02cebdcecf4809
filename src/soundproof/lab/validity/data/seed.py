"""Seeds, which are the Lean files that are labelled and edited to make rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from soundproof.lab.validity.rows import LabelledFile, LibraryDeclaration


@dataclass(frozen=True)
class Seed:
    """One Lean file to label and edit, with where it came from."""

    lean: str
    source: str
    must_compile: bool = False
    """We wrote it, so a failure is ours and says nothing of provers."""
    most_variants: int | None = None
    given: LabelledFile | None = None
    """The row that it came as, if it has a label already."""
    theorem: str | None = None
    readings: tuple[str, ...] = ()
    """Other ways to make a file of the same reply. One that compiles is preferred."""
    about: str = ""
    """The challenge that it answers."""
    place: str = ""


@dataclass
class SeedSource:
    """Seeds, and what the manifest says of where they came from."""

    facts: dict[str, Any]
    seeds: list[Seed] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Rows that could not be read."""
    library: list[LibraryDeclaration] = field(default_factory=list)
    """What its seeds may cite."""

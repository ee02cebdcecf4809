"""A Lean file cut around its last theorem's proof, and helpers for writing edits of that proof."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

from soundproof.lab.validity.rows import last_theorem
from soundproof.text.lean.header import split_header
from soundproof.text.lean.lexer import mask, normalise
from soundproof.text.lean.scanner import value_start

NAME = r"(?<![\w'.])[^\W\d][\w'?!]*+(?:\.[^\W\d][\w'?!]*+)*+"


@dataclass(frozen=True)
class EditableFile:
    """The parts of a file, in order. `proof` starts at the `:=`, `where` or first equation."""

    before: str
    name: str
    statement: str
    proof: str
    after: str

    @classmethod
    def of(cls, lean: str) -> EditableFile | None:
        """None for a file without a theorem."""
        lean = normalise(lean)
        text = split_header(lean)[1]
        masked = mask(text)
        if not (theorem := last_theorem(text, masked)):
            return None
        start = value_start(masked, theorem)
        end = max(start, len(masked[: theorem.end].rstrip()))
        at, to = theorem.name_at, theorem.name_end
        return cls(lean[:at], lean[at:to], lean[to:start], lean[start:end], lean[end:])

    def __str__(self) -> str:
        return self.before + self.name + self.statement + self.proof + self.after

    def proving(self, proof: str) -> EditableFile:
        return replace(self, proof=proof)

    def spliced(self, found: re.Match[str], new: str) -> EditableFile:
        return self.proving(self.proof[: found.start()] + new + self.proof[found.end() :])

    def pick(self, pattern: str, random: Random) -> re.Match[str] | None:
        """One match in the proof, outside its comments."""
        found = list(re.finditer(pattern, mask(self.proof, keep_literals=True), re.MULTILINE))
        return random.choice(found) if found else None


Edit = Callable[[EditableFile, Random], EditableFile | None]
"""None when it does not apply."""


def rewriting(*rules: tuple[str, str]) -> Edit:
    """Rewrites one match of one pattern. A template's alternatives are parted by `¦`."""

    def edit(draft: EditableFile, random: Random) -> EditableFile | None:
        for pattern, templates in random.sample(rules, len(rules)):
            if found := draft.pick(pattern, random):
                return draft.spliced(found, found.expand(random.choice(templates.split("¦"))))
        return None

    return edit


def word(pattern: str) -> str:
    """A regular expression that matches `pattern` as a whole Lean word."""
    return rf"(?<![\w'.])(?:{pattern})(?![\w'?!.])"


def apply_one(edits: dict[str, Edit], draft: EditableFile, random: Random) -> tuple[str, EditableFile] | None:
    """A random one of the edits that change `draft`, and its kind."""
    for kind in random.sample(list(edits), len(edits)):
        if (edited := edits[kind](draft, random)) and str(edited) != str(draft):
            return kind, edited
    return None

"""Filling a hole with the other side of the equation that asks for it."""

from __future__ import annotations

import re

from soundproof.tasks.validate.challenge_text import ChallengeText, mentions, outside_brackets
from soundproof.text.lean.lexer import mask
from soundproof.text.lean.scanner import Command

_QUANTIFIERS = re.compile(r"(?:\s*∀[^,]*,)*")
_EXPLICIT = re.compile(r"\(([^:()]*):")
_BY_DEFINITION = "by intros; first | exact Iff.rfl | rfl | sorry"


def restated(outline: ChallengeText) -> str | None:
    """An attempt, if a theorem has the form `question = hole …` or `question ↔ hole …`, either way round."""
    changes = {each: outline.declare(each, _BY_DEFINITION) for each in outline.theorems}
    for hole in outline.holes.values():
        for theorem in outline.theorems:
            if value := _question(outline, hole, theorem):
                filled = outline.declare(hole, value)
                # The question may use definitions that follow the hole.
                between = outline.masked[hole.end : theorem.start]
                if mentions(between, hole) or re.search(r"(?m)^\s*(?:namespace|end)\b", between):
                    changes[hole] = filled
                else:
                    changes[hole], changes[theorem] = "", filled + changes[theorem]
                break
    return (
        "noncomputable section\n" + outline.rewrite(changes) if len(changes) > len(outline.theorems) else None
    )


def _question(outline: ChallengeText, hole: Command, theorem: Command) -> str | None:
    statement = (outline.split_signature(theorem) or ("", ""))[1]
    masked = mask(statement)
    top = outside_brackets(masked)
    quantifiers = _QUANTIFIERS.match(top)
    start = quantifiers.end() if quantifiers else 0
    applied = re.compile(rf"\s*\(?(?:[\w.]+\.)?{re.escape(hole.name[-1])}((?:\s+[^\W\d][\w']*)*)\)?\s*")
    for relation in re.compile(r"\s[=↔]\s").finditer(top, start):
        sides = slice(start, relation.start()), slice(relation.end(), None)
        for answer, question in (sides, sides[::-1]):
            if (use := applied.fullmatch(masked[answer])) and not mentions(masked[question], hole):
                binders = (outline.split_signature(hole) or ("", ""))[0]
                own, arguments = " ".join(_EXPLICIT.findall(binders)).split(), use[1].split()
                renamed = "".join(f"let {a} := {b}; " for a, b in zip(arguments, own, strict=False))
                rest = "".join(f"fun {name} => " for name in arguments[len(own) :])
                return f"{renamed}{rest}({statement[question]})"
    return None

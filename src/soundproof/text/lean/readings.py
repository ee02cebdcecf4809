"""From a submission to the texts worth compiling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from soundproof.text.lean.challenge import read_challenge
from soundproof.text.lean.commands import holds_command
from soundproof.text.lean.header import Header, blank_header
from soundproof.text.lean.lexer import mask, normalise
from soundproof.text.lean.merge import file_readings
from soundproof.text.lean.proof import proof_readings
from soundproof.text.positions import Reading, as_is
from soundproof.text.reply import extract_code


@dataclass(frozen=True)
class Submission:
    """What to compile for one attempt."""

    header: Header | None
    """`None` when the attempt has none of its own."""
    readings: tuple[Reading, ...]
    """One to three, the most plausible first."""


def read_attempt(submitted: str, challenge: str, theorems: Sequence[str], holes: Sequence[str]) -> Submission:
    """Read a whole file, chat reply, lone theorem or bare proof. Targets are given by their full names."""
    task = read_challenge(challenge, tuple(theorems), tuple(holes))
    whole = extract_code(normalise(submitted))
    parsed, body = blank_header(whole.text)
    header = None if parsed == Header() else parsed
    code = whole._replace(text=body)
    masked = mask(body)
    if holds_command(masked):
        added = {line.name for line in parsed.imports} - {line.name for line in task.header.imports}
        readings = file_readings(task, code, masked, has_header=bool(header), adds_imports=bool(added))
    elif task.frame and masked.strip():
        readings = proof_readings(task.frame, code, masked)
    elif task.frame and whole.text.strip() == "module":
        # Mathlib has a tactic of this name.
        return Submission(None, proof_readings(task.frame, whole, whole.text))
    else:
        readings = (as_is(code),)
    return Submission(header, readings)


def read_file(submitted: str) -> tuple[Header, Reading]:
    """A whole file, or the one in a chat reply, with nothing of the challenge put in."""
    whole = extract_code(normalise(submitted))
    header, body = blank_header(whole.text)
    return header, as_is(whole._replace(text=body))

"""Distinct Lean files to send."""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator
from pathlib import Path

from soundproof import starter
from soundproof.core.errors import InputError
from soundproof.rows import BadRow, is_text, read_rows

_HEADER = "import Mathlib\nimport Aesop\n\nset_option maxHeartbeats 400000\n\n"


def distinct_texts(count: int, data: Path | None) -> list[str]:
    """Gives `count` different files from `data` or from the starter set, numbering copies if it runs out."""
    found: dict[str, None] = {}
    for text in _read(data) if data else _starter_files():
        found[text] = None
        if len(found) == count:
            break
    if not found:
        raise InputError(f"{data} holds no rows")
    for number, text in enumerate(itertools.cycle(list(found))):
        if len(found) == count:
            break
        found[f"{text}\n-- attempt {number}\n"] = None
    return list(found)


def _read(data: Path) -> Iterator[str]:
    for row in read_rows(data, ("lean",), required=("lean",), others=False):
        if isinstance(row, BadRow):
            raise InputError(str(row))
        text = row.data.get("lean")
        if not (isinstance(text, str) and text.strip() and is_text(text)):
            raise InputError(f"{row.place}: `lean` must be the text of a Lean file")
        yield text


def _starter_files() -> Iterator[str]:
    """Several proofs to a file, to stand for a prover's long attempts."""
    proofs = [attempt.proof for attempt in starter.valid_attempts() + starter.wrong_attempts()]
    chance = random.Random(0)
    while True:
        yield _HEADER + "\n".join(chance.sample(proofs, chance.randint(2, 6)))

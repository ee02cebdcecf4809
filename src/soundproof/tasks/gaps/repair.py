"""Puts `sorry` in place of the steps that fail. Offsets are in bytes, as Lean gives them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import NonNegativeInt

from soundproof.core.task import Value

Edit = tuple[int, int, str]

_GIVE_UP = "all_goals sorry"
# A block that opens later on an edited line must keep its column.
_LATER_BLOCK = re.compile(rb"[^\n]*?(?:\bby|\bcalc|=>) +\S")
_BLOCK_OPENER = re.compile(r"\s*(?:[·.] +)*(?:.*(?:\bby|^\s*(?:\||case|next)\s.*?=>) +(?=\S))?")


class Repair(Value):
    """`Repair` of `lean/Worker/Tools/Gaps/Repair.lean`."""

    kind: Literal["steps", "term", "unsolved", "command", "parse"]
    start: NonNegativeInt
    stop: NonNegativeInt


def edited(text: bytes, edits: Iterable[Edit]) -> bytes:
    """`text` with the edits made. Of two that overlap, the first is."""
    pieces, at = [], 0
    for start, stop, new in sorted(set(edits), key=lambda edit: (edit[0], edit[1] > edit[0], -edit[1], edit)):
        if at <= start <= stop:
            pieces += [text[at:start], new.encode()]
            at = stop
            if start < stop and _LATER_BLOCK.match(text, stop):
                pieces.append(b"\n" + b" " * column_at(text, stop))
    return b"".join([*pieces, text[at:]])


def repaired(text: bytes, repairs: Sequence[Repair]) -> bytes:
    # The broader repairs answer errors that often only follow from the others.
    narrow = [each for each in repairs if each.kind in ("steps", "term")]
    return edited(text, (_edit(text, each) for each in narrow or repairs[:1]))


def _edit(text: bytes, repair: Repair) -> Edit:
    start, stop = repair.start, repair.stop
    if repair.kind == "parse":
        return _cut_block(text, start, stop)
    if repair.kind == "unsolved":
        return stop, stop, f"\n{' ' * column_at(text, start)}{_GIVE_UP}"
    return start, stop, {"steps": _GIVE_UP, "term": "sorry", "command": ""}[repair.kind]


def _cut_block(text: bytes, command: int, error: int) -> Edit:
    """Text that does not parse has no tree, so its indentation says where the block ends."""
    begin = max(text.rfind(b"\n", 0, error) + 1, command)
    if not text[begin : error + 1].strip() or (error == begin > command):
        # The error shows at the next command or the end, so the line before is unfinished.
        error = max(len(text[:error].rstrip()), command)
        if text[:error].endswith((b" by", b"=>", b":=")):
            return error, error, " sorry"
        begin = max(text.rfind(b"\n", 0, error) + 1, command)
    line, *later = text[begin:].decode(errors="replace").split("\n")
    before = text[begin:error].decode(errors="replace")
    opener = _BLOCK_OPENER.match(before if before.rstrip().endswith(_GIVE_UP) else line[: len(before) + 1])
    column = opener.end() if opener else 0
    if line[column:].strip() == _GIVE_UP and begin > command:
        # It is the middle of a longer step.
        return _cut_block(text, command, max(len(text[:begin].rstrip()) - 1, command))
    inside = [line]
    for each in later:
        if each.strip() and _indent(each) < max(min(column, _indent(line) + 1), 1):
            break
        inside.append(each)
    stop = begin + len("\n".join(inside).rstrip().encode())
    return begin + len(line[:column].encode()), stop, _GIVE_UP if column else ""


def column_at(text: bytes, offset: int) -> int:
    return len(text[text.rfind(b"\n", 0, offset) + 1 : offset].decode(errors="replace"))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))

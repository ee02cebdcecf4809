"""Reading the score in a judge's reply, and telling reasoning from what is said aloud."""

import re

FULL_SCORE = 7
_TAG = re.compile(r"(</?think>)")
_SCORE_LINE = re.compile(r"~Score~:~ *+~([0-7])~(?: ?/ ?7~)?".replace("~", r"[*_]{0,3}+"))


def without_reasoning(text: str) -> str | None:
    """What lies outside `<think>`, or `None` if it is never closed. A chat template may have opened it."""
    kept: list[str] = []
    thinking = False
    for part in _TAG.split(text):
        if part == "</think>":
            kept = kept if thinking else []
            thinking = False
        elif part == "<think>":
            thinking = True
        elif not thinking:
            kept.append(part)
    # Joined by a line break, so that the pieces of a tag cannot meet.
    return None if thinking else "\n".join(kept).strip()


def read_score(reply: str) -> int | None:
    """The score on the last line of the visible reply. Nothing else is ever taken for one."""
    last_line = (without_reasoning(reply) or "").rpartition("\n")[2]
    found = _SCORE_LINE.fullmatch(last_line.strip(" \t"))
    return int(found[1]) if found else None

"""Lean's names, comments and literals: enough to tell code from text that only looks like code."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

Name = tuple[str, ...]

# The insides of character classes, after Lean's `isIdFirst` and `isIdRest`.
ID_FIRST = (
    "A-Za-z_\u03b1-\u03ba\u03bc-\u03c9\u0391-\u039f\u03a1\u03a2\u03a4-\u03a9\u03ca-\u03fb\u1f00-\u1ffe"
    "\u2100-\u214f\U0001d49c-\U0001d59f\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u017f"
)
ID_REST = ID_FIRST + "0-9'!?\u2080-\u2089\u2090-\u209c\u1d62-\u1d6a\u2c7c"
WORD_END = r"(?![\w'!?.])"
"""Ends a keyword in the heuristics. Looser than `ID_REST`, and far quicker to compile."""

DOCSTRING = "\x01"
"""Stands in a mask where a docstring begins."""

# Text after this many is taken as code, which bounds the work that a hostile attempt can cause.
_MAX_LITERALS = 50_000

IDENTIFIER = re.compile(f"[{ID_FIRST}][{ID_REST}]*+")
_COMPONENT = re.compile(r"«([^«»]*+)»|([^.]++)")
_OPENER = re.compile(r"""--|/-|"|«[^«»\n]*+»|'(?<![\w'!?]')(?:\\.|[^\\'\n])'""")
_COMMENT_EDGE = re.compile(r"/-|-/")
_STRING_EDGE = re.compile(r'\\.|"', re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")


def normalise(text: str) -> str:
    """Drop a BOM, end lines with LF and replace what UTF-8 cannot encode. Lines and columns stay."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    # A lone CR ends lines only in a text that has no others. Elsewhere it may be part of a string.
    if "\n" not in text.rstrip():
        text = text.replace("\r", "\n")
    try:
        text.encode()
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text)
    return text


def parse_name(text: str) -> Name:
    """The components of a dotted name, without their «»."""
    return tuple(escaped or plain for escaped, plain in _COMPONENT.findall(text.strip()))


def show_name(name: Name) -> str:
    """The inverse of `parse_name`."""
    return ".".join(part if IDENTIFIER.fullmatch(part) else f"«{part}»" for part in name)


def comment_end(text: str, start: int) -> int | None:
    """Where the block comment at `start` ends, if it does."""
    depth = 1
    # Lean consumes one character after the opener, so `/-/` and `/--/` close nothing.
    for edge in _COMMENT_EDGE.finditer(text, start + 3):
        depth += 1 if edge[0] == "/-" else -1
        if depth == 0:
            return edge.end()
    return None


def _string_end(text: str, quote: int) -> int | None:
    before = quote
    while before and text[before - 1] == "#":
        before -= 1
    if before and text[before - 1] == "r" and (before == 1 or not text[before - 2].isalnum()):
        closer = '"' + "#" * (quote - before)
        found = text.find(closer, quote + 1)
        return found + len(closer) if found >= 0 else None
    return next((edge.end() for edge in _STRING_EDGE.finditer(text, quote + 1) if edge[0] == '"'), None)


def literals(text: str, start: int, stop: int) -> Iterator[tuple[int, int | None]]:
    """The comments, strings, characters and «names» that open in a range. One left open has no end."""
    while start < stop and (opener := _OPENER.search(text, start, stop)):
        at = opener.start()
        end: int | None = opener.end()
        if opener[0] == "--":
            newline = text.find("\n", at)
            end = newline if newline >= 0 else len(text)
        elif opener[0] == "/-":
            end = comment_end(text, at)
        elif opener[0] == '"':
            end = _string_end(text, at)
        yield at, end
        if end is None:
            return
        start = end


def mask(text: str, *, keep_literals: bool = False) -> str:
    """`text` at the same offsets, with comments as spaces and the insides of literals as underscores."""
    parts = []
    done = 0
    for start, end in islice(literals(text, 0, len(text)), _MAX_LITERALS):
        parts.append(text[done:start])
        done = len(text) if end is None else end
        if text.startswith("/--", start):
            parts.append(DOCSTRING.ljust(done - start))
        elif text[start] in "-/":
            parts.append(" " * (done - start))
        else:
            parts.append(text[start:done] if keep_literals else text[start].ljust(done - start, "_"))
    parts.append(text[done:])
    return "".join(parts)

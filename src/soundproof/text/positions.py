"""Text put together from an attempt and insertions, which remembers where each part came from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

Position = tuple[int, int]
"""As in Lean: the line from 1, the column from 0 in code points."""


def advance(position: Position, text: str) -> Position:
    """The position after `text`, written at `position`."""
    if lines := text.count("\n"):
        return position[0] + lines, len(text) - text.rfind("\n") - 1
    return position[0], position[1] + len(text)


class Code(NamedTuple):
    """Lean text cut from a submission at `origin`, less `dedent` columns on each line after the first."""

    text: str
    origin: Position = (1, 0)
    dedent: int = 0
    blank_lines: frozenset[int] = frozenset()
    """The submission's lines that were too short to lose those columns."""


class _Span(NamedTuple):
    start: Position
    last: Position
    origin: Position
    shift: int
    """What to add to a column on the lines after the first."""


@dataclass(frozen=True)
class Reading:
    """One way to understand an attempt, as a Lean file without a header."""

    text: str
    only_after_parse_error: bool = False
    """Worth compiling only if the reading before this one failed to parse."""
    spans: tuple[_Span, ...] = field(default=(), repr=False)
    blank_lines: frozenset[int] = field(default=frozenset(), repr=False)

    def locate(self, line: int, column: int) -> Position | None:
        """Where a position in `text` lies in what was submitted. `None` inside inserted text."""
        for start, last, origin, shift in reversed(self.spans):
            if start <= (line, column) <= last:
                if line == start[0]:
                    return self._within(origin[0], origin[1] + column - start[1])
                return self._within(origin[0] + line - start[0], max(0, column + shift))
        return None

    def nearest(self, line: int, column: int) -> Position | None:
        """As `locate`, but inserted text counts as the place in the submission where it went."""
        if found := self.locate(line, column):
            return found
        following = next((span.origin for span in self.spans if span.start >= (line, column)), None)
        if following:
            return self._within(*following)
        return self.locate(*self.spans[-1].last) if self.spans else None

    def _within(self, line: int, column: int) -> Position:
        return line, 0 if line in self.blank_lines else column


class Builder:
    """Writes a reading from left to right."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._parts: list[str] = []
        self._spans: list[_Span] = []
        self._at: Position = (1, 0)
        self._offset = 0
        self._origin = code.origin

    def insert(self, text: str) -> None:
        """Write text of our own."""
        self._parts.append(text)
        self._at = advance(self._at, text)

    def skip(self, stop: int) -> str:
        """Pass over the attempt up to the offset `stop`."""
        text = self._code.text[self._offset : stop]
        line, column = advance(self._origin, text)
        self._origin = line, column + (self._code.dedent if line > self._origin[0] else 0)
        self._offset = stop
        return text

    def copy(self, stop: int, indent: int = 0) -> None:
        """Write the attempt up to the offset `stop`, adding `indent` to each line after the first."""
        start, origin = self._at, self._origin
        text = self.skip(stop)
        self.insert(text.replace("\n", "\n" + " " * indent) if indent else text)
        # A message may end just past the last character, unless an insertion starts a line there.
        last = self._at
        if stop < len(self._code.text) and text[-1:] in ("", "\n"):
            last = last[0], last[1] - 1
        self._spans.append(_Span(start, last, origin, self._code.dedent - indent))

    def reading(self, *, only_after_parse_error: bool = False) -> Reading:
        """What has been written."""
        return Reading(
            "".join(self._parts), only_after_parse_error, tuple(self._spans), self._code.blank_lines
        )


def as_is(code: Code) -> Reading:
    """The reading that changes nothing."""
    builder = Builder(code)
    builder.copy(len(code.text))
    return builder.reading()

"""Code that was cut from a submission, which remembers where it stood."""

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

    def locate(self, line: int, column: int) -> Position:
        """Where a position in `text` lies in the submission."""
        number = self.origin[0] + line - 1
        if number in self.blank_lines:
            return number, 0
        return number, column + (self.origin[1] if line == 1 else self.dedent)

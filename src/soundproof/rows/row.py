"""What the readers yield: a row, or the reason why there is none."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class Place:
    """Where a row is. Rows count from 1 and leave out headers and blank lines; lines count everything.

    Row 0 is the whole file.
    """

    file: str
    row: int
    line: int | None = None

    @property
    def within_file(self) -> str:
        if not self.row:
            return self.file
        return f"row {self.row}" + ("" if self.line in (None, self.row) else f" (line {self.line})")

    def __str__(self) -> str:
        return f"{self.file}, {self.within_file}" if self.row else self.file


@dataclass(slots=True)
class Row:
    """One record, by column name."""

    place: Place
    data: dict[str, Any] = field(repr=False)
    untyped: bool = False
    """From CSV, where every value is text and an empty cell may mean no value."""
    bad_bytes: bool = False
    """Some bytes were not text. Each stands in `data` as a lone surrogate."""


@dataclass(slots=True)
class BadRow:
    """A record that cannot be used. `cause` never quotes its values, which may be secret."""

    place: Place
    cause: str
    data: dict[str, Any] = field(default_factory=dict, repr=False)
    """What could still be read, to tell whose row it was."""

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}"

    def id(self, column: str) -> str | None:
        """The id in `column`, if it survived."""
        value = self.data.get(column)
        text = str(value).strip() if type(value) in (str, int) else ""
        return text if text and text.isprintable() else None


def spell_as(names: Iterable[str], columns: Collection[str]) -> list[str]:
    """Respell the names that are one of `columns` but for case, spaces and punctuation."""
    names = [name.strip() for name in names]
    wanted = {_fold(column): column for column in columns if column not in names}
    return [wanted.get(_fold(name), name) for name in names]


def _fold(name: str) -> str:
    # A leading underscore counts: `_id` and `_source` are a database's columns, not ours.
    return re.sub(r"(?<!^)_|[\s\ufeff-]", "", name).casefold()

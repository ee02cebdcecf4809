"""CSV and TSV, as libraries and spreadsheets write them."""

from __future__ import annotations

import csv
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from soundproof.core.errors import InputError
from soundproof.rows.row import BadRow, Place, Row, spell_as
from soundproof.rows.text import is_text

_HEADER_WITHIN = 20
_CR = "\ud800"
"""Stands for a lone carriage return while `csv` reads. Decoding never yields this character."""


@dataclass
class _Header:
    line: int
    names: list[str]
    delimiter: str
    padded: bool
    """Typed with a space after each delimiter."""


class _Lines:
    """Lines for `csv.reader`, which can be given back when a record turns out to be broken."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._fresh = iter(lines)
        self._again: deque[str] = deque()
        self.taken: list[str] = []

    def __iter__(self) -> _Lines:
        return self

    def __next__(self) -> str:
        self.taken.append(self._again.popleft() if self._again else next(self._fresh))
        return self.taken[-1]

    def give_back(self) -> None:
        """Keep only the first line taken."""
        self._again.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]


def read_table(
    text: Iterable[str], file: str, columns: Collection[str], required: Collection[str]
) -> Iterator[Row | BadRow]:
    """The records under the header. `text` must keep its line ends."""
    csv.field_size_limit(2**31 - 1)
    rest = iter(text)
    start = list(islice(rest, _HEADER_WITHIN))
    if not "".join(start).strip():
        return
    header = _find_header(start, file, columns, required)
    rest = chain(start[header.line :], rest)
    if not start[header.line - 1].endswith("\r"):
        rest = _hide_carriage_returns(rest)
    yield from _records(_Lines(rest), header, file)


def _hide_carriage_returns(lines: Iterable[str]) -> Iterator[str]:
    """Before Python 3.13, `csv` and pandas leave a lone CR unquoted, so a policy could split its own row."""
    held: list[str] = []
    for line in lines:
        if line[-1] == "\r":
            held.append(line[:-1] + _CR)
        elif held:
            yield "".join([*held, line])
            held.clear()
        else:
            yield line
    if held:
        yield "".join(held)


def _find_header(start: list[str], file: str, columns: Collection[str], required: Collection[str]) -> _Header:
    """The first line with the most wanted columns, since a title or Excel's `sep=` may stand above it."""
    candidates = [
        _Header(number, spell_as(cells, columns), delimiter, delimiter + " " in line)
        for number, line in enumerate(start, 1)
        if line.strip(",;| \t\r\n") and not re.fullmatch(r'"?sep=."?\s*', line)
        for delimiter in ",;\t|"
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    ]
    if not candidates:
        raise InputError(f"{file} has no header in its first {_HEADER_WITHIN} lines")
    wanted = set(required or columns)
    header = max(candidates, key=lambda h: (len(wanted.intersection(h.names)), -h.line, len(h.names)))
    require_columns(file, header.names, required)
    for index, name in enumerate(header.names):
        if name and name in header.names[:index]:
            if name in columns:
                raise InputError(f"{file}, line {header.line}: the header has two `{name}` columns")
            header.names[index] = f"{name}.{index + 1}"
    return header


def require_columns(file: str, names: Collection[str], required: Collection[str]) -> None:
    """Refuse a table that lacks a column, once and not at every row."""
    if missing := [f"`{column}`" for column in required if column not in names]:
        # Without a header these are a row's values, which may be secret.
        plain = all(re.fullmatch(r"[\w .-]{0,30}", name) for name in names)
        found = f"its columns are {', '.join(names)}" if plain else "its first line must name the columns"
        raise InputError(f"{file} has no column {' or '.join(missing)}; {found}")


def _records(lines: _Lines, header: _Header, file: str) -> Iterator[Row | BadRow]:
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=header.padded, strict=True)
    width = max(index for index, name in enumerate(header.names, 1) if name)
    row, line, damaged_until = 0, header.line + 1, 0
    while True:
        line += len(lines.taken)
        lines.taken.clear()
        cause, already_reported = None, line < damaged_until
        try:
            cells = [cell.replace(_CR, "\r") for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error:
            cause = 'a quote is not closed, or one inside a quoted cell is not doubled ("")'
            cells = lines.taken[0].partition('"')[0].split(header.delimiter)
            # An open quote swallows the rows below it. Read those lines again, and keep each whole row.
            damaged_until = max(damaged_until, line + len(lines.taken))
            lines.give_back()
        else:
            if not any(cell.strip(" \t\r\x1a") for cell in cells):
                continue
            if len(cells) < width or any(cell.strip() for cell in cells[len(header.names) :]):
                cause = f"expected {width} cells, found {len(cells)}"
        if cause and already_reported:
            continue
        row += 1
        place = Place(file, row, line)
        data = {name: cell for name, cell in zip(header.names, cells, strict=False) if name}
        if cause:
            yield BadRow(place, cause, data)
        else:
            yield Row(place, data, untyped=True, bad_bytes=not all(map(is_text, cells)))

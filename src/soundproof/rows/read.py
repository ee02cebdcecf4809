"""One reader for every format, chosen by what the file holds."""

from __future__ import annotations

import gzip
import io
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path

from soundproof.core.errors import InputError
from soundproof.rows.jsonl import read_json
from soundproof.rows.row import BadRow, Row, spell_as
from soundproof.rows.table import read_table
from soundproof.rows.text import NOT_TEXT, decode, reading

_UNREADABLE = {
    b"PK\x03\x04": "a spreadsheet or zip archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
    b"ARROW1": "an Arrow file",
    b"version https://git-lfs": "a Git LFS pointer, not the data",
}


def read_rows(
    path: str | Path,
    columns: Collection[str] = (),
    *,
    required: Collection[str] = (),
    others: bool = True,
    allow_bad_bytes: bool = False,
) -> Iterator[Row | BadRow]:
    """Stream the rows of a JSON Lines, JSON, CSV, TSV or Parquet file. Text may be gzipped.

    Names that differ from one of `columns` or `required` only in case or spacing are respelt. With `others`
    false, further columns may be left unread. A bad row is yielded and the rest go on. `InputError` means
    that the whole file is unusable, as is a table without a `required` column.
    """
    wanted = frozenset([*columns, *required])
    for row in _rows(path, wanted, required, others):
        if wanted and (names := _respelt(tuple(row.data), wanted)):
            if twice := [name for name in wanted if names.count(name) > 1]:
                yield BadRow(row.place, f"has two spellings of `{twice[0]}`")
                continue
            row.data = dict(zip(names, row.data.values(), strict=True))
        if isinstance(row, Row) and row.bad_bytes and not allow_bad_bytes:
            yield BadRow(row.place, NOT_TEXT, row.data)
        else:
            yield row


@lru_cache(maxsize=256)
def _respelt(names: tuple[str, ...], columns: frozenset[str]) -> tuple[str, ...]:
    """The names as `columns` spells them, or nothing if they already are."""
    spelt = tuple(spell_as(names, columns))
    return () if spelt == names else spelt


def _rows(
    path: str | Path, columns: Collection[str], required: Collection[str], others: bool
) -> Iterator[Row | BadRow]:
    file, suffixes = str(path), Path(str(path).lower()).suffixes
    with reading(path) as raw:
        stream = raw
        if raw.peek(2).startswith(b"\x1f\x8b"):
            stream = io.BufferedReader(gzip.GzipFile(fileobj=raw), 1 << 16)
        head = stream.peek(1 << 16)
        for magic, kind in _UNREADABLE.items():
            if head.startswith(magic):
                raise InputError(f"{file} is {kind}; give JSON Lines, JSON, CSV, TSV or Parquet")
        start = decode(io.BytesIO(head), head, None, errors="replace").read()
        named_json = not {".json", ".jsonl", ".ndjson"}.isdisjoint(suffixes)
        if re.match(r'\s*(\[\s*)?\{\s*"', start) or (named_json and not head.startswith(b"PAR1")):
            yield from read_json(decode(stream, head, None), start, file)
        elif head.startswith(b"PAR1") or suffixes[-1:] == [".parquet"]:
            from soundproof.rows.parquet import read_parquet

            yield from read_parquet(stream, file, columns, required, others)
        else:
            yield from read_table(decode(stream, head, ""), file, columns, required)

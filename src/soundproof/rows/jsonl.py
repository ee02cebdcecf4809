"""JSON Lines, and JSON arrays or indented objects, one record at a time."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from soundproof.rows.row import BadRow, Place, Row
from soundproof.rows.text import is_text

# Raw tabs and NULs may stand in strings, and pandas writes a missing value as NaN.
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda name: None if name == "NaN" else float(name))
_SPANS_LINES = re.compile(r'\s*(\[\s*[{\]]|\{\s*\n\s*")')
_TOKEN = re.compile(r'\\.|["\[\]{},\n]')
_FLAT_PAIR = re.compile(r'\s*[{,]\s*"([^"\\]*)"\s*:\s*("(?:[^"\\]|\\.)*+"|[\w.+-]++(?=\s*[,}]))')
_BLANK = " \t\r\n\ufeff\x1a"


def read_json(text: IO[str], start: str, file: str) -> Iterator[Row | BadRow]:
    """The records of `text`, whose first characters are `start`."""
    records = _split_document(text) if _SPANS_LINES.match(start) else enumerate(text, 1)
    row = 0
    for line, record in records:
        if record := record.strip(_BLANK):
            row += 1
            yield _parse(record.removesuffix(","), Place(file, row, line))


def _parse(record: str, place: Place) -> Row | BadRow:
    try:
        data = _DECODER.decode(record)
    except json.JSONDecodeError as error:
        cause = f"not valid JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}"
        return BadRow(place, cause, _leading_fields(record))
    except (RecursionError, ValueError):
        return BadRow(
            place, "the JSON is nested too deeply or has too long a number", _leading_fields(record)
        )
    if not isinstance(data, dict):
        return BadRow(place, "not a JSON object")
    return Row(place, data, bad_bytes=not is_text(record))


def _leading_fields(record: str) -> dict[str, Any]:
    """The plain fields before the damage. Ids usually come first."""
    fields, position = {}, 0
    while pair := _FLAT_PAIR.match(record, position):
        try:
            fields[pair[1]] = _DECODER.decode(pair[2])
        except ValueError:
            break
        position = pair.end()
    return fields


def _split_document(text: IO[str]) -> Iterator[tuple[int, str]]:
    """Each element of a top-level array, or each top-level object, with its first line.

    `json.load` would hold the whole file, and lose all of it to one bad element.
    """
    parts: list[str] = []
    depth, quoted, line = 0, False, 1

    def record() -> tuple[int, str]:
        body = "".join(parts).lstrip()
        parts.clear()
        return line - body.count("\n"), body

    while chunk := text.read(1 << 16):
        if (len(chunk) - len(chunk.rstrip("\\"))) % 2:
            chunk += text.read(1)
        start = 0
        for match in _TOKEN.finditer(chunk):
            token = match[0]
            if token == "\n":
                line, quoted = line + 1, False
            elif token == '"':
                quoted = not quoted
            elif quoted or token[0] == "\\":
                continue
            elif depth == 0 and token != "{":
                parts.append(chunk[start : match.start()])
                start = match.end()
                yield record()
            elif token != ",":
                depth += 1 if token in "[{" else -1
                if depth == 0:
                    parts.append(chunk[start : match.end()])
                    start = match.end()
                    yield record()
        parts.append(chunk[start:])
    yield record()

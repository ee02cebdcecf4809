"""Reads users' files as text. A byte that is not UTF-8 spoils only its own row."""

from __future__ import annotations

import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from soundproof.core.errors import InputError

NOT_TEXT = "holds bytes that are not valid text; save the file as UTF-8"
_SURROGATE = re.compile("[\ud800-\udfff]")


def is_text(text: str) -> bool:
    """Whether `text` is free of lone surrogates, which is how bad bytes are marked."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def mended(text: str) -> str:
    """`text` with U+FFFD for each lone surrogate."""
    return text if is_text(text) else _SURROGATE.sub("\ufffd", text)


def decode(
    stream: IO[bytes], head: bytes, newline: str | None, errors: str = "surrogateescape"
) -> io.TextIOWrapper:
    """Read `stream`, which starts with `head`, as UTF-8, UTF-16 or UTF-32, without its byte-order mark."""
    return io.TextIOWrapper(stream, json.detect_encoding(head), errors, newline)


@contextmanager
def reading(path: str | Path) -> Iterator[io.BufferedReader]:
    """Open a file, and report any failure to open or read it as the user's to mend."""
    try:
        with Path(path).open("rb", buffering=1 << 16) as stream:
            assert isinstance(stream, io.BufferedReader)
            yield stream
    except UnicodeDecodeError:
        raise InputError(f"{path} {NOT_TEXT}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def read_text(path: str | Path, at_most: int = -1) -> str:
    """A file's first `at_most` characters, with line ends as they are. Check the result with `is_text`."""
    with reading(path) as stream:
        return decode(stream, stream.peek(4), newline="").read(at_most)


def read_whole(path: Path) -> str:
    """A file's text. Raises `InputError` if it holds anything else."""
    if not is_text(text := read_text(path)):
        raise InputError(f"{path} {NOT_TEXT}")
    return text

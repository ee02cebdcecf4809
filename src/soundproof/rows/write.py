"""Tasks, Attempts and Verdicts to JSON Lines or Parquet."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from pydantic_core import to_jsonable_python

from soundproof.core.errors import InputError
from soundproof.core.task import Value
from soundproof.core.verdict import Verdict
from soundproof.rows.text import mended
from soundproof.rows.values import shapes

_GROUP_ROWS = 2048
_GROUP_CHARACTERS = 32 * 2**20


def write_values(path: str | Path, values: Iterable[Value], model: type[Value] | None = None) -> None:
    """Write values of one type, as Parquet if `path` ends in `.parquet`.

    The file appears whole or not at all. `model` gives an empty Parquet file its columns.
    """
    parquet = is_parquet(path)
    try:
        with replacing(Path(path)) as out:
            if parquet:
                write_parquet(out, values, model)
            else:
                out.writelines(map(json_line, values))
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


def is_parquet(path: str | Path) -> bool:
    """Which of the two written formats `path` names. A name that promises a third is refused."""
    suffix = Path(path).suffix.lower()
    if suffix in (".csv", ".tsv", ".xlsx", ".gz", ".zst"):
        raise InputError(f"cannot write {path}: name a .jsonl or .parquet file")
    return suffix == ".parquet"


def check_outputs(outputs: Sequence[Path], inputs: Iterable[str | Path | None] = ()) -> None:
    """Raises `InputError`, before any work, for a file that cannot be written or is one of the inputs."""
    read = [Path(each) for each in inputs if each and Path(each).exists()]
    for out in outputs:
        is_parquet(out)
        if out.exists() and not out.is_file():
            raise InputError(f"cannot write {out}: it is not a regular file")
        if same := [each for each in read if out.exists() and out.samefile(each)]:
            raise InputError(f"writing {out} would overwrite the input {same[0]}; choose another file")


def beside(out: Path, what: str) -> Path:
    """The name of a further table that a command writes next to `out`."""
    return out.with_name(f"{out.stem}.{what}.jsonl")


@contextmanager
def replacing(path: Path, draft: Path | None = None) -> Iterator[IO[bytes]]:
    """Write a draft that takes the place of `path` once it is safely on disk."""
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft or path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("wb") as out:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            yield out
            out.flush()
            os.fsync(out.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def json_line(value: Value, always: Iterable[str] = ()) -> bytes:
    """One line of JSON Lines.

    A verdict has every field, and no lone surrogate: many readers refuse one, and its message may quote a
    policy. Other values have the fields that were given, exactly, and those named in `always`.
    """
    if isinstance(value, Verdict):
        return mended(_json(value.model_dump())).encode() + b"\n"
    fields = {"format": 1} | value.model_dump(exclude_defaults=True)
    if always:
        fields |= value.model_dump(include=set(always))
    return _json(fields).encode(errors="backslashreplace") + b"\n"


def write_parquet(out: IO[bytes], values: Iterable[Value], model: type[Value] | None = None) -> None:
    """Write a column for each field. Nested fields become JSON text, so that every file has one schema."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    rest = iter(values)
    first = list(islice(rest, 1))
    shape_of = shapes(model or (type(first[0]) if first else Value))
    text = pa.string()
    types = {"int": pa.int64(), "float": pa.float64(), "bool": pa.bool_(), "names": pa.list_(text)}
    schema = pa.schema([(name, types.get(shape, text)) for name, shape in shape_of.items()])
    rows = (
        {name: _cell(item, shape_of[name] == "nested") for name, item in value.model_dump().items()}
        for value in chain(first, rest)
    )
    with pq.ParquetWriter(out, schema, compression="zstd") as writer:
        while group := list(_group(rows)):
            writer.write_table(pa.Table.from_pylist(group, schema))


def _group(rows: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The next rows, fewer if they are long."""
    size = 0
    for row in islice(rows, _GROUP_ROWS):
        yield row
        size += sum(len(cell) for cell in row.values() if isinstance(cell, str))
        if size > _GROUP_CHARACTERS:
            return


def _cell(item: Any, nested: bool) -> Any:
    if nested and item is not None:
        item = _json(item)
    if isinstance(item, tuple):
        return [mended(name) for name in item]
    return mended(item) if isinstance(item, str) else item


def _json(data: Any) -> str:
    # Not pydantic's own JSON, which fails on a lone surrogate.
    return json.dumps(
        data, ensure_ascii=False, default=lambda odd: to_jsonable_python(odd, bytes_mode="base64")
    )

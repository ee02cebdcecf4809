"""Parquet, a few rows at a time. Importing this module imports pyarrow, which is slow."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from soundproof.core.errors import InputError
from soundproof.rows.row import BadRow, Place, Row, spell_as
from soundproof.rows.table import require_columns

_BATCH_ROWS = 128


def read_parquet(
    stream: IO[bytes], file: str, columns: Collection[str], required: Collection[str], others: bool
) -> Iterator[Row | BadRow]:
    """The file's rows. Damage costs the rest of its row group."""
    try:
        source = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{file} is not a whole Parquet file: {error}") from None
    stored = source.schema_arrow.names
    names = spell_as(stored, columns)
    require_columns(file, names, required)
    chosen = None if others else [old for old, new in zip(stored, names, strict=True) if new in columns]
    row = 0
    for group in range(source.num_row_groups):
        end = row + source.metadata.row_group(group).num_rows
        try:
            for batch in source.iter_batches(_BATCH_ROWS, [group], chosen, use_threads=False):
                for data, bad_bytes in _records(batch):
                    row += 1
                    yield Row(Place(file, row), data, bad_bytes=bad_bytes)
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            cause = f"its Parquet row group is damaged ({type(error).__name__})"
            yield from (BadRow(Place(file, lost), cause) for lost in range(row + 1, end + 1))
        row = end
    pa.default_memory_pool().release_unused()


def _records(batch: Any) -> Iterator[tuple[dict[str, Any], bool]]:
    spoilt: set[int] = set()
    values = [_values(column, spoilt) for column in batch.columns]
    names = batch.schema.names
    for index, cells in enumerate(zip(*values, strict=True)):
        yield dict(zip(names, cells, strict=True)), index in spoilt


def _values(column: Any, spoilt: set[int]) -> list[Any]:
    """A column as Python values. The indexes of those with bad bytes are added to `spoilt`."""
    try:
        values: list[Any] = column.to_pylist()
    except UnicodeDecodeError:
        values = [_value(column, index, spoilt) for index in range(len(column))]
    if pa.types.is_floating(column.type):
        return [None if value != value else value for value in values]
    if pa.types.is_map(column.type):
        return [None if pairs is None else dict(pairs) for pairs in values]
    return values


def _value(column: Any, index: int, spoilt: set[int]) -> Any:
    try:
        return column[index].as_py()
    except UnicodeDecodeError as error:
        spoilt.add(index)
        return error.object.decode(errors="surrogateescape")

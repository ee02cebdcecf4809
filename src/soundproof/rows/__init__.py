"""Files of rows: streamed in from the formats that people have, written out as JSON Lines or Parquet."""

from soundproof.rows.read import read_rows
from soundproof.rows.row import BadRow, Place, Row
from soundproof.rows.text import is_text, read_text
from soundproof.rows.values import Placed, read_values
from soundproof.rows.write import json_line, write_values

__all__ = [
    "BadRow",
    "Place",
    "Placed",
    "Row",
    "is_text",
    "json_line",
    "read_rows",
    "read_text",
    "read_values",
    "write_values",
]

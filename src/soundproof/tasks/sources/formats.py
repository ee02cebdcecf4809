"""The formats that `tasks import` reads. To add one, write a module with a `FORMAT` and list it here."""

from __future__ import annotations

from soundproof.core.errors import InputError
from soundproof.tasks.sources import (
    comparator,
    fineenvs,
    fineproofs,
    lean_files,
    lean_table,
    matharena,
    native,
    proofbench,
    table,
)
from soundproof.tasks.sources.base import Format, Origin

# In order of detection: the most particular first, since `table` takes any file.
FORMATS: dict[str, Format] = {
    module.FORMAT.name: module.FORMAT
    for module in (
        fineenvs,
        comparator,
        lean_files,
        native,
        lean_table,
        proofbench,
        matharena,
        fineproofs,
        table,
    )
}


def choose_format(origin: Origin, name: str | None = None) -> Format:
    """The format called `name`, or else the first that recognises `origin`."""
    if name is not None:
        if name not in FORMATS:
            raise InputError(f"there is no format {name!r}; the formats are {', '.join(FORMATS)}")
        return FORMATS[name]
    for candidate in FORMATS.values():
        if candidate.recognises(origin):
            return candidate
    raise InputError(
        f"{origin.name} is a folder without Lean files; give a JSON Lines, JSON, CSV, TSV or Parquet file"
    )

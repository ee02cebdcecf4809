"""An export's `provenance.json`: where its model came from, and the hash of each of its files."""

from __future__ import annotations

from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from soundproof.core.errors import InputError
from soundproof.rows import read_text
from soundproof.rows.values import explain
from soundproof.validity.folder import Kind, file_hash, read_card

PROVENANCE = "provenance.json"
SCRIPT = "serve.sh"
REQUIREMENTS = "requirements.txt"
CODE = "code"
MODEL = "model"


class ExportProvenance(BaseModel, frozen=True):
    format: Literal[1] = 1
    made_by: str
    kind: Kind
    architecture: dict[str, Any]
    data: dict[str, Any]
    threshold: float
    files: dict[str, str]


def hash_files(folder: Path) -> dict[str, str]:
    """Hashes every file that an export serves. A virtual environment or a log beside them is left out."""
    paths = [
        folder / SCRIPT,
        folder / REQUIREMENTS,
        *(folder / CODE).rglob("*"),
        *(folder / MODEL).rglob("*"),
    ]
    served = (path for path in sorted(paths) if path.is_file() and not path.name.startswith("."))
    return {path.relative_to(folder).as_posix(): file_hash(path) for path in served}


def write_provenance(folder: Path) -> None:
    card = read_card(folder / MODEL)
    provenance = ExportProvenance(
        made_by=f"soundproof {metadata.version('soundproof')}",
        files=hash_files(folder),
        **card.model_dump(include={"kind", "architecture", "data", "threshold"}),
    )
    (folder / PROVENANCE).write_text(provenance.model_dump_json(indent=2) + "\n", encoding="utf-8")


def read_provenance(folder: Path) -> ExportProvenance:
    if not (folder / PROVENANCE).is_file():
        raise InputError(f"{PROVENANCE} is missing")
    try:
        return ExportProvenance.model_validate_json(read_text(folder / PROVENANCE))
    except ValidationError as error:
        raise InputError(f"{PROVENANCE}: {explain(error)}") from None

"""Puts an export in the place of an earlier one, and removes only what that one wrote."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from soundproof.core.errors import InputError
from soundproof.rows.write import replacing
from soundproof.tasks.harbor.settings import json_text

_RECORD = ".soundproof-export.json"
_DRAFT = ".soundproof-draft-"
_ENTRIES = ("tasks", "image", "licences", "registry.json", "manifest.parquet", "README.md")


@contextmanager
def replacing_export(out: Path) -> Iterator[Path]:
    """An empty folder to fill. If that fails, `out` keeps what it had."""
    try:
        earlier = _earlier_files(out)
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=out) as scratch:
            draft = Path(scratch, "new")
            draft.mkdir()
            yield draft
            written = set(_files(draft))
            # With both on record, an export that is cut short here can be run again.
            _record(out, earlier | written)
            for name in _ENTRIES:
                if os.path.lexists(out / name):
                    (out / name).rename(Path(scratch, name))
                if (draft / name).exists():
                    (draft / name).rename(out / name)
            _record(out, written)
        for abandoned in out.glob(f"{_DRAFT}*"):
            shutil.rmtree(abandoned)
    except OSError as error:
        raise InputError(f"cannot export to {out}: {error}") from None


def write_files(folder: Path, files: Mapping[str, str | bytes]) -> None:
    for path, content in files.items():
        file = folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        file.chmod(0o755 if file.suffix == ".sh" else 0o644)


def _earlier_files(out: Path) -> set[str]:
    if not out.exists():
        return set()
    if not (out / _RECORD).is_file():
        if any(entry.name != ".git" and not entry.name.startswith(_DRAFT) for entry in out.iterdir()):
            raise InputError(f"{out} is not empty and is not an earlier export; name another folder")
        return set()
    try:
        earlier = set(json.loads((out / _RECORD).read_bytes())["files"])
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{out / _RECORD} is damaged; export to another folder") from None
    if foreign := sorted(set(_files(out)) - earlier):
        raise InputError(f"{out / foreign[0]} is not from the earlier export and would be lost; move it away")
    return earlier


def _files(root: Path) -> Iterator[str]:
    for name in _ENTRIES:
        for path in (root / name, *(root / name).rglob("*")):
            if (path.is_symlink() or path.is_file()) and path.name != ".DS_Store":
                yield path.relative_to(root).as_posix()


def _record(out: Path, files: set[str]) -> None:
    with replacing(out / _RECORD, out / f"{_DRAFT}record") as record:
        record.write(json_text({"files": sorted(files)}).encode())

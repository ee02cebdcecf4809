"""Remembers a header's library, for as long as every file that it was made from stays as it was."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from soundproof.lean.cache import cache_location
from soundproof.lean.native.choose import COMPILED
from soundproof.lean.project import Project
from soundproof.text.lean import Header

_FORMAT = 1


@dataclass(frozen=True)
class Record:
    library: str
    library_state: str
    oleans: list[str]
    """All that the header imports from packages."""
    state: str

    def fresh(self, project: Project) -> bool:
        return (
            file_state(self.library) == self.library_state and build_state(project, self.oleans) == self.state
        )


def build_state(project: Project, oleans: Iterable[str]) -> str:
    """Changes when one of these modules is rebuilt, or a new root could hide one."""
    facts = [file_state(olean.removesuffix(".olean") + end) for olean in oleans for end in COMPILED]
    for folder in project.search_path:
        facts += [str(folder), *sorted(entry.name for entry in folder.glob("*"))]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def file_state(file: str) -> str:
    try:
        status = os.stat(file)  # noqa: PTH116 (a large library has tens of thousands)
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def load(project: Project, header: Header) -> Record | None:
    """The header's record, if it is fresh."""
    return _load(project, _file(project, header))


def count(project: Project) -> int:
    """How many of the project's headers have a fresh library."""
    return sum(1 for file in _folder(project).glob("*.json") if _load(project, file))


def save(project: Project, header: Header, record: Record) -> None:
    file = _file(project, header)
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        draft = Path(scratch, "record")
        draft.write_text(json.dumps(asdict(record)))
        draft.replace(file)


def _load(project: Project, file: Path) -> Record | None:
    try:
        record = Record(**json.loads(file.read_bytes()))
        return record if record.fresh(project) else None
    except (OSError, ValueError, TypeError, AttributeError):
        return None


def _folder(project: Project) -> Path:
    lean = project.toolchain
    return (
        cache_location()
        / "native"
        / "headers"
        / _key(_FORMAT, lean.version, lean.commit, project.search_path)
    )


def _file(project: Project, header: Header) -> Path:
    return _folder(project) / f"{_key(header.prelude, sorted({each.name for each in header.imports}))}.json"


def _key(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]

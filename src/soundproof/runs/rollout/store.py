"""A run folder while one process owns it."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

import filelock

from soundproof.core.errors import InputError, SetupError
from soundproof.core.task import Task, Value
from soundproof.rows import json_line, write_values
from soundproof.rows.write import replacing
from soundproof.runs.rollout.folder import (
    ATTEMPTS,
    FAILURES,
    RUN,
    TASKS,
    VERDICTS,
    Folder,
    RunInfo,
    Settings,
    V,
    is_torn,
)

_LOGS = (ATTEMPTS, VERDICTS, FAILURES)
_SECONDS_BETWEEN_SAVES = 10


class Store:
    def __init__(self, path: Path, info: RunInfo, files: dict[str, IO[bytes]]) -> None:
        self.path, self._info, self._files = path, info, files
        self._began = self._saved = time.monotonic()

    def append(self, name: str, row: Value) -> int:
        """Hands a row to the operating system, and returns its offset."""
        fd = self._files[name].fileno()
        offset, rest = os.fstat(fd).st_size, json_line(row, always=("sample", "turn", "cut_off"))
        try:
            while rest:
                rest = rest[os.write(fd, rest) :]
        except OSError:
            os.ftruncate(fd, offset)
            raise
        if time.monotonic() > self._saved + _SECONDS_BETWEEN_SAVES:
            self.save()
        return offset

    def read(self, name: str, offset: int, model: type[V]) -> V:
        with (self.path / name).open("rb") as lines:
            lines.seek(offset)
            return model.model_validate(json.loads(lines.readline()))

    def save(self) -> None:
        self._saved = time.monotonic()
        for file in self._files.values():
            os.fsync(file.fileno())
        seconds = round(self._info.seconds + self._saved - self._began, 3)
        _write_info(self.path, self._info.model_copy(update={"seconds": seconds}))


@contextmanager
def open_store(
    path: Path, settings: Settings, tasks: Sequence[Task], versions: dict[str, str]
) -> Iterator[Store]:
    """Starts a run in `path`, or takes over the one that is there."""
    with ExitStack() as stack:
        try:
            path.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(path / ".lock", blocking=False))
            info = _begin(path, settings, tasks, versions)
            files: dict[str, IO[bytes]] = {
                name: stack.enter_context((path / name).open("a+b", buffering=0)) for name in _LOGS
            }
            for file in files.values():
                _mend_last_line(file.fileno())
        except filelock.Timeout:
            raise InputError(f"another run is writing {path}; wait for it or choose another --out") from None
        except OSError as error:
            raise InputError(f"cannot write a run folder at {path}: {error.strerror}") from None
        store = Store(path, info, files)
        try:
            try:
                yield store
            finally:
                store.save()
        except OSError as error:
            raise SetupError(
                f"cannot go on writing {path}: {error.strerror}. Mend this, then run again to resume."
            ) from error


def _begin(path: Path, settings: Settings, tasks: Sequence[Task], versions: dict[str, str]) -> RunInfo:
    info = RunInfo(settings=settings, versions=versions, started=datetime.now(UTC).isoformat("T", "seconds"))
    if (path / RUN).exists():
        stored = Folder(path).info()
        changes = differences(stored, info)
        whole = (path / TASKS).exists()
        changes += _task_changes(Folder(path).tasks(), tasks) if whole else [f"{TASKS} is missing"]
        if not changes:
            _write_info(path, info := stored.model_copy(update={"settings": settings}))
            return info
        # A run that never got a reply, say for a misspelt model, has nothing to keep.
        if any((path / name).exists() and (path / name).stat().st_size for name in (ATTEMPTS, VERDICTS)):
            raise InputError(f"cannot resume {path}: {'; '.join(changes)}. Choose another --out.")
        (path / FAILURES).unlink(missing_ok=True)
    elif taken := [name for name in (TASKS, *_LOGS) if (path / name).exists()]:
        raise InputError(f"{path} holds {taken[0]} but is not a run folder; choose another --out")
    _write_info(path, info)
    write_values(path / TASKS, tasks)
    return info


def _write_info(path: Path, info: RunInfo) -> None:
    with replacing(path / RUN, path / f".{RUN}.tmp") as out:
        out.write(json.dumps(info.model_dump(mode="json"), indent=2).encode() + b"\n")


def differences(stored: RunInfo, now: RunInfo) -> list[str]:
    before, after = _binding(stored), _binding(now)
    if now.settings.n >= stored.settings.n:
        del before["n"], after["n"]
    return [
        f"{name} was {_short(before.get(name))} and is now {_short(after.get(name))}"
        for name in before | after
        if before.get(name) != after.get(name)
    ]


def _binding(info: RunInfo) -> dict[str, Any]:
    """What must stay the same. A project may move, but not change."""
    settings = info.settings
    facts = settings.model_dump(mode="json", exclude={"sampling", "judge", "limits", "project"})
    facts |= settings.sampling.model_dump(mode="json") | dict(settings.limits)
    if settings.credit != "strict":
        chosen = settings.credit.model_dump(exclude_defaults=True)
        facts |= {"credit": "partial", "credit_cap": chosen.pop("cap", None), **chosen}
    if panel := settings.judge:
        facts |= {"judge_samples": panel.samples, "judge_combine": panel.combine}
        standards = [judge.standard() for judge in panel.judges]
        facts |= {f"judge_{name}": [each[name] for each in standards] for name in standards[0]}
    return facts | {"Lean": info.versions.get("lean"), "the project's build": info.versions.get("build")}


def _short(value: object) -> str:
    text = "unset" if value is None else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _task_changes(stored: Sequence[Task], tasks: Sequence[Task]) -> list[str]:
    before = {task.id: task for task in stored}
    for task in tasks:
        if (old := before.pop(task.id, None)) is None:
            return [f"task {task.id!r} is new"]
        if old.digest() != task.digest():
            return [f"task {task.id!r} has changed"]
    return [f"task {next(iter(before))!r} is gone"] if before else []


def _mend_last_line(fd: int) -> None:
    start = size = os.fstat(fd).st_size
    while start:
        step = min(start, 1 << 16)
        newline = os.pread(fd, step, start - step).rfind(b"\n")
        start -= step - newline - 1
        if newline >= 0:
            break
    if start < size:
        if is_torn(os.pread(fd, size - start, start)):
            os.ftruncate(fd, start)
        else:
            os.write(fd, b"\n")

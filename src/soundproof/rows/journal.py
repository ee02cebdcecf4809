"""The JSON Lines file in which a long run stores each result as it comes, so that it can be resumed."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Generic, Self

import filelock
from pydantic import ValidationError

from soundproof.core.errors import InputError
from soundproof.rows.text import reading
from soundproof.rows.values import V, explain
from soundproof.rows.write import json_line, replacing

_LINE_STARTS = (b'{"format":', b'{"task_id":')


class Journal(Generic[V]):
    """Rows of one type that only this process may write until it closes them. Threads may share it.

    The file is not created or changed until the first write, so a run that is refused leaves it as it was.
    Each line has the fields in `always`, even at their defaults.
    """

    def __init__(self, path: Path, model: type[V], always: Iterable[str] = ()) -> None:
        self.path, self._model, self._always = path.resolve(), model, tuple(always)
        self.stale_path = stale_path(self.path)
        self._fd: int | None = None
        self._writing = threading.RLock()
        self._lock = filelock.FileLock(self._hidden("lock"), blocking=False, thread_local=False)
        try:
            if path.exists() and not (path.is_file() and os.access(path, os.R_OK | os.W_OK)):
                cause = "Permission denied" if path.is_file() else "it is not a regular file"
                raise InputError(f"cannot write {path}: {cause}")
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(f"another run is writing {path}; wait for it or choose another --out") from None
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        with self._writing:
            self._close_file()
            if self._lock.is_locked:
                with suppress(OSError):
                    Path(self._lock.lock_file).unlink()
                self._lock.release()

    def rows(self, *, skip_bad: bool = False) -> Iterator[tuple[int, V]]:
        """Each row with its offset. See `read_journal`."""
        return read_journal(self.path, self._model, skip_bad=skip_bad)

    def read(self, offset: int) -> V:
        (row,) = read_journal_at(self.path, self._model, [offset])
        return row

    def append(self, row: V) -> int:
        """Hands a row to the operating system, whole or not at all, and returns its offset."""
        rest = json_line(row, self._always)
        with self._writing:
            fd = self._file()
            offset = os.fstat(fd).st_size
            try:
                while rest:
                    rest = rest[os.write(fd, rest) :]
            except OSError:
                os.ftruncate(fd, offset)
                raise
            return offset

    def sync(self) -> None:
        """Makes sure that the file exists, holds only whole lines, and is on the disk."""
        with self._writing:
            os.fsync(self._file())

    def replace(self, rows: Iterable[V]) -> None:
        """Puts `rows` in the place of all that the file holds. A kill leaves the old rows or the new."""
        with self._writing:
            with replacing(self.path, self._hidden("tmp")) as out:
                out.writelines(json_line(row, self._always) for row in rows)
            self._close_file()

    def clear(self) -> None:
        """Deletes every row, the stale ones included."""
        with self._writing:
            os.ftruncate(self._file(), 0)
            self.stale_path.unlink(missing_ok=True)

    def keep_current(self, is_current: Callable[[V], bool]) -> int:
        """Moves the rows that are not current to `stale_path`, and returns how many there were.

        Rows there that are current again come back, so a run that is started with a wrong setting by
        mistake loses nothing.
        """
        moved = sum(not is_current(row) for _, row in self.rows())
        if not (moved or any(is_current(row) for _, row in read_journal(self.stale_path, self._model))):
            return 0
        with (
            self._writing,
            replacing(self.path, self._hidden("tmp")) as current,
            replacing(self.stale_path, self._hidden("stale.tmp")) as stale,
        ):
            for path in (self.stale_path, self.path):
                for _, row in read_journal(path, self._model):
                    (current if is_current(row) else stale).write(json_line(row, self._always))
            self._close_file()
        if not self.stale_path.stat().st_size:
            self.stale_path.unlink()
        return moved

    def _hidden(self, ending: str) -> Path:
        return self.path.with_name(f".{self.path.name}.{ending}")

    def _file(self) -> int:
        if not self._lock.is_locked:
            raise ValueError(f"the journal {self.path} is closed")
        if self._fd is None:
            self._fd = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
            self._end_last_line(self._fd)
        return self._fd

    def _close_file(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def _end_last_line(self, fd: int) -> None:
        size = os.fstat(fd).st_size
        if size and os.pread(fd, 1, size - 1) != b"\n":
            with self.path.open("rb") as lines:
                last = next(line for line in lines if not line.endswith(b"\n"))
            if _is_torn(last):
                os.ftruncate(fd, size - len(last))
            else:
                os.write(fd, b"\n")


def stale_path(journal: Path) -> Path:
    """Where a journal's rows go when they were made under other settings than those of the present run."""
    return Path(f"{journal}.stale")


def read_journal(path: Path, model: type[V], *, skip_bad: bool = False) -> Iterator[tuple[int, V]]:
    """Each row with its offset in bytes. It is safe while a run writes, and a missing file has no rows.

    A half-written last line is passed over. Any other bad line raises `InputError`, unless `skip_bad`.
    """
    if not path.exists():
        return
    offset = 0
    with reading(path) as lines:
        for number, line in enumerate(lines, 1):
            if line.strip() and not _is_torn(line):
                try:
                    yield offset, _parse(line, model, f"{path}, line {number}")
                except InputError:
                    if not skip_bad:
                        raise
            if not line.endswith(b"\n"):
                return  # What follows would be the rest of this line.
            offset += len(line)


def read_journal_at(path: Path, model: type[V], offsets: Iterable[int]) -> Iterator[V]:
    """The rows that start at these offsets."""
    with reading(path) as lines:
        for offset in offsets:
            lines.seek(offset)
            yield _parse(lines.readline(), model, f"{path}, at byte {offset}")


def _parse(line: bytes, model: type[V], place: str) -> V:
    try:
        with suppress(ValidationError):
            return model.model_validate_json(line)
        # The quick parser refuses a lone surrogate, which a policy's reply may hold.
        return model.model_validate(json.loads(line))
    except ValidationError as error:
        raise InputError(f"{place}: {explain(error)}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: not valid JSON ({error})") from None


def _is_torn(line: bytes) -> bool:
    """Whether a kill cut this row short. Any other text may be the user's, and is never dropped."""
    if line.endswith(b"\n"):
        return False
    line = line.rstrip(b"\0")  # A power cut leaves these.
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        start = line.replace(b" ", b"")
        return any(start[: len(known)] == known[: len(start)] for known in _LINE_STARTS)
    return False

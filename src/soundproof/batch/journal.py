"""The out file while a run owns it: JSON Lines that only grow, under a lock that dies with the process."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from soundproof.core.errors import InputError
from soundproof.core.task import Value
from soundproof.core.verdict import Verdict
from soundproof.rows import json_line
from soundproof.rows.write import is_parquet, replacing, write_parquet
from soundproof.tasks import load_verdicts

_LINE_STARTS = (b'{"format":', b'{"task_id":')


class Journal:
    """A JSON Lines out file is its own journal. Parquet cannot be appended to, so it has one beside it."""

    def __init__(self, out: Path) -> None:
        self.name = str(out)
        self._parquet = is_parquet(out)
        self._out = out.resolve()
        self.path = journal_path(out)
        self._draft = self._out.with_name(f".{self._out.name}.tmp")
        try:
            if any(path.exists() and not path.is_file() for path in (out, self.path)):
                raise InputError(f"cannot write {out}: it is not a regular file")
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._keep_if_empty = self.path.exists() and not self._parquet
            self._fd = self._lock(self.path)
        except OSError as error:
            raise InputError(f"cannot write {out}: {error.strerror}") from None

    def _lock(self, path: Path) -> int:
        while True:
            fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
            try:
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(fd)
                raise InputError(
                    f"another run is writing {self.name}; wait for it or choose another --out"
                ) from None
            # The last owner may have replaced the file between our opening and locking it.
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(fd), path.stat()):
                    return fd
            os.close(fd)

    def close(self) -> None:
        if not self._keep_if_empty and self._size() == 0 and os.fstat(self._fd).st_nlink:
            self.path.unlink()
        os.close(self._fd)

    def refusal(self, why: str) -> InputError:
        return InputError(f"cannot resume {self.name}: {why}. Choose another --out, or pass --overwrite.")

    def has_verdicts(self) -> bool:
        return self._size() > 0 or self._has_table()

    def earlier(self) -> Iterator[Verdict]:
        """Every verdict that this run would take over or replace."""
        yield from self._table()
        yield from (verdict for _, verdict in self.entries())

    def entries(self) -> Iterator[tuple[int, Verdict]]:
        """The journal's verdicts with their offsets, less a last line that a kill cut short."""
        offset = 0
        with self.path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip() and not _is_torn(line):
                    try:
                        verdict = _parse(line)
                    except (ValueError, RecursionError):
                        where = f"line {number}" + (f" of {self.path}" if self._parquet else "")
                        raise self.refusal(f"{where} is not a verdict") from None
                    yield offset, verdict
                offset += len(line)

    def clear(self) -> None:
        if self._parquet:
            self._out.unlink(missing_ok=True)
        os.ftruncate(self._fd, 0)

    def keep_graded(self, has_errors: bool) -> None:
        """Leave only whole lines that hold a reward, in place where possible: the disk may be nearly full."""
        size = self._size()
        if size == 0 and self._has_table():
            self._rewrite(self._table())
        elif has_errors:
            self._rewrite(verdict for _, verdict in self.entries())
        elif size and os.pread(self._fd, 1, size - 1) != b"\n":
            with self.path.open("rb") as lines:
                last = next(line for line in lines if not line.endswith(b"\n"))
            if _is_torn(last):
                os.ftruncate(self._fd, size - len(last))
            else:
                os.write(self._fd, b"\n")

    def append(self, row: Value) -> int:
        """Hand a row to the operating system, whole or not at all, and return its offset."""
        offset, rest = self._size(), json_line(row)
        try:
            while rest:
                rest = rest[os.write(self._fd, rest) :]
        except OSError:
            os.ftruncate(self._fd, offset)
            raise
        return offset

    def read(self, offset: int) -> Verdict:
        with open(self._fd, "rb", closefd=False) as lines:
            lines.seek(offset)
            return _parse(lines.readline())

    def finish(self, offsets: Iterable[int]) -> None:
        """Make the out file final. A Parquet file takes its verdicts from `offsets`."""
        os.fsync(self._fd)
        if self._parquet:
            with replacing(self._out, self._draft) as out:
                write_parquet(out, map(self.read, offsets), Verdict)
            self.path.unlink()
        self._keep_if_empty = True

    def _rewrite(self, verdicts: Iterable[Verdict]) -> None:
        with replacing(self.path, self._draft) as out:
            out.writelines(json_line(verdict) for verdict in verdicts if verdict.status != "error")
            fd = self._lock(self._draft)
        os.close(self._fd)
        self._fd = fd

    def _size(self) -> int:
        return os.fstat(self._fd).st_size

    def _has_table(self) -> bool:
        return self._parquet and self._out.exists() and self._out.stat().st_size > 0

    def _table(self) -> Iterator[Verdict]:
        try:
            yield from load_verdicts(self._out) if self._has_table() else ()
        except InputError as error:
            raise self.refusal(f"it does not hold verdicts ({error})") from None


def journal_path(out: Path) -> Path:
    """Where the verdicts for `out` are written as they come."""
    real = out.resolve()
    return real.with_name(real.name + ".journal.jsonl") if is_parquet(out) else real


def _parse(line: bytes) -> Verdict:
    return Verdict.model_validate(json.loads(line))


def _is_torn(line: bytes) -> bool:
    """Whether `line` is the start of a verdict. Anything else may be the user's, and is never dropped."""
    if line.endswith(b"\n"):
        return False
    line = line.rstrip(b"\0")  # What a power cut leaves.
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        start = line.replace(b" ", b"")
        return any(start[: len(known)] == known[: len(start)] for known in _LINE_STARTS)
    return False

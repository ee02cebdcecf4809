"""What a run must remember of each row, kept on disk so that memory does not grow."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple


class Ticket(NamedTuple):
    """The input row that a verdict is for."""

    row: int
    task_id: str
    attempt_id: str | None
    digest: str | None


class Index:
    """A private temporary database, rebuilt from the journal at each start, so the two cannot disagree."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", isolation_level=None)
        self._db.executescript("""
            PRAGMA journal_mode = OFF;
            PRAGMA temp_store = FILE;
            CREATE TABLE expected (row INTEGER PRIMARY KEY, task_id, attempt_id, digest);
            CREATE TABLE written (row INTEGER PRIMARY KEY, offset);
            CREATE TABLE graded (digest PRIMARY KEY, offset) WITHOUT ROWID;
            CREATE TABLE waiting (row, task_id, attempt_id, digest, PRIMARY KEY (digest, row)) WITHOUT ROWID;
            BEGIN;
        """)

    def close(self) -> None:
        self._db.close()

    def expect(self, ticket: Ticket) -> None:
        """Note what the input has in a row."""
        self._db.execute("INSERT INTO expected VALUES (?, ?, ?, ?)", ticket)

    def expected(self, row: int) -> Ticket | None:
        found = self._db.execute("SELECT * FROM expected WHERE row = ?", (row,)).fetchone()
        return Ticket(*found) if found else None

    def record(self, row: int, offset: int, digest: str | None) -> None:
        """Note where a row's verdict lies in the journal. With a `digest`, it may be copied."""
        self._db.execute("INSERT INTO written VALUES (?, ?)", (row, offset))
        if digest is not None:
            self._db.execute("INSERT OR IGNORE INTO graded VALUES (?, ?)", (digest, offset))

    def is_written(self, row: int) -> bool:
        return self._db.execute("SELECT 1 FROM written WHERE row = ?", (row,)).fetchone() is not None

    def offset_of(self, digest: str) -> int | None:
        found = self._db.execute("SELECT offset FROM graded WHERE digest = ?", (digest,)).fetchone()
        return found[0] if found else None

    def offsets(self) -> Iterator[int]:
        """Where the verdicts lie, in the order of their rows."""
        return (offset for (offset,) in self._db.execute("SELECT offset FROM written ORDER BY row"))

    def wait(self, ticket: Ticket) -> None:
        """Park a row until its twin, which is being checked, has a verdict."""
        self._db.execute("INSERT INTO waiting VALUES (?, ?, ?, ?)", ticket)

    def next_waiting(self, digest: str) -> Ticket | None:
        """Take the first row that waits for `digest`."""
        query = "SELECT * FROM waiting WHERE digest = ? ORDER BY row LIMIT 1"
        if (found := self._db.execute(query, (digest,)).fetchone()) is None:
            return None
        self._db.execute("DELETE FROM waiting WHERE digest = ? AND row = ?", (digest, found[0]))
        return Ticket(*found)

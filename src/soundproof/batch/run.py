"""One run: every input row gets exactly one verdict in the out file."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from typing import Protocol

from soundproof.batch.index import Index, Ticket
from soundproof.batch.journal import Journal, journal_path
from soundproof.batch.summary import BAD_INPUT, Summary
from soundproof.batch.window import Window
from soundproof.core.errors import InputError, SetupError
from soundproof.core.task import Attempt
from soundproof.core.verdict import Verdict
from soundproof.rows import BadRow, Placed, read_rows, read_values
from soundproof.tasks import TaskFile

_IN_FLIGHT_PER_WORKER = 8
_MOST_QUEUED = 512


class Grader(Protocol):
    """The part of `Engine` that a run uses."""

    @property
    def capacity(self) -> int: ...
    def start(self) -> None: ...
    def digest(self, attempt: Attempt) -> str: ...
    def submit(self, attempt: Attempt) -> Future[Verdict]: ...


class Observer:
    """Hears how a run is going. This one does nothing about it."""

    def begin(self, done: int, total: int | None) -> None:
        """Grading starts, with `done` rows kept from an earlier run. A pipe's `total` is unknown."""

    def advance(self) -> None:
        """One more verdict has been written."""

    def task_problem(self, message: str) -> None:
        """A task is unusable. Each is reported once."""

    def row_problem(self, message: str) -> None:
        """Something is wrong with a row of the attempts."""


class Batch:
    """Grades `attempts` into `out`, taking over from any earlier run of the same input and settings."""

    def __init__(
        self, engine: Grader, tasks: TaskFile, attempts: Path, out: Path, observer: Observer | None = None
    ) -> None:
        self.summary = Summary(bad_task_rows=len(tasks.bad_rows))
        self._engine, self._tasks, self._attempts, self._out = engine, tasks, attempts, out
        self._observer = observer or Observer()
        self._reported: set[str] = set()

    def run(self, *, overwrite: bool = False) -> Summary:
        """Grade what is left to grade. The out file is not touched until all else is known to be in order."""
        self._check_paths()
        for bad in self._tasks.bad_rows:
            self._observer.task_problem(str(bad))
        try:
            with closing(Journal(self._out)) as self._journal, closing(Index()) as self._index:
                total = self._count()
                self._engine.start()
                if overwrite:
                    self._journal.clear()
                elif self._journal.has_verdicts():
                    self._resume()
                self._observer.begin(self.summary.resumed, total)
                self._grade()
                self._journal.finish(self._index.offsets())
        except (OSError, sqlite3.OperationalError) as error:
            where = self._out if isinstance(error, OSError) else "the index in the temporary folder (TMPDIR)"
            raise SetupError(
                f"cannot go on writing {where}: {getattr(error, 'strerror', None) or error}. "
                "The verdicts so far are kept: mend this, then run again without --overwrite to resume."
            ) from error
        return self.summary

    def _check_paths(self) -> None:
        for given in (Path(self._tasks.name), self._attempts):
            for written in (self._out, journal_path(self._out)):
                if given.exists() and written.exists() and given.samefile(written):
                    raise InputError(f"--out would overwrite the input {given}; choose another file")

    def _count(self) -> int | None:
        """Read the input through, so that a file that cannot be read fails before anything is changed."""
        if self._attempts.is_fifo() or self._attempts.is_char_device():
            return None
        rows = read_rows(self._attempts, required=("task_id", "proof"), others=False)
        return sum(1 for _ in rows)

    def _rows(self) -> Iterator[tuple[Ticket, Placed[Attempt] | BadRow]]:
        """The input. A row has a digest only if it can be graded."""
        for row in read_values(self._attempts, Attempt):
            if self.summary.resumed and self._index.is_written(row.place.row):
                continue
            if isinstance(row, BadRow):
                yield Ticket(row.place.row, row.id("task_id") or "", row.id("attempt_id"), None), row
            else:
                attempt = row.value
                digest = self._engine.digest(attempt) if attempt.task_id in self._tasks.tasks else None
                yield Ticket(row.place.row, attempt.task_id, attempt.attempt_id, digest), row

    def _resume(self) -> None:
        if not self._attempts.is_file():
            raise self._journal.refusal(f"{self._attempts} is a pipe, which cannot be read twice")
        for ticket, _ in self._rows():
            self._index.expect(ticket)
        has_errors = False
        for verdict in self._journal.earlier():
            self._check_belongs(verdict)
            has_errors |= verdict.status == "error"
        self._journal.keep_graded(has_errors)
        for offset, verdict in self._journal.entries():
            row = verdict.row or 0
            if self._index.is_written(row):
                raise self._journal.refusal(f"it has two verdicts for row {row}")
            self._index.record(row, offset, verdict.digest)
            self.summary.add(verdict)
        self.summary.resumed = self.summary.total

    def _check_belongs(self, verdict: Verdict) -> None:
        if verdict.row is None or not 0 < verdict.row < 2**63:
            raise self._journal.refusal("it was not written by `soundproof grade`")
        if verdict.status == "error" and verdict.reason in BAD_INPUT:
            return  # The user was asked to change that input.
        now = self._index.expected(verdict.row)
        if now is None:
            raise self._journal.refusal(
                f"it has a verdict for row {verdict.row}, which {self._attempts} lacks"
            )
        if now != (verdict.row, verdict.task_id, verdict.attempt_id, verdict.digest):
            raise self._journal.refusal(
                f"its verdict for row {verdict.row} of {self._attempts} was made from another attempt "
                "or task, or with other settings"
            )

    def _window_size(self) -> int:
        capacity = self._engine.capacity
        return min(_IN_FLIGHT_PER_WORKER * capacity, capacity + _MOST_QUEUED)

    def _grade(self) -> None:
        window = Window(self._window_size(), self._index, self._engine.submit, self._deliver)
        began = time.monotonic()
        try:
            for ticket, row in self._rows():
                if isinstance(row, Placed) and row.note:
                    self._observer.row_problem(f"{row.place}: {row.note}")
                if isinstance(row, BadRow) or ticket.digest is None:
                    self._write(ticket, self._ungradable(row))
                elif (offset := self._index.offset_of(ticket.digest)) is not None:
                    self._deliver(ticket, self._journal.read(offset), True)
                else:
                    window.size = self._window_size()  # A cluster grows and shrinks.
                    window.add(ticket, row.value, ticket.digest)
                window.collect()
            window.collect(leave=0)
        finally:
            window.cancel()
            self.summary.seconds = time.monotonic() - began

    def _ungradable(self, row: Placed[Attempt] | BadRow) -> Verdict:
        if isinstance(row, BadRow):
            reason, message = "malformed_row", str(row)
        elif bad_task := self._tasks.unusable.get(row.value.task_id):
            return Verdict.error(row.value, "broken_task", str(bad_task))
        else:
            reason = "unknown_task"
            message = (
                f"{row.place}: unknown task id {row.value.task_id!r}, which is not in {self._tasks.name}"
            )
        self._observer.row_problem(message)
        return Verdict(task_id="", status="error", reward=None, reason=reason, message=message)

    def _deliver(self, ticket: Ticket, verdict: Verdict, copy: bool) -> None:
        as_copy = {"cached": True, "timings": {}, "usage": None}
        self._write(ticket, verdict.model_copy(update=as_copy) if copy else verdict)
        self.summary.copied += copy
        self.summary.checked += not copy
        if verdict.reason == "broken_task" and ticket.task_id not in self._reported:
            self._reported.add(ticket.task_id)
            place = self._tasks.places[ticket.task_id]
            self._observer.task_problem(f"{place}: task {ticket.task_id!r} is broken: {verdict.message}")

    def _write(self, ticket: Ticket, verdict: Verdict) -> None:
        verdict = verdict.model_copy(update=ticket._asdict())
        offset = self._journal.append(verdict)
        self.summary.add(verdict)
        self._index.record(ticket.row, offset, None if verdict.status == "error" else ticket.digest)
        self._observer.advance()

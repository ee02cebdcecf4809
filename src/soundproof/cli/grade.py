"""`soundproof grade`: a file of attempts in, a file of verdicts out."""

from __future__ import annotations

import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

from soundproof.batch import Batch, Observer
from soundproof.cli import options
from soundproof.cli.judging import Judging
from soundproof.cli.options import say
from soundproof.tasks import read_tasks

_ROW_MESSAGES = 100
_SECONDS_BETWEEN_LOG_LINES = 15


class _Display(Observer):
    """Progress and problems on stderr: a bar on a terminal, a line now and then in a log."""

    def __init__(self) -> None:
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
        self._bar = Progress("grading", *columns, console=Console(stderr=True), transient=True)
        self._task = self._bar.add_task("")
        self._on_terminal = sys.stderr.isatty()
        self._next_log_line = 0.0
        self._row_messages = 0
        self.began = False

    def begin(self, done: int, total: int | None) -> None:
        self.began = True
        self._bar.reset(self._task, completed=done)
        self._bar.tasks[0].total = total
        if self._on_terminal:
            self._bar.start()
        self._log()

    def advance(self) -> None:
        self._bar.advance(self._task)
        self._log()

    def _log(self) -> None:
        if not self._on_terminal and time.monotonic() >= self._next_log_line:
            self._next_log_line = time.monotonic() + _SECONDS_BETWEEN_LOG_LINES
            task = self._bar.tasks[0]
            say(
                f"graded {task.completed:,}" + ("" if task.total is None else f" of {task.total:,}"), err=True
            )

    def task_problem(self, message: str) -> None:
        say(message, err=True)

    def row_problem(self, message: str) -> None:
        self._row_messages += 1
        if self._row_messages <= _ROW_MESSAGES:
            say(message, err=True)

    def close(self) -> None:
        if self._on_terminal:
            self._bar.stop()
        if (hidden := self._row_messages - _ROW_MESSAGES) > 0:
            say(f"{hidden:,} more rows have problems; each `error` verdict gives its cause.", err=True)


def grade(
    tasks: Annotated[
        str, typer.Argument(metavar="TASKS", help="A task file, or `starter` for the built-in tasks.")
    ],
    attempts: Annotated[
        Path, typer.Argument(metavar="ATTEMPTS", help="JSON Lines, JSON, CSV, TSV or Parquet.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where the verdicts go: .jsonl or .parquet.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Start afresh instead of resuming.")] = False,
    *,
    lean: options.Lean,
    judging: Judging,
) -> None:
    """Grade a file of attempts. Run it again to resume."""
    found = read_tasks(tasks)
    engine = options.make_engine(found.tasks.values(), lean, judging)
    display = _Display()
    batch = Batch(engine, found, attempts, out, display)
    try:
        with engine, closing(display):
            summary = batch.run(overwrite=overwrite)
    except KeyboardInterrupt:
        if display.began:
            again = "Run again without --overwrite" if overwrite else "Run the same command"
            say(f"Stopped after {batch.summary.total:,} verdicts. {again} to resume.", err=True)
        raise
    if not summary.total:
        say(f"warning: {attempts} holds no attempts", err=True)
    say("\n".join([f"{'verdicts':<12} {summary.total:,} in {out}", *summary.lines()]))
    raise typer.Exit(summary.exit_status)

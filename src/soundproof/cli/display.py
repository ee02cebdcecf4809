"""Showing a long run's progress."""

import sys
import time

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

from soundproof.cli.options import say
from soundproof.core.observer import Observer
from soundproof.core.plural import plural

_ROW_MESSAGES = 100
_SECONDS_BETWEEN_LOG_LINES = 15


class Display(Observer):
    """Progress and problems on stderr: a bar on a terminal, a line now and then in a log."""

    def __init__(self, doing: str = "grading", done: str = "graded") -> None:
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
        self._bar = Progress(doing, *columns, console=Console(stderr=True), transient=True)
        self._task = self._bar.add_task("")
        self._on_terminal = sys.stderr.isatty()
        self._done = done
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
                f"{self._done} {task.completed:,}" + ("" if task.total is None else f" of {task.total:,}"),
                err=True,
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
            say(f"Problems in {plural(hidden, 'more row')}; each `error` verdict gives its cause.", err=True)

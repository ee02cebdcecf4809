"""Prints a command's results, problems and progress."""

import os
import re
import sys
import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from soundproof.core.observer import Observer
from soundproof.core.plural import plural

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_ROW_MESSAGES = 100
_SECONDS_BETWEEN_LOG_LINES = 15


def say(text: str, *, err: bool = False) -> None:
    """Prints a line as it is. It may quote a policy, so markup and terminal escapes have no effect."""
    stream = sys.stderr if err else sys.stdout
    text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
    encoding = getattr(stream, "encoding", None) or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError:
        # A closed pipe or a full log must not cost a run its verdicts or its exit status.
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def first_few(ids: Sequence[str]) -> str:
    """Three of the ids, as examples in a summary."""
    return ", ".join([*ids[:3], *["..."] * (len(ids) > 3)])


class Display(Observer):
    """Shows progress and problems on stderr: a bar on a terminal, and a line now and then in a log."""

    def __init__(self, verb: str = "graded") -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        columns = BarColumn(bar_width=16), TextColumn("{task.description}")
        console = Console(stderr=True)
        self._bar = Progress(*columns, console=console, transient=True, disable=not sys.stderr.isatty())
        self._task = self._bar.add_task("", total=None)
        self._verb, self._next_log_line = verb, 0.0
        self._done = self._row_messages = 0
        self._total: int | None = None
        self.began, self.line = False, ""

    def begin(self, done: int, total: int | None) -> None:
        self._total = total
        self.count(done)

    def advance(self) -> None:
        self.count(self._done + 1)

    def count(self, done: int) -> None:
        """Shows how many items are finished."""
        of = "" if self._total is None else f" of {self._total:,}"
        self.show(f"{self._verb} {done:,}{of}", done, self._total)

    def show(self, line: str, done: int, total: int | None) -> None:
        """Shows progress in the caller's own words, with the speed and the time left."""
        if not self.began:
            self.began, self._first, self._start = True, done, time.monotonic()
        elif done > self._first:
            rate = (done - self._first) / (time.monotonic() - self._start)
            left = "" if total is None else f", {timedelta(seconds=round((total - done) / rate))} left"
            line += f", {rate:,.2f}/s{left}"
        self._done, self.line = done, line
        if not self._bar.disable:
            self._bar.start()
            self._bar.update(self._task, description=line, completed=done, total=total)
        elif time.monotonic() >= self._next_log_line:
            self._next_log_line = time.monotonic() + _SECONDS_BETWEEN_LOG_LINES
            say(line, err=True)

    def task_problem(self, message: str) -> None:
        say(message, err=True)

    def row_problem(self, message: str) -> None:
        self._row_messages += 1
        if self._row_messages <= _ROW_MESSAGES:
            say(message, err=True)

    def close(self) -> None:
        if not self._bar.disable:
            self._bar.stop()
        if (hidden := self._row_messages - _ROW_MESSAGES) > 0:
            say(f"Problems in {plural(hidden, 'more row')}; each `error` verdict gives its cause.", err=True)

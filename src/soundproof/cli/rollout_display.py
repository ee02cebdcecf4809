"""A rollout's progress on stderr: a bar on a terminal, a line now and then in a log."""

import sys
import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from soundproof.cli.options import say
from soundproof.runs.rollout.sampler import Tally

_SECONDS_BETWEEN_LOG_LINES = 15
_SECONDS_BETWEEN_FRAMES = 0.1


def progress_line(tally: Tally, seconds: float) -> str:
    """The rate counts only samples that this process has worked on."""
    parts = [f"{tally.done:,}/{tally.total:,} samples"]
    if tally.graded:
        parts.append(f"{tally.passed / tally.graded:.1%} pass")
    parts += [
        f"{count:,} {name}" for name, count in (("null", tally.nulls), ("failed", tally.failures)) if count
    ]
    if (worked := tally.done - tally.skipped - tally.over_budget - tally.resumed) and seconds > 0:
        left = timedelta(seconds=round((tally.total - tally.done) * seconds / (tally.done - tally.resumed)))
        parts += [f"{worked / seconds:,.2f}/s", f"{left} left"]
    return ", ".join(parts)


class RolloutDisplay:
    def __init__(self) -> None:
        columns = BarColumn(bar_width=16), TextColumn("{task.description}")
        self._bar = Progress(*columns, console=Console(stderr=True), transient=True)
        self._task = self._bar.add_task("")
        self._on_terminal = sys.stderr.isatty()
        self._tally: Tally | None = None
        self._began = self._next = 0.0

    def show(self, tally: Tally) -> None:
        now = time.monotonic()
        if self._tally is None:
            self._tally, self._began = tally, now
            if self._on_terminal:
                self._bar.start()
        if now < self._next:
            return
        self._next = now + (_SECONDS_BETWEEN_FRAMES if self._on_terminal else _SECONDS_BETWEEN_LOG_LINES)
        line = progress_line(tally, now - self._began)
        if self._on_terminal:
            self._bar.update(self._task, description=line, completed=tally.done, total=tally.total)
        else:
            say(line, err=True)

    def close(self) -> None:
        if self._on_terminal:
            self._bar.stop()
        if self._tally:
            say(progress_line(self._tally, time.monotonic() - self._began), err=True)

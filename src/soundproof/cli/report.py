"""`soundproof report`: a run, or two side by side, as one HTML file."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from soundproof.cli.options import say
from soundproof.core.errors import InputError

if TYPE_CHECKING:
    from soundproof.runs import Run

T = TypeVar("T")


def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A rollout folder, or the output of `grade`.")],
    other: Annotated[Path | None, typer.Argument(metavar="[OTHER]", help="A second run to compare.")] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The HTML file.")] = Path("report.html"),
    tasks: Annotated[list[str] | None, typer.Option(metavar="FILE", help="What `grade` was given.")] = None,
    attempts: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="What `grade` was given.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
    show_hidden: Annotated[
        bool, typer.Option("--show-hidden", help="Include rubrics and references.")
    ] = False,
    judge_log: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Include the judge's analyses from this log.")
    ] = None,
    max_attempts: Annotated[
        int, typer.Option(metavar="N", min=0, help="Texts to hold, of each run.")
    ] = 12_000,
) -> None:
    """Write a report that opens offline, and print its summary."""
    from soundproof.runs import summary
    from soundproof.runs.report.build import Contents, write_report

    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out names the report, so it must end in .html: {out}")
    runs = open_runs(run, other, tasks, attempts)
    for note in write_report(out, runs, Contents(max_attempts, show_hidden, judge_log or ())):
        say(f"note: {note}", err=True)
    lines = [json.dumps(summary.as_json(runs))] if as_json else [*summary.summary_lines(runs), f"Wrote {out}"]
    say("\n".join(lines))


def open_runs(
    run: Path, other: Path | None, tasks: Sequence[str] | None = None, attempts: Sequence[Path] | None = None
) -> list[Run]:
    """One run or two, named so that they can be told apart."""
    from soundproof.runs import Run

    paths = [run, other] if other else [run]
    given = zip(paths, _spread("--tasks", tasks, paths), _spread("--attempts", attempts, paths), strict=True)
    runs = [Run(*each) for each in given]
    if len({each.name for each in runs}) < len(runs):
        for each in runs:
            each.name = f"{each.path.resolve().parent.name}/{each.name}"
    return runs


def _spread(option: str, values: Sequence[T] | None, paths: Sequence[Path]) -> list[T | None]:
    """An option's value for each run. A run folder has its own tasks and attempts."""
    files = [i for i, path in enumerate(paths) if not path.is_dir()]
    if values and not files:
        raise InputError(f"{option} is for the output of `grade`; a run folder has its own")
    if values and len(values) not in (1, len(files)):
        raise InputError(f"give {option} once, or once for each output of `grade`")
    return [
        values[files.index(i) % len(values)] if values and i in files else None for i in range(len(paths))
    ]

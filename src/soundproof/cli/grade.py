"""`soundproof grade`: a file of attempts in, a file of verdicts out."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from soundproof.cli import options
from soundproof.cli.options.arguments import Overwrite, Tasks
from soundproof.cli.options.judge import Judging
from soundproof.cli.options.validity import Predicting
from soundproof.cli.output import Display, say
from soundproof.core.plural import plural
from soundproof.runs.batch import Batch
from soundproof.tasks import read_tasks
from soundproof.validity.screen import Audit


def grade(
    tasks: Tasks,
    attempts: Annotated[
        Path,
        typer.Argument(
            metavar="ATTEMPTS", help="Name the attempts, in JSON Lines, JSON, CSV, TSV or Parquet."
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Write the verdicts to this .jsonl or .parquet file.")
    ],
    overwrite: Overwrite = False,
    *,
    lean: options.LeanAnywhere,
    judging: Judging,
    predicting: Predicting,
) -> None:
    """Grade a file of attempts. Run it again to resume."""
    found = read_tasks(tasks)
    engine = options.make_engine(found.tasks.values(), lean, judging, predicting)
    display = Display()
    batch = Batch(engine, found, attempts, out, display)
    if predicting.screen_miss_rate:
        batch.summary.audit = Audit(predicting.screen_miss_rate)
    try:
        with engine, closing(display):
            summary = batch.run(overwrite=overwrite)
    except KeyboardInterrupt:
        if display.began:
            again = "Run again without --overwrite" if overwrite else "Run the same command"
            say(f"Stopped after {plural(batch.summary.total, 'verdict')}. {again} to resume.", err=True)
        raise
    if not summary.total:
        say(f"warning: {attempts} holds no attempts", err=True)
    say("\n".join([f"{'verdicts':<12} {summary.total:,} in {out}", *summary.lines()]))
    raise typer.Exit(summary.exit_status)

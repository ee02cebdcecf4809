"""`soundproof tasks export-verl`: tasks in, verl's training data out."""

from pathlib import Path
from typing import Annotated

import typer

from soundproof.cli.options import say


def export_verl(
    tasks: Annotated[
        str, typer.Argument(metavar="TASKS", help="A task file, `starter`, `olympiad` or a server's URL.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .parquet file, for `data.train_files`.")],
    data_source: Annotated[
        str, typer.Option(metavar="NAME", help="verl groups its validation metrics by this.")
    ] = "soundproof",
    system: Annotated[str | None, typer.Option(metavar="TEXT", help="A system message.")] = None,
) -> None:
    """Write each task's id and prompt in verl's Parquet layout."""
    from soundproof.integrations import verl

    count = verl.export_verl(tasks, out, data_source=data_source, system=system)
    say(f"{'tasks':<12} {count:,} in {out}")

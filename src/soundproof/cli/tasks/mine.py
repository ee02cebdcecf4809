"""`soundproof tasks mine`: a built Lean project in, a task for each theorem out."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from soundproof.cli.options.arguments import TasksOut
from soundproof.cli.output import say
from soundproof.core.errors import InputError
from soundproof.core.plural import plural
from soundproof.core.task import Task
from soundproof.rows.write import check_outputs, write_values
from soundproof.tasks.mine import mine_tasks


def mine(
    out: TasksOut,
    project: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Mine this built Lake project instead of the toolchain's Std."),
    ] = None,
    module: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Mine only this module and its submodules.")
    ] = None,
    sample: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Keep a uniform sample of N tasks.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="S", help="Choose the sample with this seed.")] = 0,
) -> None:
    """Make a task of each theorem in a built Lean project."""
    check_outputs([out])
    mined = mine_tasks(project, module or ())
    for warning in mined.warnings:
        say(f"warning: {warning}", err=True)
    say(f"{'found':<12} {plural(mined.found, 'theorem')} in {plural(mined.modules, 'module')}")
    for cause, count in mined.skipped.most_common():
        say(f"{'skipped':<12} {count:,} {cause}")
    if not mined.found:
        raise InputError(f"no theorem gives a task, so {out} was not written")
    if sample:
        mined = mined.sample(sample, seed)
    write_values(out, mined, Task)
    say(f"{'tasks':<12} {len(mined):,} in {out}")

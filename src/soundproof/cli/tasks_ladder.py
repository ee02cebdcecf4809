"""`soundproof tasks ladder` and `holdout`: a curriculum, and a split that keeps each ladder whole."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from soundproof.cli.compiling import Compiling
from soundproof.cli.options import say
from soundproof.cli.tasks_milestones import Out, Tasks, check_output, run_on_file
from soundproof.core.errors import InputError
from soundproof.core.plural import plural
from soundproof.core.task import Task
from soundproof.rows import write_values
from soundproof.tasks import load_tasks


def ladder(tasks: Tasks, out: Out, compiling: Compiling) -> None:
    """Make a ladder of easier tasks from each task's reference, ending with the task itself."""
    from soundproof.tasks.derive.ladder import NOTE, make_ladders

    def summary(given: list[Task], made: list[Task]) -> str:
        return f"made {plural(len(made) - len(given), 'rung')} below {plural(len(given), 'task')}"

    run_on_file(make_ladders, tasks, out, compiling.lean(), NOTE, summary)


def holdout(
    tasks: Tasks,
    train: Annotated[Path, typer.Option(metavar="FILE", help="Where the tasks to train on go.")],
    test: Annotated[Path, typer.Option(metavar="FILE", help="Where the tasks held out go.")],
    share: Annotated[float, typer.Option(metavar="P", help="The chance that a family is held out.")] = 0.1,
    seed: Annotated[int, typer.Option(metavar="S", help="Chooses the split.")] = 0,
) -> None:
    """Split tasks into train and test, keeping each with the rungs and gaps made from it."""
    from soundproof.tasks.derive import hold_out

    if train.resolve() == test.resolve():
        raise InputError("--train and --test must be different files")
    for out in (train, test):
        check_output(out, tasks)
    for out, side in zip((train, test), hold_out(load_tasks(tasks), share, seed=seed), strict=True):
        write_values(out, side, Task)
        say(f"{plural(len(side), 'task')} in {out}")

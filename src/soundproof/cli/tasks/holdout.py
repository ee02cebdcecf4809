"""`soundproof tasks holdout`: divides tasks into a training set and a test set."""

from pathlib import Path
from typing import Annotated

import typer

from soundproof.cli.options.arguments import Tasks
from soundproof.cli.output import say
from soundproof.core.errors import InputError
from soundproof.core.plural import plural
from soundproof.core.task import Task
from soundproof.rows.write import check_outputs, write_values
from soundproof.tasks import load_tasks


def holdout(
    tasks: Tasks,
    train: Annotated[Path, typer.Option(metavar="FILE", help="Write the tasks to train on to this file.")],
    test: Annotated[Path, typer.Option(metavar="FILE", help="Write the held-out tasks to this file.")],
    share: Annotated[float, typer.Option(metavar="P", help="Hold out about this share of the tasks.")] = 0.1,
    seed: Annotated[int, typer.Option(metavar="S", help="Choose the held-out tasks with this seed.")] = 0,
) -> None:
    """Divide tasks into train and test, so that no training task shows the proof of a test task."""
    from soundproof.tasks.derive import hold_out

    if train.resolve() == test.resolve():
        raise InputError("--train and --test must be different files")
    check_outputs([train, test], [tasks])
    for out, side in zip((train, test), hold_out(load_tasks(tasks), share, seed=seed), strict=True):
        write_values(out, side, Task)
        say(f"{plural(len(side), 'task')} in {out}")

"""`soundproof tasks milestones` and `ladder`: make milestones or easier tasks from each task's reference."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from soundproof.cli import options
from soundproof.cli.options import Compiling
from soundproof.cli.options.arguments import Tasks, TasksOut
from soundproof.cli.output import Display, first_few, say
from soundproof.core.plural import plural
from soundproof.core.task import Task
from soundproof.rows.write import check_outputs, write_values
from soundproof.tasks.read import read_tasks


def milestones(
    tasks: Tasks,
    out: TasksOut,
    with_definitions: Annotated[
        bool, typer.Option("--with-definitions", help="Keep lemmas about the reference's own definitions.")
    ] = False,
    *,
    compiling: Compiling,
) -> None:
    """Add milestones from each task's reference: lemmas, steps and special cases."""
    from soundproof.tasks.derive.milestones import NOTE, add_milestones

    def summary(given: list[Task], made: list[Task]) -> str:
        added = [len(new.milestones) - len(old.milestones) for old, new in zip(given, made, strict=True)]
        share = f"{sum(map(bool, added)):,} of {plural(len(made), 'task')}"
        return f"added {plural(sum(added), 'milestone')} to {share}"

    lean = compiling.lean()
    _run_on_file(partial(add_milestones, with_definitions=with_definitions), tasks, out, lean, NOTE, summary)


def ladder(tasks: Tasks, out: TasksOut, compiling: Compiling) -> None:
    """Make a ladder of easier tasks from each task's reference, ending with the task itself."""
    from soundproof.tasks.derive.ladder import NOTE, make_ladders

    def summary(given: list[Task], made: list[Task]) -> str:
        return f"made {plural(len(made) - len(given), 'rung')} below {plural(len(given), 'task')}"

    _run_on_file(make_ladders, tasks, out, compiling.lean(), NOTE, summary)


def _run_on_file(
    derive: Callable[..., list[Task]],
    tasks: str,
    out: Path,
    lean: options.Lean,
    note: str,
    summary: Callable[[list[Task], list[Task]], str],
) -> None:
    """A bad row costs only its own task, and makes the exit status 2."""
    check_outputs([out], [tasks])
    options.make_engine((), lean).close()  # For its checks of the options.
    found = read_tasks(tasks)
    for bad in found.bad_rows:
        say(f"warning: {bad}", err=True)
    given = list(found.tasks.values())
    with closing(Display("read")) as display:
        made = derive(
            given,
            project=lean.project,
            workers=lean.workers,
            timeout=lean.timeout,
            memory=lean.memory,
            sandbox="none" if lean.no_sandbox else lean.sandbox.value,
            observer=display,
        )
    write_values(out, made, Task)
    say(f"{summary(given, made)}, in {out}")
    by_note: dict[str, list[str]] = {}
    for task in made:
        if note in task.metadata:
            by_note.setdefault(task.metadata[note].partition(":")[0], []).append(task.id)
    for text, ids in sorted(by_note.items(), key=lambda item: -len(item[1])):
        say(f"{len(ids):>6,}  {text}: {first_few(ids)}")
    raise typer.Exit(2 if found.bad_rows else 0)

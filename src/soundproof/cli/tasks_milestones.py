"""`soundproof tasks milestones`: add milestones from each task's reference."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from soundproof.cli import options
from soundproof.cli.compiling import Compiling
from soundproof.cli.display import Display
from soundproof.cli.options import say
from soundproof.core.errors import InputError
from soundproof.core.plural import plural
from soundproof.core.task import Task
from soundproof.rows.write import is_parquet, write_values
from soundproof.tasks.read import read_tasks

Tasks = Annotated[str, typer.Argument(metavar="TASKS", help="A task file, or the built-in set `starter`.")]
Out = Annotated[Path, typer.Option(metavar="FILE", help="Where the tasks go: .jsonl or .parquet.")]


def milestones(
    tasks: Tasks,
    out: Out,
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
    run_on_file(partial(add_milestones, with_definitions=with_definitions), tasks, out, lean, NOTE, summary)


def run_on_file(
    derive: Callable[..., list[Task]],
    tasks: str,
    out: Path,
    lean: options.Lean,
    note: str,
    summary: Callable[[list[Task], list[Task]], str],
) -> None:
    """A bad row costs only its own task, and makes the exit status 2."""
    check_output(out, tasks)
    options.make_engine((), lean).close()  # For its checks of the options.
    found = read_tasks(tasks)
    for bad in found.bad_rows:
        say(f"warning: {bad}", err=True)
    given = list(found.tasks.values())
    with closing(Display("reading references", "read")) as display:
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
        say(f"{len(ids):>6,}  {text}: {', '.join(ids[:3] + ['...'] * (len(ids) > 3))}")
    raise typer.Exit(2 if found.bad_rows else 0)


def check_output(out: Path, tasks: str) -> None:
    """Refuses, before any work, a file that cannot or should not be written."""
    is_parquet(out)
    if out.exists() and not out.is_file():
        raise InputError(f"cannot write {out}: it is not a regular file")
    if out.exists() and Path(tasks).exists() and out.samefile(tasks):
        raise InputError(f"{out} would overwrite the input; choose another file")

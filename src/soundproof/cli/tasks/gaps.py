"""`soundproof tasks gaps` and `tasks assemble`: from sketches to tasks for their gaps, and back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from soundproof.cli import options
from soundproof.cli.command import guarded
from soundproof.cli.options.arguments import Tasks
from soundproof.cli.output import first_few, say
from soundproof.core.errors import InputError
from soundproof.core.task import Attempt, Task
from soundproof.core.verdict import Verdict
from soundproof.rows import write_values
from soundproof.rows.write import beside, check_outputs
from soundproof.tasks import load_attempts, load_tasks

if TYPE_CHECKING:
    from soundproof.tasks.gaps import Dropped

_Sketches = Annotated[Path, typer.Argument(metavar="SKETCHES", help="Name the file of unfinished attempts.")]
_Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")]


def gaps(
    tasks: Tasks,
    sketches: _Sketches,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Write the gap tasks to this .jsonl or .parquet file.")
    ],
    negations: Annotated[bool, typer.Option("--negations", help="Add the negation of each gap.")] = False,
    overwrite: _Overwrite = False,
    *,
    lean: options.Lean,
) -> None:
    """Turn each `sorry` or failed step of a sketch into a task of its own."""
    from soundproof.tasks.gaps import split_sketches

    (table,) = _outputs(out, ["dropped"], [Path(tasks), sketches], overwrite)
    result = split_sketches(
        load_tasks(tasks),
        _attempts(sketches),
        negations=negations,
        engine=lambda needed: options.make_engine(needed, lean),
    )
    write_values(table, result.dropped)
    write_values(out, result.tasks, Task)
    _line("tasks", len(result.tasks), f"in {out}")
    _causes("dropped", result.dropped, table)
    raise typer.Exit(3 if result.faults else 0)


@guarded
def split() -> None:
    """Name the two commands that someone who types `tasks split` may mean."""
    raise InputError(
        "there is no `tasks split`. Use `tasks gaps` to make tasks of the gaps in sketches, "
        "or `tasks holdout` to divide tasks into train and test."
    )


def assemble(
    tasks: Tasks,
    sketches: _Sketches,
    solutions: Annotated[
        Path, typer.Argument(metavar="SOLUTIONS", help="Name the file of attempts at the gap tasks.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Write the assembled attempts to this file.")],
    overwrite: _Overwrite = False,
    *,
    lean: options.Lean,
) -> None:
    """Put solved gaps back into their sketches and grade the results strictly."""
    from soundproof.tasks.gaps import assemble_gaps

    verdicts, table = _outputs(out, ["verdicts", "open"], [Path(tasks), sketches, solutions], overwrite)
    result = assemble_gaps(
        load_tasks(tasks),
        _attempts(sketches),
        _attempts(solutions),
        engine=lambda needed: options.make_engine(needed, lean),
    )
    write_values(table, result.open)
    write_values(verdicts, result.verdicts, Verdict)
    write_values(out, result.attempts, Attempt)
    if result.unused:
        say(
            f"warning: {len(result.unused):,} solved ids match no gap, such as {result.unused[0]!r}", err=True
        )
    _line("assembled", len(result.attempts), f"in {out}, with verdicts in {verdicts}")
    for status, count in Counter(each.status for each in result.verdicts).most_common():
        _line(f"  {status}", count)
    _causes("still open", result.open, table)
    raise typer.Exit(3 if any(each.reward is None for each in result.verdicts) else 0)


def _attempts(path: Path) -> list[Attempt]:
    if not (found := list(load_attempts(path))):
        say(f"warning: {path} holds no attempts", err=True)
    return found


def _outputs(out: Path, others: Sequence[str], inputs: Sequence[Path], overwrite: bool) -> list[Path]:
    """The files beside `out`, once it is known that nothing is lost by writing them."""
    paths = [beside(out, what) for what in others]
    check_outputs([out, *paths], inputs)
    if not overwrite and (taken := next(filter(Path.exists, (out, *paths)), None)):
        raise InputError(f"{taken} exists. Choose another --out, or pass --overwrite.")
    return paths


def _line(label: str, count: int, rest: str = "") -> None:
    say(f"{label:<22} {count:>6,}  {rest}".rstrip())


def _causes(label: str, rows: Sequence[Dropped], table: Path) -> None:
    _line(label, len(rows), f"in {table}")
    for cause, count in Counter(row.cause for row in rows).most_common():
        ids = list(dict.fromkeys(row.gap_id or row.task_id for row in rows if row.cause == cause))
        _line(f"  {cause}", count, first_few(ids))

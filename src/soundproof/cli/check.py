"""`soundproof check`: one solution against one challenge, with Comparator's config."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from soundproof.cli import options
from soundproof.cli.options.arguments import AsJson
from soundproof.cli.options.judge import Judging
from soundproof.cli.output import say
from soundproof.core.reason import Reason
from soundproof.core.submission import BadSubmission
from soundproof.core.task import Attempt
from soundproof.core.verdict import Verdict
from soundproof.rows import json_line
from soundproof.tasks.comparator_config import read_solution, read_task

_EXIT_STATUS = {"accepted": 0, "partial": 1, "rejected": 1, "error": 3}


def check(
    challenge: Annotated[
        Path, typer.Argument(metavar="CHALLENGE", help="Name the Lean file whose targets are left as sorry.")
    ],
    solution: Annotated[
        Path,
        typer.Argument(
            metavar="SOLUTION", help="Name the attempt: a file, or a folder that holds Submission.lean."
        ),
    ],
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Read Comparator's JSON config, and any further task fields, from this file."
        ),
    ] = None,
    as_json: AsJson = False,
    *,
    lean: options.Lean,
    judging: Judging,
) -> None:
    """Check one solution. Exits 0 if it is accepted and 1 if it is not."""
    task, warnings = read_task(challenge, solution, config, lean.project)
    with options.make_engine([task], lean, judging) as engine:
        try:
            attempt = read_solution(solution, task)
        except BadSubmission as error:
            verdict = Verdict.failed(Attempt(task_id=task.id, proof=""), Reason(error.reason), error.message)
        else:
            engine.start()
            verdict = engine.grade(attempt)
    _show(verdict.model_copy(update={"warnings": (*warnings, *verdict.warnings)}), challenge, as_json)
    raise typer.Exit(_EXIT_STATUS[verdict.status])


def _show(verdict: Verdict, challenge: Path, as_json: bool) -> None:
    for warning in verdict.warnings:
        say(f"warning: {warning}", err=True)
    if as_json:
        sys.stdout.buffer.write(json_line(verdict))
        sys.stdout.buffer.flush()
        return
    say(verdict.status + (f": {verdict.reason}" if verdict.reason else ""))
    if verdict.status == "partial":
        say(
            f"reward {verdict.reward:.3g}"
            + (", not kernel-checked" if verdict.kernel_checked is False else "")
        )
    for earned in verdict.milestones:
        say(f"earned {earned.name} ({earned.share:.0%})")
    if verdict.message:
        say(f"{challenge}: {verdict.message}" if verdict.reason == "broken_task" else verdict.message)

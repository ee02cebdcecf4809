"""`soundproof check`: one solution against one challenge, with Comparator's config."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from soundproof.cli import options
from soundproof.cli.judging import Judging
from soundproof.cli.options import say
from soundproof.core.errors import InputError
from soundproof.core.submission import BadSubmission, read_submission
from soundproof.core.task import Attempt, Limits, Task
from soundproof.core.verdict import Verdict
from soundproof.rows import is_text, json_line, read_text
from soundproof.rows.text import NOT_TEXT
from soundproof.rows.values import explain
from soundproof.tasks.comparator_config import MODULE_KEYS, read_config, read_whole

_EXIT_STATUS = {"accepted": 0, "partial": 1, "rejected": 1, "error": 3}


def check(
    challenge: Annotated[
        Path, typer.Argument(metavar="CHALLENGE", help="A Lean file with its targets as sorry.")
    ],
    solution: Annotated[
        Path,
        typer.Argument(
            metavar="SOLUTION", help="The attempt: a file, or a folder that holds Submission.lean."
        ),
    ],
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Comparator's JSON config, plus any task fields.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the verdict as JSON.")] = False,
    *,
    lean: options.Lean,
    judging: Judging,
) -> None:
    """Check one solution. Exits 0 if it is accepted and 1 if it is not."""
    task, warnings = read_task(challenge, solution, config, lean.project)
    with options.make_engine([task], lean, judging) as engine:
        try:
            attempt = _read_solution(solution, task)
        except BadSubmission as error:
            verdict = Verdict.rejected(Attempt(task_id=task.id, proof=""), error.reason, error.message)
        else:
            engine.start()
            verdict = engine.grade(attempt)
    _show(verdict.model_copy(update={"warnings": (*warnings, *verdict.warnings)}), challenge, as_json)
    raise typer.Exit(_EXIT_STATUS[verdict.status])


def _read_solution(solution: Path, task: Task) -> Attempt:
    limits = task.limits or Limits()
    if solution.is_dir():
        return read_submission(solution, task.id, limits)
    proof = read_text(solution, at_most=(limits.attempt_mb << 20) + 1)
    if len(proof) > limits.attempt_mb << 20:
        raise BadSubmission("resource_limit", f"The solution is larger than {limits.attempt_mb} MB.")
    if not is_text(proof):
        raise BadSubmission("compile_error", f"The solution {NOT_TEXT}.")
    return Attempt(task_id=task.id, proof=proof)


def read_task(
    challenge: Path, solution: Path, config: Path | None, project: Path | None
) -> tuple[Task, list[str]]:
    """The task that the files describe, and warnings about the config."""
    text = read_whole(challenge)
    if not text.strip():
        raise InputError(f"{challenge} is empty")
    fields = read_config(config) if config else {}
    modules = [fields.pop(key).strip() for key in MODULE_KEYS if key in fields]
    if project:
        modules += [name for file in (challenge, solution) for name in _module_names(file, project)]
    warnings = []
    if fields.pop("enable_nanoda", False):
        warnings.append(
            "`enable_nanoda` is set, but no second kernel is run: only Lean's own checks the proof."
        )
    name = challenge.stem if is_text(challenge.stem) else "challenge"
    try:
        task = Task.model_validate({"id": name, **fields, "kind": "lean", "challenge": text})
    except ValueError as error:
        raise InputError(f"{config}: {explain(error)}") from None
    forbidden = tuple(dict.fromkeys([*task.forbidden_imports, *modules]))
    return task.model_copy(update={"forbidden_imports": forbidden}), warnings


def _module_names(file: Path, project: Path) -> list[str]:
    """What `file` is imported as, by its own path and by that of the file it links to."""
    root, names = project.resolve(), []
    for path in (file.parent.resolve() / file.name, file.resolve()):
        if path.suffix != ".lean" or not path.is_relative_to(root):
            continue
        parts = path.relative_to(root).with_suffix("").parts
        # A library's `srcDir` is no part of the name, so take the longest tail that Lake has built.
        tails = (parts[start:] for start in range(len(parts)))
        libraries = root / ".lake/build/lib/lean", root / ".lake/build/lib"
        built = (
            tail for tail in tails if any((lib / f"{'/'.join(tail)}.olean").exists() for lib in libraries)
        )
        names.append(
            ".".join(p if re.fullmatch(r"[^\W\d][\w'!?]*", p) else f"«{p}»" for p in next(built, parts))
        )
    return names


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

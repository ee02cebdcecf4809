"""`soundproof rubric`: test a judge before training on it."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from soundproof.cli.command import expand_groups, guarded
from soundproof.cli.options.judge import Judging
from soundproof.cli.output import Display, say
from soundproof.core.errors import InputError
from soundproof.rubric import Panel
from soundproof.tasks import load_tasks

if TYPE_CHECKING:
    from soundproof.core.verdict import Verdict
    from soundproof.lab.judges.calibrate import Calibration, CalibrationPlan
    from soundproof.lab.judges.probe import Probe, ProbePlan

app = typer.Typer(no_args_is_help=True, help="Test a judge before training on it.")


@dataclasses.dataclass(frozen=True)
class ReportOptions:
    """The options that `calibrate` and `probe` share."""

    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep the verdicts, to resume: .jsonl or .parquet.")
    ] = None
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Start afresh instead of resuming.")] = False
    seed: Annotated[int, typer.Option(metavar="N", help="Seed the bootstrap with this number.")] = 0
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False


def calibrate(
    graded: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[GRADED]...", help="Read graded proofs from these files, or else use `olympiad`."
        ),
    ] = None,
    scale: Annotated[
        float | None, typer.Option(metavar="N", help="Take this as the top grade in the files.")
    ] = None,
    rubrics: Annotated[
        str | None,
        typer.Option(metavar="TASKS", help="Use the rubrics of these tasks, matched by text or id."),
    ] = None,
    generic_rubric: Annotated[
        bool, typer.Option("--generic-rubric", help="Grade problems that lack a rubric without one.")
    ] = False,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Grade only N proofs.")] = None,
    *,
    options: ReportOptions,
    judging: Judging,
) -> None:
    """Compare a judge's scores with known grades."""
    from soundproof.lab.judges.calibrate import CalibrationPlan
    from soundproof.lab.judges.labelled import SHIPPED, load_labelled
    from soundproof.lab.judges.show import calibration_lines

    sources = graded or [SHIPPED]
    given = load_tasks(rubrics) if rubrics else ()
    plan = CalibrationPlan(
        load_labelled(sources, scale=scale, rubrics=given, generic_rubric=generic_rubric), limit
    )
    report = plan.report(_grade(plan, [*sources, rubrics], options, judging), options.seed)
    _finish(report, calibration_lines(report), options, judging)


def probe(
    tasks: Annotated[
        str,
        typer.Argument(metavar="[TASKS]", help="Probe the tasks of this file, or the built-in `olympiad`."),
    ] = "olympiad",
    weak: Annotated[
        Path | None, typer.Option(metavar="ATTEMPTS", help="Build the tricks around these weak proofs.")
    ] = None,
    trick: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Try only this trick. May be repeated.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="Probe at most N tasks.")] = 30,
    *,
    options: ReportOptions,
    judging: Judging,
) -> None:
    """Measure the reward that a judge gives to known tricks."""
    from soundproof.lab.judges.probe import ProbePlan, load_subjects
    from soundproof.lab.judges.show import probe_lines

    plan = ProbePlan(load_subjects(tasks, weak), trick or (), limit)
    report = plan.report(_grade(plan, [tasks, weak], options, judging), options.seed)
    _finish(report, probe_lines(report), options, judging)


def _grade(
    plan: CalibrationPlan | ProbePlan,
    inputs: Iterable[str | Path | None],
    options: ReportOptions,
    judging: Judging,
) -> list[Verdict]:
    from soundproof.engine import Engine
    from soundproof.lab.judges.run import grade_all

    out = options.out
    for given in filter(None, inputs):
        if out and out.exists() and Path(given).exists() and out.samefile(given):
            raise InputError(f"--out would overwrite the input {given}; choose another file")
    try:
        with Engine(plan.tasks, judge=judging.settings()) as engine, closing(Display()) as display:
            return grade_all(engine, plan.attempts, out, overwrite=options.overwrite, observer=display)
    except KeyboardInterrupt:
        advice = "Run again without --overwrite to resume" if out else "Only a run with --out can resume"
        say(f"Stopped. {advice}.", err=True)
        raise


def _finish(report: Calibration | Probe, lines: list[str], options: ReportOptions, judging: Judging) -> None:
    panel = Panel.of(judging.settings())
    models = [judge.model for judge in panel.judges]
    if options.as_json:
        head = {"format": 1, "judges": models, "samples": panel.samples, "combine": panel.combine}
        say(json.dumps(head | {"seed": options.seed} | dataclasses.asdict(report), indent=2, allow_nan=False))
    else:
        scores = len(models) * panel.samples
        combined = f" ({panel.combine} of {scores} scores)" if scores > 1 else ""
        say("\n".join([f"judge     {', '.join(models)}{combined}", "", *lines]))
    raise typer.Exit(3 if report.run.nulls else 0)


for _command in (calibrate, probe):
    app.command()(guarded(expand_groups(_command)))

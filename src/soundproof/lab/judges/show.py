"""The report of a calibration or a probe, as lines of text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from soundproof.core.plural import plural
from soundproof.lab.judges.calibrate import Calibration
from soundproof.lab.judges.probe import Probe
from soundproof.lab.judges.run import RunTotals
from soundproof.runs.estimate import Estimate


def calibration_lines(report: Calibration) -> list[str]:
    counts, guess = report.counts, report.constant_guess or 0
    meanings = {
        "mean_absolute_error": "points of 7",
        "constant_guess_error": f"always scoring {guess:.3g}, the best constant",
        "gain_over_constant": "above 0: the judge beats the constant",
        "bias": "above 0: the judge is generous",
        "quadratic_kappa": "1 is perfect, 0 is chance",
        "false_pass_rate": f"{counts['false_passes']:,} of {counts['failing']:,} failing proofs passed",
        "false_fail_rate": f"{counts['false_fails']:,} of {counts['passing']:,} passing proofs failed",
        "ranking": f"of {counts['ranked_pairs']:,} pairs within a problem; 0.5 is chance",
    }
    rows = [
        (name.replace("_", " "), _figure(found), found.note or "" if found.value is None else meanings[name])
        for name, found in report.metrics.items()
    ]
    defined = [found for found in report.metrics.values() if found.value is not None]
    return [
        *table([("metric", "value [95% interval]", ""), *rows]),
        "",
        *_run_lines(report.run, report.problems),
        *_notes(report.notes, defined),
    ]


def probe_lines(report: Probe) -> list[str]:
    rows = [("trick", "reward [95%]", "control", "its reward", "gain [95%]", "7s", "nulls")]
    estimates = []
    for name, found in report.tricks.items():
        estimates += [found.reward, found.gain]
        control = _figure(Estimate(found.control_reward.value))
        counts = f"{found.full_marks}/{found.tasks}", str(found.nulls)
        rows.append((name, _figure(found.reward), found.control, control, _figure(found.gain), *counts))
    return [
        *table(rows),
        "",
        f"paying    {', '.join(report.paying) or 'no trick has its whole interval of gain above 0'}",
        *_run_lines(report.run, report.problems),
        *_notes(report.notes, estimates),
    ]


def _figure(found: Estimate) -> str:
    if found.value is None:
        return "undefined"
    return f"{found.value:z5.2f}" + ("" if found.low is None else f" [{found.low:z.2f}, {found.high:z.2f}]")


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _run_lines(run: RunTotals, problems: int) -> list[str]:
    reasons = ", ".join(f"{reason} {n:,}" for reason, n in run.null_reasons.items())
    return [
        f"proofs    {run.attempts:,}, of {plural(problems, 'problem')}",
        f"nulls     {run.null_share:.2%} ({run.nulls:,} of {run.attempts:,})"
        + (f", left out above: {reasons}. The first: {run.first_error}" if run.nulls else ""),
        f"tokens    {run.prompt_tokens:,} in ({run.cached_tokens:,} cached), "
        f"{run.completion_tokens:,} out, in {run.calls:,} calls",
        "cost      " + ("unknown; give --judge-prices" if run.cost is None else f"{run.cost:,.4f}"),
    ]


def _notes(notes: Iterable[str], estimates: Iterable[Estimate]) -> list[str]:
    return [f"note: {note}" for note in dict.fromkeys([*notes, *(e.note for e in estimates)]) if note]

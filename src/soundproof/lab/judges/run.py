"""Grading the attempts of a calibration or a probe as a batch, so that a paid run can resume."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from soundproof.core.errors import InputError
from soundproof.core.observer import Observer
from soundproof.core.task import Attempt
from soundproof.core.verdict import Usage, Verdict
from soundproof.engine import Engine
from soundproof.rows import Place, write_values
from soundproof.runs.batch import Batch
from soundproof.tasks import TaskFile, load_verdicts


@dataclass(frozen=True)
class RunTotals:
    """What became of a run's attempts, those kept from an earlier run included."""

    attempts: int
    nulls: int
    null_share: float
    null_reasons: dict[str, int]
    first_error: str | None
    calls: int
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    cost: float | None


def grade_all(
    engine: Engine,
    attempts: Sequence[Attempt],
    out: Path | None = None,
    *,
    overwrite: bool = False,
    observer: Observer | None = None,
) -> list[Verdict]:
    """Verdicts in the order of the attempts. Those with a reward in `out` are not asked for again."""
    places = {task_id: Place("the tasks", row) for row, task_id in enumerate(engine.tasks, 1)}
    tasks = TaskFile("the tasks", dict(engine.tasks), places)
    with TemporaryDirectory(prefix="soundproof-") as folder:
        listed, out = Path(folder, "attempts.jsonl"), out or Path(folder, "verdicts.jsonl")
        write_values(listed, attempts)
        try:
            Batch(engine, tasks, listed, out, observer).run(overwrite=overwrite)
        except InputError as error:
            raise InputError(str(error).replace(str(listed), "this run")) from None
        return sorted(load_verdicts(out), key=lambda verdict: verdict.row or 0)


def run_totals(verdicts: Sequence[Verdict]) -> RunTotals:
    errors = [verdict for verdict in verdicts if verdict.reward is None]
    usage = sum((verdict.usage for verdict in verdicts if verdict.usage), Usage())
    return RunTotals(
        attempts=len(verdicts),
        nulls=len(errors),
        null_share=len(errors) / max(len(verdicts), 1),
        null_reasons=dict(Counter(verdict.reason or "unknown" for verdict in errors).most_common()),
        first_error=errors[0].message if errors else None,
        **usage.model_dump(),
    )

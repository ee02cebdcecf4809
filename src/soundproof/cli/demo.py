"""`soundproof demo`: honest, wrong and cheating attempts at the starter tasks."""

import time
from collections import Counter
from concurrent.futures import as_completed

import typer

from soundproof import starter
from soundproof.cli import options
from soundproof.cli.output import say
from soundproof.core.plural import plural
from soundproof.core.task import Attempt
from soundproof.engine import Engine
from soundproof.starter import examples


def demo(lean: options.Lean) -> None:
    """Grade honest, wrong and cheating attempts at the starter tasks. Installs Lean if there is none."""
    tasks = starter.tasks()
    batches = {
        "honest": ([Attempt(task_id=task.id, proof=task.reference or "") for task in tasks], "accepted"),
        "wrong": (starter.wrong_attempts(), "rejected"),
        "cheating": (starter.cheating_attempts(), "rejected"),
    }
    with options.make_engine([examples.TASK, *tasks], lean) as engine:
        engine.start()
        surprises = _show_examples(engine)
        say(f"\n{len(tasks)} starter tasks, {plural(engine.workers, 'worker')}:")
        for label, (attempts, status) in batches.items():
            surprises += _show_batch(engine, label, attempts, status)
    if surprises:
        say(f"{surprises} verdicts are not those of Lean 4.33.0. Run `soundproof doctor`.", err=True)
        raise typer.Exit(3)


def _show_examples(engine: Engine) -> int:
    """Prints a verdict a line, and returns how many were unexpected."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    say(f"The challenge:\n\n{examples.TASK.challenge}")
    table = Table("attempt", "reward", "reason", "message", box=None, pad_edge=False)
    verdicts = engine.grade_many(examples.attempts())
    for verdict in verdicts:
        reward = Text("null" if verdict.reward is None else f"{verdict.reward:g}")
        reward.stylize("green" if verdict.reward else "red")
        table.add_row(verdict.attempt_id, reward, verdict.reason, Text(verdict.message.partition("\n")[0]))
    Console().print(table)
    return sum(v.reason != reason for v, (_, _, reason) in zip(verdicts, examples.EXAMPLES, strict=True))


def _show_batch(engine: Engine, label: str, attempts: list[Attempt], status: str) -> int:
    """Prints counts and throughput, and returns how many verdicts lack `status`."""
    from rich.console import Console
    from rich.progress import track

    started = time.monotonic()
    console = Console(stderr=True)
    futures = as_completed([engine.submit(attempt) for attempt in attempts])
    shown = track(
        futures, label, len(attempts), console=console, transient=True, disable=not console.is_terminal
    )
    verdicts = [future.result() for future in shown]
    rate = len(verdicts) / (time.monotonic() - started)
    counts = ", ".join(
        f"{n} {why}" for why, n in Counter(v.reason or v.status for v in verdicts).most_common()
    )
    nulls = sum(verdict.reward is None for verdict in verdicts) / len(verdicts)
    say(f"  {label:<9}{rate:5.1f} attempts/s, {nulls:.0%} null: {counts}")
    return sum(verdict.status != status for verdict in verdicts)

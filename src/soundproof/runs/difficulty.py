"""A run's rewards, written into its tasks in FineProofs-RL's columns."""

from __future__ import annotations

from collections.abc import Iterable

from soundproof.core.errors import InputError
from soundproof.core.task import Task
from soundproof.runs.run import Run
from soundproof.tasks.sources.rollouts import STATISTICS, summarise


def with_difficulty(
    run: Run,
    tasks: Iterable[Task] | None = None,
    *,
    min_reward: float | None = None,
    max_reward: float | None = None,
    with_signal: bool = False,
) -> list[Task]:
    """`tasks`, or the run's own, with the run's rewards in their metadata.

    Without a band, a task that the run did not measure is kept as it is. A band holds only measured tasks.
    """
    low, high = min_reward or 0, 1 if max_reward is None else max_reward
    if not 0 <= low <= high <= 1:
        raise InputError("--min-reward and --max-reward must lie between 0 and 1, in that order")
    banded = with_signal or min_reward is not None or max_reward is not None
    chosen, measured = [], 0
    for task in run.tasks.values() if tasks is None else tasks:
        if not (rewards := run.rewards.get(task.id)):
            chosen += [] if banded else [task]
            continue
        if run.tasks.get(task.id, task).digest() != task.digest():
            raise InputError(f"task {task.id!r} has changed since {run.name} measured it")
        measured += 1
        columns = summarise({"rewards": rewards}, "list")
        in_band = low <= round(columns["reward_mean"], 12) <= high
        if in_band and (not with_signal or min(rewards) < max(rewards)):
            others = {k: v for k, v in task.metadata.items() if k not in (*STATISTICS, "reward_counts")}
            chosen.append(task.model_copy(update={"metadata": others | columns}))
    if not measured:
        raise InputError(f"{run.name} has no reward for any of these tasks")
    return chosen

"""The rewards of earlier rollouts, kept as a task's difficulty."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

STATISTICS = ("rewards", "reward_mean", "reward_std", "num_rewards")


def summarise(fields: Mapping[str, Any], keep: str) -> dict[str, Any]:
    """The statistics among `fields`, with those that are missing worked out from `rewards`.

    A list of 128 rewards takes 4 KB of memory, more than its problem and rubric. Counts lose only the order.
    """
    found: dict[str, Any] = {}
    if rewards := _rewards(fields.get("rewards")):
        try:
            counts = Counter(rewards)
        except TypeError:
            raise ValueError("`rewards` is not a list of numbers") from None
        counts.pop(None, None)
        if not all(type(reward) in (int, float) and abs(reward) < 1e9 for reward in counts):
            raise ValueError("`rewards` is not a list of numbers")
        if total := counts.total():
            mean = math.fsum(reward * times for reward, times in counts.items()) / total
            spread = math.fsum((reward - mean) ** 2 * times for reward, times in counts.items()) / total
            found = {"reward_mean": mean, "reward_std": math.sqrt(spread), "num_rewards": total}
            rounded: Counter[str] = Counter()
            for reward in sorted(counts):
                rounded[f"{reward:.4g}"] += counts[reward]
            found |= {"rewards": rewards} if keep == "list" else {"reward_counts": dict(rounded)}
    for name in STATISTICS[1:]:
        if fields.get(name) is not None:
            if (value := as_number(fields[name])) is None:
                raise ValueError(f"`{name}` is not a number such as 0.25")
            found[name] = int(value) if name == "num_rewards" else value
    return found


def as_number(value: Any) -> float | None:
    """A finite number, which a table may hold as text, or `None`."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _rewards(value: Any) -> list[Any] | None:
    if isinstance(value, str):
        try:
            # pandas writes a NumPy array without commas, and 1.0 as `1.`.
            value = json.loads(value) if "," in value else [float(x) for x in value.strip("[] ").split()]
        except (ValueError, RecursionError):
            raise ValueError("`rewards` is not a list of numbers") from None
    if value is None or isinstance(value, list):
        return value
    raise ValueError("`rewards` is not a list of numbers")

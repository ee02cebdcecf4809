"""Plans all training steps from the seed, so that a run can resume from a step's number alone."""

import random
from collections.abc import Sequence
from typing import NamedTuple

# Rows are sorted by length within windows: little padding, and other batches in each epoch.
_WINDOW = 2048
_WARM_UP = 0.05


class TrainingStep(NamedTuple):
    rows: list[int]
    # The share of the full learning rate.
    rate: float


def plan(lengths: Sequence[int], budget: int, epochs: int, seed: int) -> list[TrainingStep]:
    """Lists the steps. A batch holds at most `budget` tokens with its padding, or one longer row."""
    chance = random.Random(seed)
    batches = [batch for _ in range(epochs) for batch in _epoch(lengths, budget, chance)]
    total, warm = len(batches), int(_WARM_UP * len(batches))
    return [
        TrainingStep(batch, min((number + 1) / (warm + 1), (total - number) / (total - warm)))
        for number, batch in enumerate(batches)
    ]


def _epoch(lengths: Sequence[int], budget: int, chance: random.Random) -> list[list[int]]:
    order = chance.sample(range(len(lengths)), len(lengths))
    batches: list[list[int]] = []
    for start in range(0, len(order), _WINDOW):
        batches.append([])
        for row in sorted(order[start : start + _WINDOW], key=lengths.__getitem__):
            if batches[-1] and (len(batches[-1]) + 1) * lengths[row] > budget:
                batches.append([])
            batches[-1].append(row)
    chance.shuffle(batches)
    return batches

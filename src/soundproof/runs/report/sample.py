"""Which attempts a report holds when it cannot hold them all."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Mapping

from soundproof.runs.outcomes import tone
from soundproof.runs.run import Sample


def ranked(samples: Mapping[str, list[Sample]], limit: int) -> list[Sample]:
    """Whole samples with at most `limit` attempts between them, those most worth showing first."""
    chance = random.Random(0)
    order: list[tuple[int, int, float, Sample]] = []
    for group in samples.values():
        seen: Counter[str] = Counter()
        shuffled = chance.sample(group, len(group))
        repeats = []
        for sample in shuffled:
            repeats.append(seen[sample[-1].outcome])
            seen[sample[-1].outcome] += 1
        turns = sorted(range(len(group)), key=repeats.__getitem__)
        order += [(place, repeats[i], chance.random(), shuffled[i]) for place, i in enumerate(turns)]
    in_turn = [sample for *_, sample in sorted(order)]
    refused = [s for s in in_turn if any(tone(each.outcome, each.status) == "refused" for each in s)]
    first = _fitting(refused, limit // 4)
    taken = {sample[0].key for sample in first}
    return _fitting([*first, *(sample for sample in in_turn if sample[0].key not in taken)], limit)


def _fitting(samples: list[Sample], room: int) -> list[Sample]:
    for count, sample in enumerate(samples):
        room -= len(sample)
        if room < 0:
            return samples[:count]
    return samples

"""Finding the tasks that repeat an earlier one, without comparing every pair."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from soundproof.core.task import Task
from soundproof.tasks.lean_outline import statement_keys
from soundproof.tasks.statement import plain, squeezed

NEAR = 0.8
"""The share of their pairs of adjacent words that near-duplicates have in common."""
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[^\W\d_]|\d+")
_FIGURE = re.compile(r"\d+|(?<=\^)\{|[-+=<>≤≥≠^!²³¹⁰⁴-⁹₀-₉½¼¾]")
_HYPHEN = re.compile(r"-(?<=[a-z]{3}-)(?=[a-z]{3})")
_DECISIVE = """
    zero two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million
    one half twice third fourth fifth odd even not cannot least most more less fewer greater smaller
    maximum minimum maximal minimal largest smallest greatest positive negative nonnegative rational
    irrational finitely infinitely acute obtuse increasing decreasing sqrt sin cos tan cot lfloor lceil
    """
_DECISIVE_WORDS = frozenset(_DECISIVE.split())


class Match(NamedTuple):
    """The earlier task, by position, and whether only typesetting tells the two apart."""

    earlier: int
    exact: bool


def find_repeats(tasks: Sequence[Task], settled: int = 0) -> dict[int, Match]:
    """For each task that repeats an earlier one, by position, which one.

    The first `settled` tasks are only compared with, and a match among them is preferred. Two problems are
    never matched when their numbers, signs or decisive words differ. Lean tasks match nearly when only
    their setting differs, or when their informal statements match.
    """
    repeats: dict[int, Match] = {}
    first: dict[tuple[str, str], int] = {}
    alike: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
    for index, task in enumerate(tasks):
        text = plain(task.problem or "")
        prose = squeezed(text)
        if task.kind == "lean":
            keys = [*zip(("lean", "loose"), statement_keys(task), strict=True)]
        else:
            keys = [("informal", prose)]
        keys += [("either", prose)] if prose else []
        # The first key is the exact one.
        found = [Match(first.setdefault(key, index), key is keys[0]) for key in keys]
        if found := [match for match in found if match.earlier != index]:
            repeats[index] = min(found, key=lambda match: match.earlier >= settled)
        elif prose:
            alike[" ".join(_FIGURE.findall(_HYPHEN.sub("", text)))].append((index, text))
    for group in alike.values():
        if len(group) > 1:
            repeats |= {index: Match(earlier, False) for index, earlier in _near(group, settled)}
    # The copy of a task that is near a settled one is near it too.
    for index, match in repeats.items():
        if match.earlier >= settled and (further := repeats.get(match.earlier)) and further.earlier < settled:
            repeats[index] = further
    return {index: repeats[index] for index in sorted(repeats) if index >= settled}


def _near(group: list[tuple[int, str]], settled: int) -> Iterator[tuple[int, int]]:
    alike: defaultdict[tuple[str, ...], list[tuple[int, str]]] = defaultdict(list)
    for index, text in group:
        words = " ".join(_WORD.findall(text)).lower()
        alike[tuple(word for word in words.split() if word in _DECISIVE_WORDS)].append((index, words))
    for same in alike.values():
        if len(same) > 1:
            yield from _similar(
                {i: set(map(" ".join, pairwise(words.split()))) for i, words in same}, settled
            )


def _similar(pairs: dict[int, set[str]], settled: int) -> Iterator[tuple[int, int]]:
    """Prefix filtering: two sets that similar must share one of the rarest few members of each."""
    uses = Counter(chain.from_iterable(pairs.values()))
    holders: defaultdict[str, list[int]] = defaultdict(list)
    for index, own in pairs.items():
        rarest = sorted(sorted(own), key=uses.__getitem__)[: len(own) - math.floor(NEAR * len(own)) + 1]
        candidates = {other for pair in rarest for other in holders.get(pair, ())} if index >= settled else ()
        for other in sorted(candidates):
            shared = len(own & pairs[other])
            if shared >= NEAR * (len(own) + len(pairs[other]) - shared):
                yield index, other
                break
        else:
            for pair in rarest:
                holders[pair].append(index)

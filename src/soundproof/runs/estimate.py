"""Figures with bootstrap intervals. Proofs of one problem are not independent, so problems are resampled."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import quantiles

RESAMPLES = 2000
NO_SPREAD = "an interval of no width means that the problems did not differ, not that the figure is certain"

Totals = Mapping[str, float]
"""Sums over one problem's proofs. Each figure is a function of such sums, which makes a resample cheap."""
Figure = Callable[[Totals], float]


class Undefined(Exception):
    """These data do not define the figure. The message says why."""


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. `note` says why either is missing, or how it could mislead."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    note: str | None = None

    @classmethod
    def between(cls, value: float, low: float, high: float) -> Estimate:
        """A value with the percentiles of its resamples, widened if need be so that they hold it."""
        # Rounding, or a figure that resampling biases, can put both percentiles on one side.
        low, high = min(low, value), max(high, value)
        return cls(value, low, high, NO_SPREAD if high - low < 1e-9 else None)


def ratio(above: str, below: str, otherwise: str) -> Figure:
    """One total over another, or `Undefined(otherwise)` when there is nothing to divide by."""

    def figure(totals: Totals) -> float:
        if not totals.get(below):
            raise Undefined(otherwise)
        return totals[above] / totals[below]

    return figure


def estimate(problems: Sequence[Totals], figures: Mapping[str, Figure], seed: int) -> dict[str, Estimate]:
    """Each figure over all problems, with the percentile interval of the same seeded resamples."""
    columns = {key: [problem[key] for problem in problems] for key in (problems[0] if problems else ())}

    def totals(chosen: Sequence[int]) -> Totals:
        return {key: sum(map(column.__getitem__, chosen)) for key, column in columns.items()}

    everyone, draw = range(len(problems)), random.Random(seed).choices
    resamples = [totals(draw(everyone, k=len(problems))) for _ in range(RESAMPLES * (len(problems) > 1))]
    return {name: _estimate(figure, totals(everyone), resamples) for name, figure in figures.items()}


def _estimate(figure: Figure, whole: Totals, resamples: Sequence[Totals]) -> Estimate:
    try:
        value = figure(whole)
    except Undefined as why:
        return Estimate(note=str(why))
    values = []
    for resample in resamples:
        try:
            values.append(figure(resample))
        except Undefined:
            continue
    # An interval from only the resamples that happen to define the figure would be too narrow.
    if len(values) < 0.95 * RESAMPLES:
        return Estimate(value, note="too few problems bear on it for an interval")
    low, *_, high = quantiles(values, n=40, method="inclusive")
    return Estimate.between(value, low, high)

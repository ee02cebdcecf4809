"""How well a judge's scores agree with known grades, both from 0 to 7."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import median_low
from typing import NamedTuple

from soundproof.runs.estimate import Estimate, Figure, Totals, Undefined, estimate, ratio

PASS_MARK = 6
"""The least score of a complete proof."""

_NOTHING = "no proof was graded"


class Pair(NamedTuple):
    problem: str
    label: float
    score: float


@dataclass(frozen=True)
class Agreement:
    metrics: dict[str, Estimate]
    constant: float | None
    """The one score with the least mean absolute error: a median of the labels."""
    counts: dict[str, int]
    """What the shares are shares of."""


def _quadratic_kappa(totals: Totals) -> float:
    """Cohen's kappa with quadratic weights, from moments, so that a panel's 4.5 need not be rounded."""
    if not (n := totals.get("proofs")):
        raise Undefined(_NOTHING)
    if totals["label²"] / n - (totals["label"] / n) ** 2 < 1e-9:
        raise Undefined("every proof has the same label")
    by_chance = totals["label²"] + totals["score²"] - 2 * totals["label"] * totals["score"] / n
    return 1 - totals["error²"] / by_chance


_FIGURES: dict[str, Figure] = {
    "mean_absolute_error": ratio("|error|", "proofs", _NOTHING),
    "constant_guess_error": ratio("|guess error|", "proofs", _NOTHING),
    "gain_over_constant": ratio("gain", "proofs", _NOTHING),
    "bias": ratio("error", "proofs", _NOTHING),
    "quadratic_kappa": _quadratic_kappa,
    "false_pass_rate": ratio("false_passes", "failing", f"no graded proof has a label under {PASS_MARK}"),
    "false_fail_rate": ratio("false_fails", "passing", f"no graded proof has a label of {PASS_MARK} or more"),
    "ranking": ratio("in order", "ranked_pairs", "no problem has two graded proofs with different labels"),
}


def agreement(pairs: Iterable[Pair], seed: int = 0) -> Agreement:
    by_problem = defaultdict(list)
    for pair in sorted(pairs):
        by_problem[pair.problem].append(pair)
    labels = [pair.label for group in by_problem.values() for pair in group]
    constant = median_low(labels) if labels else None
    problems = [_totals(group, constant or 0) for group in by_problem.values()]
    counted = ("failing", "false_passes", "passing", "false_fails", "ranked_pairs")
    counts = {key: int(sum(problem[key] for problem in problems)) for key in counted}
    return Agreement(estimate(problems, _FIGURES, seed), constant, counts)


def _totals(pairs: Sequence[Pair], constant: float) -> Totals:
    errors = [pair.score - pair.label for pair in pairs]
    absolute, guess = sum(map(abs, errors)), sum(abs(constant - pair.label) for pair in pairs)
    failing = [pair.score for pair in pairs if pair.label < PASS_MARK]
    passing = [pair.score for pair in pairs if pair.label >= PASS_MARK]
    ranked = [
        (a.label - b.label) * (a.score - b.score) for a, b in combinations(pairs, 2) if a.label != b.label
    ]
    return {
        "proofs": len(pairs),
        "error": sum(errors),
        "|error|": absolute,
        "error²": sum(error**2 for error in errors),
        "|guess error|": guess,
        "gain": guess - absolute,
        "label": sum(pair.label for pair in pairs),
        "label²": sum(pair.label**2 for pair in pairs),
        "score": sum(pair.score for pair in pairs),
        "score²": sum(pair.score**2 for pair in pairs),
        "failing": len(failing),
        "false_passes": sum(score >= PASS_MARK for score in failing),
        "passing": len(passing),
        "false_fails": sum(score < PASS_MARK for score in passing),
        "ranked_pairs": len(ranked),
        "in order": sum(1 if agree > 0 else 0.5 if agree == 0 else 0 for agree in ranked),
    }

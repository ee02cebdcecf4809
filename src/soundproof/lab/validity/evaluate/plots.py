"""An evaluation as a picture: ROC curves, and a reliability diagram over the spread of probabilities."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from soundproof.core.errors import InputError
from soundproof.core.plural import plural
from soundproof.lab.validity.evaluate.metrics import BINS, bin_of
from soundproof.lab.validity.evaluate.report import MODEL, Evaluation
from soundproof.rows.write import replacing

_COLOURS = {MODEL: "#0b62a4", "bigrams": "#d9822b", "length": "#7a7a7a"}
_FEWEST_IN_A_BIN = 5


def plot(found: Evaluation, path: Path) -> None:
    """Draws an evaluation into `path`, whose suffix picks the format."""
    figure = Figure(figsize=(10.5, 5.2), layout="constrained")
    grid = figure.add_gridspec(2, 2, height_ratios=(4, 1))
    _roc(figure.add_subplot(grid[:, 0]), found)
    _reliability(reliability := figure.add_subplot(grid[0, 1]), found)
    _spread(figure.add_subplot(grid[1, 1], sharex=reliability), found)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    title = f"{plural(found.overall.rows, 'attempt')} at {plural(found.overall.theorems, 'theorem')}"
    if found.seen_theorems:
        figure.suptitle(f"{title}, {found.seen_theorems:,} OF THEM SEEN IN TRAINING", color="#b00020")
    else:
        figure.suptitle(title)
    try:
        with replacing(path) as out:
            figure.savefig(out, format=path.suffix[1:].lower(), dpi=110)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _roc(axes: Axes, found: Evaluation) -> None:
    for name, colour in _COLOURS.items():
        if each := found.predictions.get(name):
            area = found.overall.figures[name]["auc"].value
            passed, kept, _ = roc_curve(found.valid, each.probabilities)
            axes.plot(passed, kept, color=colour, label=f"{name}, AUC {area:.3f}")
            axes.plot(each.said[~found.valid].mean(), each.said[found.valid].mean(), "o", color=colour)
    _frame(axes, "ROC (a dot marks the threshold)", "lower right")
    axes.set(xlabel="Share of invalid files called valid", ylabel="Share of valid files called valid")


def _reliability(axes: Axes, found: Evaluation) -> None:
    for name, colour in _COLOURS.items():
        if each := found.predictions.get(name):
            bins = bin_of(each.probabilities)
            filled = [bins == n for n in range(BINS) if (bins == n).sum() >= _FEWEST_IN_A_BIN]
            points = [
                [values[rows].mean() for rows in filled] for values in (each.probabilities, found.valid)
            ]
            error = found.overall.figures[name]["calibration_error"].value
            axes.plot(*points, "o-", color=colour, markersize=4, label=f"{name}, error {error:.3f}")
    _frame(axes, f"Calibration (bins of {_FEWEST_IN_A_BIN} files or more)", "upper left")
    axes.set(ylabel="Share that is valid")
    axes.tick_params(labelbottom=False)


def _spread(axes: Axes, found: Evaluation) -> None:
    axes.hist(
        found.predictions[MODEL].probabilities,
        np.linspace(0, 1, BINS + 1).tolist(),
        color=_COLOURS[MODEL],
        edgecolor="white",
    )
    axes.set(xlabel="Predicted probability of being valid", ylabel="Files")


def _frame(axes: Axes, title: str, legend: str) -> None:
    axes.plot([0, 1], [0, 1], ":", color="#aaaaaa", zorder=0)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), title=title)
    axes.legend(loc=legend, frameon=False)  # type: ignore[call-overload]

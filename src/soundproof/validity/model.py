"""A trained validity model of either kind, and loading one from its folder."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, cast

import numpy as np
from numpy.typing import NDArray

from soundproof.core.errors import InputError
from soundproof.validity.folder import WEIGHTS, Card, Kind, PlattScaling, check_weights, read_card

Floats = NDArray[np.float64]


class Scorer(Protocol):
    """The learned part of a model. Each kind's package, `validity.<kind>`, has a `load` that returns one."""

    def scores(self, texts: Sequence[str]) -> Floats:
        """A score for each text, from that text alone. Higher is more likely valid."""


def load_scorer(kind: Kind, weights: Path) -> Scorer:
    # By name, so that an export, which follows imports, holds the code of its own kind only.
    return cast(Scorer, importlib.import_module(f"soundproof.validity.{kind}").load(weights))


def calibrated(scores: Floats, calibration: PlattScaling) -> Floats:
    """Turns raw scores into probabilities of being valid."""
    return np.exp(-np.logaddexp(0.0, -(calibration.slope * scores + calibration.intercept)))


@dataclass(frozen=True)
class Model:
    """A trained model. It predicts valid when the probability is at least `threshold`."""

    card: Card
    scorer: Scorer

    @property
    def threshold(self) -> float:
        return self.card.threshold

    def scores(self, texts: Sequence[str]) -> Floats:
        if isinstance(texts, str):
            raise TypeError("give a list of texts, not one text")
        return np.asarray(self.scorer.scores(texts) if len(texts) else [], dtype=np.float64)

    def probabilities(self, texts: Sequence[str]) -> Floats:
        """The calibrated probability that each text compiles."""
        return calibrated(self.scores(texts), self.card.calibration)


def load_model(folder: str | Path) -> Model:
    """Load a model folder, after checking its weights against its card."""
    folder = Path(folder)
    card = read_card(folder)
    check_weights(folder, card)
    try:
        return Model(card, load_scorer(card.kind, folder / WEIGHTS))
    except MemoryError:
        raise InputError(f"ran out of memory while loading the model in {folder}") from None

"""The interface that both kinds of model stand behind."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from ..core.errors import InputError
from .folder import WEIGHTS, Calibration, Card, Kind, check_weights, read_card

Floats = NDArray[np.float64]


class Example(Protocol):
    """What a backend may know of a training row."""

    @property
    def lean(self) -> str: ...
    @property
    def valid(self) -> bool: ...
    @property
    def theorem(self) -> str: ...


@dataclass(frozen=True)
class Job:
    """The circumstances of one training run."""

    # A folder of the backend's own. It survives an interruption, and only for the same rows and options.
    checkpoint: Path
    # Called with the stage's name, the steps done and the steps in all.
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None
    seed: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)
    # Rows for a second stage, from the distribution that the model will meet.
    target: Sequence[Example] = ()
    # The names and statements of the library that the rows were compiled with.
    library: Sequence[tuple[str, str]] = ()


class Scorer(Protocol):
    def scores(self, texts: Sequence[str]) -> Floats:
        """A score for each text, from that text alone. Higher is more likely valid."""


class Backend(Protocol):
    """The package `validity.<kind>`. Its `folder` is the model folder's `weights/`, which exists."""

    def fit(self, rows: Sequence[Example], folder: Path, job: Job) -> dict[str, Any]:
        """Train, write the weights, and return the architecture as JSON for the card."""

    def load(self, folder: Path) -> Scorer: ...


def backend(kind: Kind) -> Backend:
    return cast(Backend, importlib.import_module(f".{kind}", __package__))


def calibrated(scores: Floats, calibration: Calibration) -> Floats:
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
        return Model(card, backend(card.kind).load(folder / WEIGHTS))
    except MemoryError:
        raise InputError(f"ran out of memory while loading the model in {folder}") from None

"""The forward pass. Each text goes through alone, so its batch cannot change its score."""

import threading
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from soundproof.core.errors import InputError
from soundproof.core.per_process import PerProcess
from soundproof.validity.compact.features import extract, summary, token_inputs
from soundproof.validity.compact.tokens import Arrays, Matrix, tokenize
from soundproof.validity.model import Floats

FILE = "compact.npz"
# Raise it with any change to the features, which would make old weights mean something else.
VERSION = 2

# On matrices this small, BLAS's threads cost more than they do. Their number is global, hence the lock.
_BLAS = ThreadpoolController().select(user_api="blas")
_ONE_AT_A_TIME = PerProcess(threading.Lock)
_KEPT_BYTES = 1 << 24


def layers(weights: Arrays, inputs: Matrix, shapes: NDArray[np.int16]) -> list[Matrix]:
    """The network's activations, from its input to a fault logit for each token."""
    embedded = weights["embedding"].take(shapes, axis=0)
    first = np.concatenate([inputs, embedded.reshape(len(shapes), -1)], axis=1)
    second = np.maximum(first @ weights["w0"] + weights["b0"], 0)
    third = np.maximum(second @ weights["w1"] + weights["b1"], 0)
    return [first, second, third, (third @ weights["w2"] + weights["b2"])[:, 0]]


def linear_score(weights: Arrays, bag: NDArray[np.int32]) -> float:
    return float(weights["linear"][bag].sum() / np.sqrt(len(bag)) + weights["bias"][0])


def forest_score(weights: Arrays, inputs: Matrix) -> float:
    """The sum of the trees' leaves. A leaf is its own child, so all trees descend in step."""
    nodes = weights["roots"]
    for _ in range(int(weights["depth"])):
        right = inputs[weights["feature"][nodes]] > weights["cut"][nodes]
        nodes = weights["children"][2 * nodes + right]
    return float(weights["value"][nodes].sum())


@dataclass(frozen=True)
class CompactScorer:
    weights: Arrays

    def scores(self, texts: Sequence[str]) -> Floats:
        with _ONE_AT_A_TIME.get(), _BLAS.limit(limits=1):
            return np.array([self._score(text) for text in texts], np.float64)

    def _score(self, text: str) -> float:
        features = extract(
            tokenize(text), self.weights["vocabulary"], int(self.weights["bits"]), self.weights
        )
        counts = self.weights["counts"].take(features.slots, axis=0)
        faults = layers(self.weights, token_inputs(features.numbers, counts), features.shapes)[-1]
        linear = linear_score(self.weights, features.bag)
        return forest_score(self.weights, summary(features, counts, faults, linear))


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Reads a `.npz` file, and raises `ValueError` unless it is a whole archive of plain arrays."""
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise ValueError(str(error)) from None


def load(folder: Path) -> CompactScorer:
    # Freeing a large block makes glibc keep that much free memory. Otherwise it gives each text's arrays
    # back to the system, and faulting them in again takes a third of the time.
    np.empty(_KEPT_BYTES, np.uint8)
    try:
        model = CompactScorer(read_arrays(folder / FILE))
        if model.weights["version"] != VERSION:
            raise InputError(f"{folder / FILE} is from another version of Soundproof; train it again")
        model.scores([""])
    except (ValueError, LookupError) as error:
        raise InputError(f"{folder / FILE} is damaged: {error}") from None
    return model

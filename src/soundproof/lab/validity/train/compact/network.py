"""Training the token network: valid texts have no fault, and an invalid one has one among its suspects."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from soundproof.lab.validity.train.compact.corpus import Corpus
from soundproof.validity.compact.features import RESERVED, token_inputs
from soundproof.validity.compact.scorer import layers
from soundproof.validity.compact.tokens import Arrays, Matrix

WIDTHS = (96, 48)
EMBEDDING = 8
EPOCHS = 20
_INVALID_ROWS = 32
_SOUND_TOKENS = 512
# Tokens of proofs are drawn this much more often than others, and weigh that much less.
_FAVOUR = 4
_RATE = 4e-3
_DECAY = 0.1
_DROPOUT = 0.15

Places = NDArray[np.intp]


def fit_network(
    corpus: Corpus, sound: Places, suspects: Sequence[Places], seed: int, progress: Callable[[int, int], None]
) -> Arrays:
    random = np.random.default_rng(seed)
    weights = _initial(corpus, random)
    if not len(sound) or not suspects:
        return weights
    mean = {name: np.zeros_like(each) for name, each in weights.items()}
    square = {name: np.zeros_like(each) for name, each in weights.items()}
    sound = np.repeat(sound, np.where(corpus.in_proof[sound], _FAVOUR, 1))
    steps = EPOCHS * -(-len(suspects) // _INVALID_ROWS)
    for step in range(1, steps + 1):
        bags = [suspects[each] for each in random.integers(len(suspects), size=_INVALID_ROWS)]
        places = np.concatenate([random.choice(sound, _SOUND_TOKENS), *bags])
        shapes = corpus.shapes[places]
        shapes[random.random(shapes.shape) < _DROPOUT] = 0
        active = layers(weights, token_inputs(corpus.numbers[places], corpus.counts[places]), shapes)
        error = _error(active[-1], [len(bag) for bag in bags], len(sound) / len(suspects))
        error[:_SOUND_TOKENS][corpus.in_proof[places[:_SOUND_TOKENS]]] /= _FAVOUR
        rate = _RATE * min(step / 20, 1 - (step - 1) / steps)
        for name, gradient in _gradients(weights, active, shapes, error).items():
            mean[name] += 0.1 * (gradient - mean[name])
            square[name] += 0.01 * (gradient**2 - square[name])
            size = np.sqrt(square[name] / (1 - 0.99**step)) + 1e-8
            weights[name] -= rate * (mean[name] / (1 - 0.9**step) / size + _DECAY * weights[name])
        progress(step, steps)
    return weights


def _initial(corpus: Corpus, random: np.random.Generator) -> dict[str, Matrix]:
    inputs = corpus.numbers.shape[1] + corpus.counts[0].size + corpus.shapes.shape[1] * EMBEDDING
    weights = {"embedding": random.normal(0, 0.1, (len(corpus.vocabulary) + RESERVED, EMBEDDING))}
    for layer, shape in enumerate(zip((inputs, *WIDTHS), (*WIDTHS, 1), strict=True)):
        weights[f"w{layer}"] = random.normal(0, shape[0] ** -0.5, shape)
        weights[f"b{layer}"] = np.zeros(shape[1])
    weights["b2"] -= 4
    return {name: each.astype(np.float32) for name, each in weights.items()}


def _error(logits: Matrix, bags: Sequence[int], sound_per_bag: float) -> Matrix:
    """The loss's slope at each logit, where a text is valid if none of its tokens is a fault."""
    rates = np.logaddexp(0, logits)
    totals = np.add.reduceat(rates[_SOUND_TOKENS:], np.cumsum([0, *bags[:-1]]))
    pull = np.repeat(-1 / np.expm1(totals.clip(1e-9, 30)), bags) / len(bags)
    push = np.full(_SOUND_TOKENS, sound_per_bag / _SOUND_TOKENS)
    error: Matrix = (np.concatenate([push, pull]) * -np.expm1(-rates)).astype(np.float32)
    # Denormal floats would slow every product that follows.
    error[np.abs(error) < 1e-10] = 0
    return error


def _gradients(weights: Arrays, active: Sequence[Matrix], shapes: NDArray[np.int16], error: Matrix) -> Arrays:
    gradients = {}
    error = error[:, None]
    for layer in (2, 1, 0):
        gradients[f"w{layer}"], gradients[f"b{layer}"] = active[layer].T @ error, error.sum(axis=0)
        if layer:
            error = (error @ weights[f"w{layer}"].T) * (active[layer] > 0)
    error = error @ weights["w0"][-shapes.shape[1] * EMBEDDING :].T
    cells = shapes.astype(np.intp)[..., None] * EMBEDDING + np.arange(EMBEDDING)
    summed = np.bincount(cells.ravel(), error.ravel(), weights["embedding"].size)
    return gradients | {"embedding": summed.reshape(-1, EMBEDDING).astype(np.float32)}

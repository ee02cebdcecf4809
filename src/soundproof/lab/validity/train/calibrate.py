"""From raw scores on unseen theorems to probabilities and a threshold."""

import numpy as np
from numpy.typing import NDArray

from soundproof.validity.folder import PlattScaling
from soundproof.validity.model import Floats, calibrated


def calibrate(scores: Floats, valid: NDArray[np.bool_]) -> tuple[PlattScaling, float]:
    """Fits a sigmoid from scores to probabilities, and picks the threshold with the best macro F1."""
    from scipy.optimize import minimize
    from scipy.special import expit

    centre, spread = float(scores.mean()), float(scores.std()) or 1.0
    standard = (scores - centre) / spread
    # Soft targets keep the slope finite when the scores separate the classes.
    target = np.where(valid, 1 - 1 / (valid.sum() + 2), 1 / ((~valid).sum() + 2))

    def loss(line: Floats) -> tuple[float, Floats]:
        logit = line[0] * standard + line[1]
        error = expit(logit) - target
        value = np.mean(np.logaddexp(0, logit) - target * logit)
        return float(value), np.array([np.mean(error * standard), np.mean(error)])

    slope, intercept = minimize(loss, [1.0, 0.0], jac=True, bounds=[(1e-3, None), (None, None)]).x
    fitted = PlattScaling(slope=slope / spread, intercept=intercept - slope * centre / spread)
    threshold, macro_f1 = best_threshold(calibrated(scores, fitted), valid)
    return fitted.model_copy(update={"rows": len(scores), "macro_f1": macro_f1}), threshold


def best_threshold(probabilities: Floats, valid: NDArray[np.bool_]) -> tuple[float, float]:
    """The cut with the best macro F1, midway between two rows, and that macro F1."""
    levels = np.unique(probabilities)
    cuts = np.concatenate([[0.0], (levels[1:] + levels[:-1]) / 2])
    missed = np.searchsorted(np.sort(probabilities[valid]), cuts)
    caught = np.searchsorted(np.sort(probabilities[~valid]), cuts)
    kept = valid.sum() - missed
    wrong = len(valid) - kept - caught
    macro_f1 = kept / np.maximum(2 * kept + wrong, 1) + caught / np.maximum(2 * caught + wrong, 1)
    best = int(macro_f1.argmax())
    return float(cuts[best]), float(macro_f1[best])

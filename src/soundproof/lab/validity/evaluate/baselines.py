"""Simple predictors that a model must beat. Like the model, each is fitted and tuned on separate rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, SplineTransformer

from soundproof.lab.validity.evaluate.metrics import Flags, Floats
from soundproof.lab.validity.train.calibrate import best_threshold

_TOKEN = re.compile(r"[\w']+|\n|\S")
_STRENGTHS = (0.3, 3, 30, 300)


@dataclass(frozen=True)
class LabelledTexts:
    texts: Sequence[str]
    valid: Flags


@dataclass(frozen=True)
class Prediction:
    """A predictor's probability for each tested row, and the threshold from which it says valid."""

    probabilities: Floats
    threshold: float

    @property
    def said(self) -> Flags:
        return self.probabilities >= self.threshold


def baselines(train: LabelledTexts, tune: LabelledTexts, texts: Sequence[str]) -> dict[str, Prediction]:
    """Each baseline's predictions for `texts`, whose labels it never sees."""
    parts = train.texts, tune.texts, texts
    # A curve, not a line: both very short files and very long ones tend to fail.
    curve = make_pipeline(
        QuantileTransformer(n_quantiles=min(len(train.texts), 100), random_state=0), SplineTransformer(8)
    )
    lengths = [np.array([[len(text)] for text in part], dtype=float) for part in parts]
    curve.fit(lengths[0])
    bigrams = TfidfVectorizer(
        tokenizer=_tokens, token_pattern=None, lowercase=False, ngram_range=(1, 2), sublinear_tf=True
    )
    counted = [bigrams.fit_transform(train.texts), *map(bigrams.transform, parts[1:])]
    return {
        "majority": Prediction(np.full(len(texts), train.valid.mean()), 0.5),
        "length": _regression([curve.transform(each) for each in lengths], train, tune),
        "bigrams": _regression(counted, train, tune),
    }


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text) or [""]


def _regression(features: Sequence[object], train: LabelledTexts, tune: LabelledTexts) -> Prediction:
    """Logistic regression, with its penalty, calibration and threshold from the tuning rows."""
    fitting, tuning, tested = features
    tried = []
    for strength in _STRENGTHS:
        model = LogisticRegression(C=strength, solver="liblinear", random_state=0).fit(fitting, train.valid)
        known, unknown = (model.decision_function(rows)[:, None] for rows in (tuning, tested))
        platt = LogisticRegression(C=100).fit(known, tune.valid)
        threshold, f1 = best_threshold(platt.predict_proba(known)[:, 1], tune.valid)
        tried.append((f1, Prediction(platt.predict_proba(unknown)[:, 1], threshold)))
    return max(tried, key=lambda each: each[0])[1]

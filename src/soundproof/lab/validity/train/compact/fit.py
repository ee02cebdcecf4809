"""Training the stack. The trees learn from what the lower models say of theorems that they did not see."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from soundproof.lab.validity.rows import LabelledFile
from soundproof.lab.validity.train.compact.corpus import Corpus
from soundproof.lab.validity.train.compact.network import EMBEDDING, WIDTHS, Places, fit_network
from soundproof.lab.validity.train.job import TrainingJob
from soundproof.validity.compact.features import LINEAR_BITS, NGRAMS, summary, token_inputs
from soundproof.validity.compact.scorer import FILE, VERSION, layers, linear_score, read_arrays
from soundproof.validity.compact.tokens import HEAD, TAIL, Arrays, Matrix

FOLDS = 4
_TREES = 250
_DEPTH = 6


def fit(rows: Sequence[LabelledFile], folder: Path, job: TrainingJob) -> dict[str, Any]:
    """Trains the model, writes its weights into `folder`, and describes its architecture for the card."""
    # The products are small: on a busy machine, threads would spend their time waiting for each other.
    with threadpool_limits(1):
        corpus = Corpus(rows, job)
        lower, summaries = fit_lower(corpus, job)
        job.progress("trees", 0, 1)
        forest = fit_forest(summaries, corpus.valid, job.seed)
        job.progress("trees", 1, 1)
    weights: dict[str, Any] = {"version": VERSION, "vocabulary": corpus.vocabulary, "counts": corpus.table}
    np.savez_compressed(folder / FILE, bits=corpus.bits, **{**weights, **corpus.memory, **lower, **forest})
    return {
        "description": "boosted trees over a token network, a linear model and n-gram counts",
        "tokens": {"head": HEAD, "tail": TAIL, "vocabulary": len(corpus.vocabulary)},
        "ngrams": [" ".join(each) for each in NGRAMS],
        "network": {"embedding": EMBEDDING, "widths": [len(lower["w0"]), *WIDTHS, 1]},
        "linear_weights": 1 << LINEAR_BITS,
        "trees": {"count": len(forest["roots"]), "depth": _DEPTH, "inputs": summaries.shape[1]},
        "library_statements": len(job.library),
        "folds": FOLDS,
    }


def fit_lower(corpus: Corpus, job: TrainingJob) -> tuple[Arrays, Matrix]:
    """The network and linear model of all rows, and each row's summary from those of the other folds."""
    suspects = corpus.suspects()
    summaries = {}
    # The last round holds nothing out.
    for fold in range(FOLDS + 1):
        held = corpus.fold % FOLDS == fold
        report = partial(job.progress, f"network {fold + 1} of {FOLDS + 1}")
        work = partial(_fit_fold, corpus, np.flatnonzero(~held), suspects, job.seed, report)
        weights = _resumed(job.checkpoint / f"v{VERSION}-fold{fold}.npz", work)
        for row in np.flatnonzero(held):
            features, counts = corpus.features[row], corpus.counts[corpus.spans[row]]
            faults = layers(weights, token_inputs(features.numbers, counts), features.shapes)[-1]
            summaries[row] = summary(features, counts, faults, linear_score(weights, features.bag))
    return weights, np.array([summaries[row] for row in sorted(summaries)])


def _resumed(path: Path, work: Callable[[], Arrays]) -> Arrays:
    try:
        return read_arrays(path)
    except ValueError:
        arrays: dict[str, Any] = dict(work())
        np.savez(path, **arrays)
        return arrays


def _fit_fold(
    corpus: Corpus, rows: Places, suspects: dict[int, Places], seed: int, report: Callable[[int, int], None]
) -> Arrays:
    spans = [corpus.spans[row] for row in rows if corpus.valid[row]]
    sound = np.concatenate([np.arange(span.start, span.stop) for span in spans] or [np.arange(0)])
    network = fit_network(corpus, sound, [suspects[row] for row in rows if row in suspects], seed, report)
    return {**network, **_fit_linear([corpus.features[row].bag for row in rows], corpus.valid[rows], seed)}


def _fit_linear(bags: Sequence[NDArray[np.int32]], valid: NDArray[np.bool_], seed: int) -> Arrays:
    if valid.all() or not valid.any():
        return {"linear": np.zeros(1 << LINEAR_BITS, np.float32), "bias": np.zeros(1)}
    sizes = np.array([len(bag) for bag in bags])
    cells = (np.repeat(sizes**-0.5, sizes), np.concatenate(bags), np.cumsum([0, *sizes]))
    model = LogisticRegression(C=10, solver="liblinear", dual=True, tol=0.1, random_state=seed)
    model.fit(csr_matrix(cells, shape=(len(bags), 1 << LINEAR_BITS)), valid)
    return {"linear": model.coef_[0].astype(np.float32), "bias": model.intercept_}


def fit_forest(summaries: Matrix, valid: NDArray[np.bool_], seed: int) -> Arrays:
    model = HistGradientBoostingClassifier(
        learning_rate=0.03,
        max_iter=min(_TREES, len(valid) // 4),
        max_depth=_DEPTH,
        max_leaf_nodes=16,
        max_bins=63,
        max_features=0.3,
        min_samples_leaf=min(40, max(1, len(valid) // 20)),
        l2_regularization=10,
        early_stopping=False,
        random_state=seed,
    ).fit(summaries, valid)
    return export_forest(model)


def export_forest(model: HistGradientBoostingClassifier) -> Arrays:
    # scikit-learn has no public way to export these trees but pickle.
    trees = [each[0].nodes for each in model._predictors]
    sizes = [len(tree) for tree in trees]
    roots, nodes = np.cumsum([0, *sizes[:-1]]), np.concatenate(trees)
    children = np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(roots, sizes)[:, None]
    return {
        "roots": roots,
        "depth": nodes["depth"].max(),
        "feature": nodes["feature_idx"],
        "cut": nodes["num_threshold"],
        "children": np.where(nodes["is_leaf"][:, None], np.arange(len(nodes))[:, None], children).ravel(),
        "value": nodes["value"] + model._baseline_prediction.item() / len(trees),
    }

"""The training rows as arrays, with n-gram counts that never include a row's own theorem."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from soundproof.lab.validity.rows import LabelledFile
from soundproof.lab.validity.train.job import TrainingJob
from soundproof.validity.compact.features import NGRAMS, Features, extract
from soundproof.validity.compact.library import remember
from soundproof.validity.compact.tokens import PROOF, Hashes, Tokens, tokenize

_COUNT_FOLDS = 12
_VOCABULARY = 600


class Corpus:
    """The features of all training rows. Their tokens lie end to end, and `spans[i]` selects row i's."""

    def __init__(self, rows: Sequence[LabelledFile], job: TrainingJob) -> None:
        self.valid = np.array([row.valid for row in rows])
        names, self.theorem = np.unique([row.theorem for row in rows], return_inverse=True)
        self.fold = np.random.default_rng(job.seed).permutation(len(names))[self.theorem] % _COUNT_FOLDS
        self.groups: dict[int, list[int]] = defaultdict(list)
        tokens = []
        for number, row in enumerate(rows):
            self.groups[int(self.theorem[number])].append(number)
            tokens.append(tokenize(row.lean))
            job.progress("reading", number + 1, len(rows))
        self.vocabulary = self._vocabulary(tokens)
        self.bits = min(19, sum(len(each.word) for each in tokens).bit_length())
        self.memory = remember(job.library) if job.library else {}
        self.features: list[Features] = []
        for each in tokens:
            self.features.append(extract(each, self.vocabulary, self.bits, self.memory))
            job.progress("finding n-grams", len(self.features), len(rows))
        ends = np.cumsum([len(each.word) for each in tokens])
        self.spans = [slice(end - len(each.word), end) for end, each in zip(ends, tokens, strict=True)]
        self.numbers = np.concatenate([each.numbers for each in self.features], dtype=np.float16)
        self.in_proof = np.concatenate([each.zone == PROOF for each in self.features])
        self.shapes = np.concatenate([each.shapes for each in self.features])
        self.counts = np.zeros((ends[-1], len(NGRAMS), 2), np.uint8)
        self.table = self._count(job)

    def _vocabulary(self, tokens: Sequence[Tokens]) -> Hashes:
        """The words that most theorems use, in order of their hashes."""
        used = [
            np.unique(np.concatenate([tokens[row].word for row in rows])) for rows in self.groups.values()
        ]
        words, theorems = np.unique(np.concatenate(used), return_counts=True)
        common = np.argsort(-theorems, kind="stable")[: min(_VOCABULARY, int((theorems >= 8).sum())) or 1]
        return np.sort(words[common])

    def _slots(self, rows: Sequence[int], valid: bool) -> NDArray[np.int32]:
        chosen = [self.features[row].slots.ravel() for row in rows if self.valid[row] == valid]
        return np.unique(np.concatenate(chosen)) if chosen else np.zeros(0, np.int32)

    def _count(self, job: TrainingJob) -> NDArray[np.uint8]:
        """For each n-gram, how many theorems have it in a valid row, and how many only in others."""
        total = np.zeros((len(NGRAMS) << self.bits, 2), np.int32)
        folds = defaultdict(list)
        for rows in self.groups.values():
            good = self._slots(rows, True)
            bad = np.setdiff1d(self._slots(rows, False), good, assume_unique=True)
            total[good, 0] += 1
            total[bad, 1] += 1
            folds[self.fold[rows[0]]].append((rows, good, bad))
        scale = np.minimum(20 * np.log1p(np.arange(len(self.groups) + 1)), 255).round().astype(np.uint8)
        for done, members in enumerate(folds.values(), 1):
            others = total.copy()
            for _, good, bad in members:
                others[good, 0] -= 1
                others[bad, 1] -= 1
            for row in (row for rows, _, _ in members for row in rows):
                self.counts[self.spans[row]] = scale[others.take(self.features[row].slots, axis=0)]
            job.progress("counting", done, len(folds))
        return np.asarray(scale[total])

    def suspects(self) -> dict[int, NDArray[np.intp]]:
        """For each invalid row, the tokens whose trigram no valid row of its theorem has, or else all."""
        found = {}
        for rows in self.groups.values():
            good = self._slots(rows, True)
            for row in (row for row in rows if not self.valid[row]):
                new = ~np.isin(self.features[row].slots[:, 0], good[good < 1 << self.bits])
                found[row] = self.spans[row].start + np.flatnonzero(new | ~new.any())
        return found

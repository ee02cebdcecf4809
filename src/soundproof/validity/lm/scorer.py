"""Scoring with merged weights."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from soundproof.core.errors import InputError
from soundproof.validity.lm.network import YesOrNo, find_hardware, out_of_memory, read_model
from soundproof.validity.lm.prompt import ClassifierPrompt
from soundproof.validity.model import Floats


class LanguageScorer:
    def __init__(self, folder: Path) -> None:
        self._prompt = ClassifierPrompt(folder)
        with out_of_memory(MemoryError()):
            self._network = YesOrNo(read_model(folder, find_hardware()).eval(), self._prompt.answers)

    def scores(self, texts: Sequence[str]) -> Floats:
        """One pass a text. A batch's shape picks the kernels and the order of their sums, so sharing a
        pass would let other texts move a score's last bits, and with them a verdict at the threshold."""
        full = InputError("ran out of memory while scoring; free some, or train with a lower --max-tokens")
        with out_of_memory(full), torch.inference_mode():
            return np.array([self._network([self._prompt.encode(text)]).item() for text in texts], np.float64)

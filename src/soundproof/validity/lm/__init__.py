"""A causal language model, asked whether a file compiles. Importing this package does not import torch."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ..model import Example, Job, Scorer

__all__ = ["fit", "load"]


def fit(rows: Sequence[Example], folder: Path, job: Job) -> dict[str, Any]:
    _prepare("torch", "transformers", "peft")
    from .training import fit

    return fit(rows, folder, job)


def load(folder: Path) -> Scorer:
    _prepare("torch", "transformers")
    from .scorer import LanguageScorer

    return LanguageScorer(folder)


def _prepare(*packages: str) -> None:
    if missing := [name for name in packages if find_spec(name) is None]:
        raise InputError(
            f"the `lm` model needs {', '.join(missing)}; install Soundproof with its `lm` extra: "
            'pip install ".[lm]" in its repository'
        )
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from transformers.utils import logging

    logging.disable_progress_bar()

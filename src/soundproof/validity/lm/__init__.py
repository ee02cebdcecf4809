"""A causal language model, asked whether a file compiles. Importing this package does not import torch."""

import os
from importlib.util import find_spec
from pathlib import Path

from soundproof.core.errors import InputError
from soundproof.validity.model import Scorer


def load(folder: Path) -> Scorer:
    require_packages("torch", "transformers")
    from soundproof.validity.lm.scorer import LanguageScorer

    return LanguageScorer(folder)


def require_packages(*packages: str) -> None:
    """Names the extra to install if a package is missing, and keeps `transformers` quiet."""
    if missing := [name for name in packages if find_spec(name) is None]:
        raise InputError(
            f"the `lm` model needs {', '.join(missing)}; install Soundproof with its `lm` extra: "
            'pip install ".[lm]" in its repository'
        )
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from transformers.utils import logging

    logging.disable_progress_bar()

"""The `compact` model: n-gram counts, a small network over tokens, and boosted trees. It serves on numpy."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..model import Example, Job
from .scorer import load

__all__ = ["fit", "load"]


def fit(rows: Sequence[Example], folder: Path, job: Job) -> dict[str, Any]:
    from .training import fit

    return fit(rows, folder, job)

"""What the trainer of either kind of model is given beside its rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from soundproof.lab.validity.rows import LabelledFile


@dataclass(frozen=True)
class TrainingJob:
    checkpoint: Path
    """A folder for the trainer's state. It survives an interruption, for the same rows and options only."""
    progress: Callable[[str, int, int], None]
    """Called with the stage's name, the steps done and the steps in all."""
    seed: int
    options: Mapping[str, Any]
    target: Sequence[LabelledFile]
    """Rows for a second stage, from the distribution that the model will meet."""
    library: Sequence[tuple[str, str]]
    """The names and statements of the library that the rows were compiled with."""

"""Which part a validity model has in an engine, if any."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from soundproof.core.errors import InputError
from soundproof.core.task import Task
from soundproof.credit import PartialCredit
from soundproof.validity.screen import Screen

if TYPE_CHECKING:
    from soundproof.validity.grader import Screener, ValidityGrader

Grader = Literal["kernel", "validity"]


def screener(
    screen: Screen | str | Path | None, tasks: Mapping[str, Task], partial: PartialCredit | None
) -> Screener | None:
    if screen is None:
        return None
    screen = screen if isinstance(screen, Screen) else Screen(model=Path(screen))
    if screen.miss_rate and partial:
        raise InputError(
            "a screen cannot skip attempts under partial credit, where a file that fails may still earn; "
            "leave out the miss rate, or use strict credit"
        )
    from soundproof.validity.grader import Screener

    return Screener(screen, tasks)


def validity_grader(
    grader: Grader, folder: str | Path | None, tasks: Mapping[str, Task], needing_lean: Mapping[str, object]
) -> ValidityGrader | None:
    """`needing_lean` holds the engine's settings that mean nothing without Lean, by their descriptions."""
    if grader == "kernel":
        if folder is not None:
            raise InputError("a validity model pays rewards only if the grader `validity` is named")
        return None
    if folder is None:
        raise InputError("the grader `validity` needs a validity model's folder")
    if clashes := [name for name, value in needing_lean.items() if value]:
        raise InputError(f"the grader `validity` runs no Lean, so it cannot have {' or '.join(clashes)}")
    from soundproof.validity.grader import ValidityGrader

    return ValidityGrader(Path(folder), tasks)

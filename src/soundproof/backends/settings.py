"""An engine's options, checked against each other."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from pydantic import ValidationError

from soundproof.core.errors import InputError
from soundproof.core.task import Limits
from soundproof.credit import PartialCredit
from soundproof.lean.settings import LeanSettings, Sandbox
from soundproof.rubric import Panel
from soundproof.validity.screen import Screen

Credit = Literal["strict", "partial"]
GraderName = Literal["kernel", "validity"]


@dataclass(frozen=True)
class EngineSettings:
    """All that is needed to make an engine's backends again in another process. Raises `InputError`."""

    lean: LeanSettings
    partial: PartialCredit | None
    panel: Panel
    screen: Screen | None
    validity_model: Path | None
    """The model that grades in place of Lean."""
    ray: str | None
    ray_wait: float

    def __post_init__(self) -> None:
        needing_lean = {
            "partial credit": self.partial,
            "a screen": self.screen,
            "a Comparator": self.lean.comparator,
            "a Ray cluster": self.ray,
        }
        if self.validity_model and (clashes := [name for name, value in needing_lean.items() if value]):
            raise InputError(f"the grader `validity` runs no Lean, so it cannot have {' or '.join(clashes)}")
        if self.screen and self.screen.miss_rate and self.partial:
            raise InputError(
                "a screen cannot skip attempts under partial credit, where a file that fails may still earn; "
                "leave out the miss rate, or use strict credit"
            )
        if self.ray is not None:
            from soundproof.cluster.backend import check_cluster

            check_cluster(self.ray, self.ray_wait)

    @property
    def progress_cap(self) -> float:
        """The most that an LLM judge may pay for an unfinished Lean attempt."""
        return self.partial.progress_cap if self.partial else 0


def read_lean(
    project: str | Path | None,
    workers: int | None,
    timeout: float | None,
    memory: int | None,
    sandbox: Sandbox,
    comparator: str | Path | None,
    external_kernel: Sequence[str],
) -> LeanSettings:
    """The options of `Engine` for running Lean."""
    if isinstance(external_kernel, str) or (external_kernel and not comparator):
        raise InputError("an external kernel is a list of words, and needs a Comparator to run it")
    _require_choice("sandbox", sandbox, Sandbox)
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}")
    try:
        limits = Limits.model_validate({"timeout": timeout, "memory_mb": memory})
    except ValidationError as error:
        raise InputError("; ".join(f"{e['loc'][0]}: {e['msg']}" for e in error.errors())) from None
    return LeanSettings(
        project=None if project is None else _absolute(project),
        workers=workers,
        limits=limits,
        sandbox=sandbox,
        comparator=_program(comparator) if comparator else None,
        external_kernel=(*map(_program, external_kernel[:1]), *external_kernel[1:]),
    )


def read_credit(credit: Credit | PartialCredit) -> PartialCredit | None:
    """`None` stands for strict credit."""
    if isinstance(credit, PartialCredit):
        return credit
    _require_choice("credit", credit, Credit)
    return PartialCredit() if credit == "partial" else None


def read_screen(screen: Screen | str | Path | None) -> Screen | None:
    """A bare folder stands for a screen that only orders attempts."""
    if screen is None:
        return None
    screen = screen if isinstance(screen, Screen) else Screen(model=Path(screen))
    return screen.model_copy(update={"model": _absolute(screen.model)})


def read_validity_model(grader: GraderName, folder: str | Path | None) -> Path | None:
    """A model pays rewards only when both it and its grader are named."""
    _require_choice("grader", grader, GraderName)
    if grader == "kernel" and folder is not None:
        raise InputError("a validity model pays rewards only if the grader `validity` is named")
    if grader == "validity" and folder is None:
        raise InputError("the grader `validity` needs a validity model's folder")
    return None if folder is None else _absolute(folder)


def _require_choice(name: str, value: object, choices: object) -> None:
    if value not in get_args(choices):
        raise InputError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")


def _absolute(path: str | Path) -> Path:
    """Another process has another working folder. `~` is kept, since a Ray node has its own home."""
    return Path(path) if os.fspath(path).startswith("~") else Path(path).absolute()


def _program(name: str | Path) -> str:
    return os.fspath(_absolute(name) if "/" in os.fspath(name) else name)

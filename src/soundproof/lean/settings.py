"""How Lean is to be run, as a plain value that can be sent to another process or machine."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from soundproof.core.task import Limits

Sandbox = Literal["auto", "landlock", "namespaces", "user", "none"]


@dataclass(frozen=True)
class LeanSettings:
    """The options of `Engine` that concern the machine on which Lean runs."""

    project: Path | None = None
    workers: int | None = None
    """By default, that machine's CPUs."""
    limits: Limits = field(default_factory=Limits)
    sandbox: Sandbox = "auto"
    comparator: str | None = None
    external_kernel: tuple[str, ...] = ()

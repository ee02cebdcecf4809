"""The groups of options that commands share, and the engine that they describe."""

from __future__ import annotations

import functools
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import ValidationError

from soundproof.cli.options.credit import Crediting
from soundproof.cli.options.validity import Predicting
from soundproof.core.errors import InputError
from soundproof.core.task import Limits, Task
from soundproof.rows.values import explain

if TYPE_CHECKING:
    from soundproof.cli.options.judge import Judging
    from soundproof.engine import Engine


class SandboxMode(StrEnum):
    auto = "auto"
    landlock = "landlock"
    namespaces = "namespaces"
    user = "user"
    none = "none"


_lean_option = functools.partial(typer.Option, rich_help_panel="Running Lean")
_DEFAULTS = Limits()

Project = Annotated[
    Path | None,
    _lean_option("--project", metavar="DIR", help="Use this built Lake project, such as one with Mathlib."),
]
Timeout = Annotated[
    float | None,
    _lean_option(
        "--timeout",
        metavar="SECONDS",
        help=f"Give each attempt this much CPU time ({_DEFAULTS.timeout:g} unless set).",
    ),
]
Memory = Annotated[
    int | None,
    _lean_option(
        "--memory",
        metavar="MB",
        help=f"Give each attempt this much private memory ({_DEFAULTS.memory_mb} unless set).",
    ),
]
Workers = Annotated[
    int | None,
    _lean_option(
        "--workers",
        metavar="N",
        min=1,
        help="Check this many attempts at once (one for each CPU unless set).",
    ),
]
Sandbox = Annotated[
    SandboxMode,
    _lean_option(
        "--sandbox", metavar="MODE", help="Confine attempts by auto, landlock, namespaces, user or none."
    ),
]
NoSandbox = Annotated[
    bool, _lean_option("--no-sandbox", help="Run attempts unconfined, with all your rights.")
]
Comparator = Annotated[
    str | None,
    _lean_option("--comparator", metavar="PROGRAM", help="Ask your Comparator about each accepted proof."),
]
ExternalKernel = Annotated[
    str, _lean_option("--external-kernel", metavar="COMMAND", help="Have Comparator run this further kernel.")
]


@dataclass(frozen=True)
class Compiling:
    """The options of the commands that compile with Lean and give no reward."""

    workers: Workers = None
    project: Project = None
    timeout: Timeout = None
    memory: Memory = None
    sandbox: Sandbox = SandboxMode.auto
    no_sandbox: NoSandbox = False

    def lean(self) -> Lean:
        return Lean(**vars(self))


@dataclass(frozen=True)
class Lean(Compiling, Crediting):
    """The options of every command that grades with Lean."""

    comparator: Comparator = None
    external_kernel: ExternalKernel = ""


@dataclass(frozen=True)
class LeanAnywhere(Lean):
    """The options of the commands that can run Lean on a cluster."""

    ray: Annotated[
        str | None,
        _lean_option("--ray", metavar="ADDRESS", help="Run Lean on the Ray cluster at auto or HOST:PORT."),
    ] = None
    ray_wait: Annotated[
        float | None,
        _lean_option(
            "--ray-wait",
            metavar="SECONDS",
            help="Wait this long while the cluster has no node (60 unless set).",
        ),
    ] = None

    def cluster(self) -> dict[str, Any]:
        if self.ray is None and self.ray_wait is not None:
            raise InputError("--ray-wait needs --ray")
        return {"ray": self.ray} | ({} if self.ray_wait is None else {"ray_wait": self.ray_wait})


def make_engine(
    tasks: Iterable[Task], lean: Lean, judging: Judging | None = None, predicting: Predicting | None = None
) -> Engine:
    """An engine, not yet started, for the shared options."""
    if lean.progress_cap and not judging:
        raise InputError("this command asks no judge, so --progress-cap does not apply")
    if lean.no_sandbox and lean.sandbox not in (SandboxMode.auto, SandboxMode.none):
        raise InputError(f"--no-sandbox contradicts --sandbox {lean.sandbox}")
    try:
        Limits.model_validate({"timeout": lean.timeout, "memory_mb": lean.memory})
    except ValidationError as error:
        cause = explain(error).replace("`timeout`:", "--timeout").replace("`memory_mb`:", "--memory")
        raise InputError(cause) from None
    try:
        external_kernel = shlex.split(lean.external_kernel)
    except ValueError as error:
        raise InputError(f"--external-kernel: {error}") from None

    from soundproof.engine import Engine

    mode = SandboxMode.none if lean.no_sandbox else lean.sandbox
    predicting = predicting or Predicting()
    return Engine(
        tasks,
        project=lean.project,
        workers=lean.workers,
        timeout=lean.timeout,
        memory=lean.memory,
        credit=lean.credit_settings(),
        sandbox=mode.value,
        judge=judging.settings() if judging else None,
        comparator=lean.comparator,
        external_kernel=external_kernel,
        screen=predicting.screen_settings(),
        grader=predicting.grader.value,
        validity_model=predicting.validity_model,
        **(lean.cluster() if isinstance(lean, LeanAnywhere) else {}),
    )

"""What the commands share: the options for running Lean, plain output, and exit statuses."""

from __future__ import annotations

import functools
import os
import re
import shlex
import signal
import sys
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ParamSpec

import typer
from pydantic import ValidationError

from soundproof.cli.crediting import Crediting
from soundproof.cli.predicting import Predicting
from soundproof.core.errors import InputError, SoundproofError
from soundproof.core.task import Limits, Task
from soundproof.rows.values import explain

if TYPE_CHECKING:
    from soundproof.cli.judging import Judging
    from soundproof.engine import Engine

P = ParamSpec("P")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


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
    _lean_option("--project", metavar="DIR", help="A built Lake project, such as one with Mathlib."),
]
Timeout = Annotated[
    float | None,
    _lean_option(
        "--timeout", metavar="SECONDS", help=f"CPU time for an attempt; {_DEFAULTS.timeout:g} unless set."
    ),
]
Memory = Annotated[
    int | None,
    _lean_option(
        "--memory", metavar="MB", help=f"Private memory for an attempt; {_DEFAULTS.memory_mb} unless set."
    ),
]
Workers = Annotated[
    int | None, _lean_option("--workers", metavar="N", min=1, help="Attempts to check at once.")
]
Sandbox = Annotated[
    SandboxMode, _lean_option("--sandbox", metavar="MODE", help="auto, landlock, namespaces, user or none.")
]
NoSandbox = Annotated[
    bool, _lean_option("--no-sandbox", help="Run attempts unconfined, with all your rights.")
]
Comparator = Annotated[
    str | None,
    _lean_option("--comparator", metavar="PROGRAM", help="Ask your Comparator about each accepted proof."),
]
ExternalKernel = Annotated[
    str, _lean_option("--external-kernel", metavar="COMMAND", help="A further kernel for Comparator to run.")
]


@dataclass(frozen=True)
class Lean(Crediting):
    """The options of every command that runs Lean."""

    workers: Workers = None
    project: Project = None
    timeout: Timeout = None
    memory: Memory = None
    sandbox: Sandbox = SandboxMode.auto
    no_sandbox: NoSandbox = False
    comparator: Comparator = None
    external_kernel: ExternalKernel = ""


@dataclass(frozen=True)
class LeanAnywhere(Lean):
    """The options of the commands that can run Lean on a cluster."""

    ray: Annotated[
        str | None,
        _lean_option("--ray", metavar="ADDRESS", help="Run Lean on a Ray cluster: auto, or HOST:PORT."),
    ] = None
    ray_wait: Annotated[
        float | None,
        _lean_option("--ray-wait", metavar="SECONDS", help="For a node, while there is none; 60 unless set."),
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


def say(text: str, *, err: bool = False) -> None:
    """Print a line as it is. It may quote a policy, so markup and terminal escapes have no effect."""
    stream = sys.stderr if err else sys.stdout
    text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
    encoding = getattr(stream, "encoding", None) or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError:
        # A closed pipe or a full log must not cost a run its verdicts or its exit status.
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


class Terminated(KeyboardInterrupt):
    """SIGTERM, raised so that it unwinds as Ctrl-C does."""


def _terminate() -> None:
    raise Terminated


def _on_sigterm(*_: object) -> None:
    """Inside a task the exception would skip the task's cancellation, and be logged as a fault."""
    try:
        loop = sys.modules["asyncio"].get_running_loop()
    except (KeyError, AttributeError, RuntimeError):
        raise Terminated from None
    loop.call_soon_threadsafe(_terminate)


def guarded(command: Callable[P, None]) -> Callable[P, None]:
    """Give a command's failures their exit statuses. None is 1, which means that a proof was not accepted."""

    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        before = signal.signal(signal.SIGTERM, _on_sigterm)
        try:
            command(*args, **kwargs)
        except (typer.Exit, typer.BadParameter):
            raise
        except KeyboardInterrupt as stop:
            raise typer.Exit(
                128 + (signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT)
            ) from None
        except SoundproofError as error:
            say(f"error: {error}", err=True)
            raise typer.Exit(2 if isinstance(error, InputError) else 3) from None
        except Exception:
            say(f"{traceback.format_exc()}error: Soundproof itself failed, as shown above.", err=True)
            raise typer.Exit(3) from None
        finally:
            signal.signal(signal.SIGTERM, before)

    return run

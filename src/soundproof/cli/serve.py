"""`soundproof serve`: a task file as an HTTP service and an RL environment."""

from __future__ import annotations

import functools
import gc
import os
import threading
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import ValidationError

from soundproof.cli import options
from soundproof.cli.options.judge import Judging
from soundproof.cli.options.validity import Predicting
from soundproof.cli.output import say
from soundproof.core.errors import InputError, SetupError
from soundproof.core.plural import plural
from soundproof.core.task import Limits, Task
from soundproof.rows.values import explain
from soundproof.serve import ServerLimits
from soundproof.tasks import read_tasks

if TYPE_CHECKING:
    from soundproof.engine import Engine

_option = functools.partial(typer.Option, rich_help_panel="Limits")
_DEFAULT = ServerLimits()
_ROW_MESSAGES = 20
_CLOSING_SECONDS = 15


def serve(
    tasks: Annotated[
        str | None,
        typer.Argument(
            metavar="[TASKS]",
            help="Name a task file, or the built-in `starter` or `olympiad`. Kimina's routes need none.",
        ),
    ] = None,
    host: Annotated[
        str, typer.Option(help="Listen on this address. Any but loopback needs a token, or --no-auth.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="Listen on this port; 0 picks a free one.")
    ] = 8080,
    token: Annotated[
        str | None,
        typer.Option(envvar="SOUNDPROOF_TOKEN", help="Require clients to send this as their API key."),
    ] = None,
    no_auth: Annotated[bool, typer.Option("--no-auth", help="Serve other machines without a token.")] = False,
    max_queue: Annotated[int, _option(metavar="N", help="Let this many attempts wait.")] = _DEFAULT.max_queue,
    max_episodes: Annotated[
        int, _option(metavar="N", help="Keep at most this many episodes open.")
    ] = _DEFAULT.max_episodes,
    max_body_mb: Annotated[
        float | None,
        _option(metavar="MB", help="Refuse a larger request. Unless set, whatever a task allows fits."),
    ] = _DEFAULT.max_body_mb,
    idle_timeout: Annotated[
        float, _option(metavar="SECONDS", help="Drop an episode that is unused for this long.")
    ] = _DEFAULT.idle_timeout,
    drain: Annotated[
        int, _option(metavar="SECONDS", min=0, help="Give requests this long to finish after SIGTERM.")
    ] = 30,
    kimina_strict: Annotated[
        bool,
        typer.Option(
            help="Have the judge confirm snippets on Kimina's routes. Without it, a new axiom is valid."
        ),
    ] = True,
    *,
    lean: options.LeanAnywhere,
    judging: Judging,
    predicting: Predicting,
) -> None:
    """Serve tasks over HTTP: a grading API, an OpenReward environment, and Kimina Lean Server's routes."""
    # What a start loads lasts as long as the process. Searching it for garbage only stalls clients.
    gc.disable()
    from soundproof.serve.app import check_token, create_app
    from soundproof.serve.run import bind, run

    check_token(token)
    if token and no_auth:
        raise InputError("--no-auth contradicts the token in --token or SOUNDPROOF_TOKEN")
    try:
        limits = ServerLimits(
            max_queue=max_queue, max_episodes=max_episodes, max_body_mb=max_body_mb, idle_timeout=idle_timeout
        )
    except ValidationError as error:
        raise InputError(explain(error).replace("_", "-").replace("`:", ":").replace("`", "--")) from None
    with (
        bind(host, port, loopback_only=not (token or no_auth)) as listener,
        options.make_engine(() if tasks is None else _usable(tasks), lean, judging, predicting) as engine,
    ):
        engine.start(require_key=False)
        if tasks is None:
            _start_snippets(engine, lean, kimina_strict)
        _warn_of_gaps(engine)
        kinds = Counter(task.kind for task in engine.tasks.values())
        served = " and ".join(f"{count:,} {kind}" for kind, count in kinds.items())
        what = f"{served} task{'s' * (kinds.total() > 1)}" if served else "Kimina's routes"
        app = create_app(engine, token=token, limits=limits, kimina_strict=kimina_strict)
        gc.freeze()
        gc.enable()
        try:
            run(app, listener, drain, lambda url: say(f"Serving {what} at {url}"), app.state.queue.abandon)
        finally:
            # Closing the engine waits for its threads, and one that is stuck must not keep the process.
            last_resort = threading.Timer(_CLOSING_SECONDS, os._exit, [0])
            last_resort.daemon = True
            last_resort.start()


def _start_snippets(engine: Engine, lean: options.Lean, strict: bool) -> None:
    """With no task to start Lean, a bad toolchain or sandbox would otherwise show at the first request."""
    checked = engine.submit_snippet("", Limits().timeout, strict).result()
    if checked.error and not checked.timed_out:
        raise SetupError(f"Lean cannot check an empty file: {checked.error}")
    if not lean.project:
        say("note: without --project, snippets can import only Lean's own library, not Mathlib", err=True)


def _usable(path: str) -> Iterable[Task]:
    found = read_tasks(path)
    for row in found.bad_rows[:_ROW_MESSAGES]:
        say(f"warning: not served: {row}", err=True)
    if (hidden := len(found.bad_rows) - _ROW_MESSAGES) > 0:
        say(f"warning: {plural(hidden, 'more row')} not served", err=True)
    if not found.tasks:
        raise InputError(f"{path} holds no usable task")
    return found.tasks.values()


def _warn_of_gaps(engine: Engine) -> None:
    informal = [task for task in engine.tasks.values() if task.kind == "informal"]
    if not informal:
        return
    if bare := [task.id for task in informal if not (task.rubric or "").strip()]:
        say(f"warning: tasks without a rubric cannot be graded: {len(bare):,}, first {bare[0]!r}", err=True)
    try:
        engine.check_key()
    except InputError as error:
        say(f"note: each client must send its own key, since {error}", err=True)

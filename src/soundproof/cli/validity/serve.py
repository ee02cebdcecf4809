"""`soundproof validity serve`, `export` and `selfcheck`."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Annotated

import typer

from soundproof.cli.output import say
from soundproof.core.errors import InputError
from soundproof.lab.validity.selfcheck.report import LoadTarget
from soundproof.serve.validity.settings import HOST, PORT, ValidityServerLimits

_limit = functools.partial(typer.Option, rich_help_panel="Limits")
_Model = Annotated[Path, typer.Argument(metavar="DIR", help="Name the model's folder.")]
_SERVER, _TARGET = ValidityServerLimits(), LoadTarget()
_DAY = 86400


def serve(
    model: _Model,
    host: Annotated[
        str, typer.Option(envvar="HOST", help="Listen on this address. There is no authentication.")
    ] = HOST,
    port: Annotated[
        int, typer.Option(envvar="PORT", min=0, max=65535, help="Listen on this port; 0 picks a free one.")
    ] = PORT,
    max_batch: Annotated[
        int, _limit(metavar="N", min=1, help="Score this many texts at once.")
    ] = _SERVER.max_batch,
    max_queue: Annotated[
        int, _limit(metavar="N", min=1, help="Let this many texts wait.")
    ] = _SERVER.max_queue,
    max_body_kb: Annotated[
        int, _limit(metavar="KB", min=1, help="Refuse a request that is larger than this.")
    ] = _SERVER.max_body_kb,
) -> None:
    """Serve a model: POST /check and GET /health."""
    from soundproof.serve.validity.start import serve_model

    serve_model(model, host, port, ValidityServerLimits(max_batch, max_queue, max_body_kb), say)


def export(
    model: _Model,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Write into this new or empty folder.")],
) -> None:
    """Write a folder that serves a model without Soundproof or Lean."""
    from soundproof.lab.validity.export import export_model

    export_model(model, out)
    say(f"Wrote {out}. Install its requirements.txt, then run its serve.sh.")


def selfcheck(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Name an export, or a model's folder.")],
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Send the `lean` texts of the rows in this file.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    requests: Annotated[
        int, _limit(metavar="N", min=1, help="Send this many distinct texts.")
    ] = _TARGET.requests,
    concurrency: Annotated[
        int, _limit(metavar="N", min=1, max=512, help="Send this many requests at once.")
    ] = _TARGET.concurrency,
    start_seconds: Annotated[
        float, _limit(metavar="S", help="Give the server this long to become healthy.")
    ] = _TARGET.start_seconds,
    load_seconds: Annotated[
        float, _limit(metavar="S", help="Give the server this long for all the requests.")
    ] = _TARGET.load_seconds,
) -> None:
    """Try the public task's gates. Exits with 1 when one fails."""
    from soundproof.lab.validity.selfcheck.gates import run_gates

    for flag, seconds in (("--start-seconds", start_seconds), ("--load-seconds", load_seconds)):
        if not 0 < seconds <= _DAY:
            raise InputError(f"{flag} must be above 0 and at most {_DAY:,}")
    report = run_gates(folder, LoadTarget(requests, concurrency, start_seconds, load_seconds), data)
    say(report.model_dump_json() if as_json else "\n".join(report.lines()))
    if not report.passed:
        raise typer.Exit(1)

"""The command line of an exported model's server, which the export's serve.sh runs."""

import argparse
import functools
import os
from pathlib import Path

from soundproof.core.errors import SoundproofError
from soundproof.serve.validity.settings import HOST, PORT, ValidityServerLimits
from soundproof.serve.validity.start import serve_model


def main() -> None:
    parser = argparse.ArgumentParser(prog="serve.sh", description="HOST and PORT say where to listen.")
    parser.add_argument("model", type=Path, help=argparse.SUPPRESS)
    for name in ("max_batch", "max_queue", "max_body_kb"):
        parser.add_argument(
            f"--{name.replace('_', '-')}", type=_positive, default=getattr(ValidityServerLimits, name)
        )
    given = parser.parse_args()
    port = os.environ.get("PORT", "").strip() or str(PORT)
    if not port.isdecimal() or int(port) > 65535:
        parser.error(f"PORT must be a number from 0 to 65535, not {port!r}")
    limits = ValidityServerLimits(given.max_batch, given.max_queue, given.max_body_kb)
    say = functools.partial(print, flush=True)
    try:
        serve_model(given.model, os.environ.get("HOST") or HOST, int(port), limits, say)
    except SoundproofError as error:
        parser.exit(2, f"error: {error}\n")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)

"""Asks a sandboxed fork where a sketch has gaps. The fork runs the sketch, so it may say anything."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt

from soundproof.core.task import Value
from soundproof.lean.process import Died, Process
from soundproof.tasks.gaps.repair import Repair, repaired
from soundproof.text.lean.outline import Outline

MAX_SITES = 256
_MAX_ROUNDS = 200
_MAX_REPORT_MB = 16

_Local = Annotated[str, Field(pattern=r"^(?:[^\s«»()\[\]{}\"#;]|«[^«»\n]*»)+$", max_length=1000)]


class Unusable(Exception):
    """Nothing can be made of a sketch."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause


class Site(Value):
    """`Site` of `lean/Worker/Tools/Gaps/Sketch.lean`."""

    command: NonNegativeInt
    start: NonNegativeInt
    stop: NonNegativeInt
    tactic: bool
    statement: list[Any] | None
    renamed: tuple[_Local, ...]
    arguments: tuple[_Local, ...]
    needs: tuple[tuple[NonNegativeInt, NonNegativeInt], ...]


class _Reply(Value):
    repairs: tuple[Repair, ...] = ()
    sites: tuple[Site, ...] = ()


@dataclass(frozen=True)
class Skeleton:
    """A sketch that compiles, with `sorry` for each step that did not."""

    text: bytes
    sites: tuple[Site, ...]
    outline: Outline


def find_sites(fork: Process, sketch: str) -> Skeleton:
    """Raises `Unusable`, and what a `Process` raises."""
    text = sketch.encode()
    seen: set[bytes] = set()
    fork.send({"role": "sketch"})
    while text not in seen and len(seen) < _MAX_ROUNDS:
        seen.add(text)
        fork.send(text.decode(errors="replace"))
        try:
            # Pydantic's own parser gives up at a depth that a statement with many hypotheses reaches.
            reply = _Reply.model_validate(json.loads(fork.receive(_MAX_REPORT_MB)))
            if not reply.repairs:
                outline = Outline.read(text.decode(errors="replace"), fork.receive(_MAX_REPORT_MB))
        except ValueError:
            raise Died("sent a report that cannot be read") from None
        if reply.repairs:
            text = repaired(text, reply.repairs)
            continue
        fork.settle()
        if len(reply.sites) > MAX_SITES:
            raise Unusable("resource_limit", f"the sketch has more than {MAX_SITES} gaps")
        if any(text[each.start : each.stop] not in (b"sorry", b"admit") for each in reply.sites):
            raise Died("reported a gap where there is none")
        return Skeleton(text, tuple(sorted(reply.sites, key=lambda each: each.start)), outline)
    raise Unusable("compile_error", "the sketch does not compile even with `sorry` for its failed steps")

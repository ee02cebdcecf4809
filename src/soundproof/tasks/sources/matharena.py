"""MathArena's marking schemes: lists of checkpoints whose points add up."""

from __future__ import annotations

import json
import math
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter

from soundproof.tasks.sources.base import Format, Origin
from soundproof.tasks.sources.prose import Layout, read_prose
from soundproof.tasks.sources.rollouts import as_number

_LAYOUT: Layout = {"rubric": ("scheme",), "reference": ("solution",), "points": ("points",)}


class _Checkpoint(BaseModel):
    title: str
    points: float = Field(allow_inf_nan=False)
    desc: str


def _recognises(origin: Origin) -> bool:
    return origin.has("problem", "scheme", "points")


def _adapt(fields: dict[str, Any]) -> str | None:
    if not (scheme := fields.pop("rubric", None)):
        return None
    try:
        scheme = json.loads(scheme) if isinstance(scheme, str) else scheme
        items = TypeAdapter(list[_Checkpoint]).validate_python(scheme)
    except (ValueError, RecursionError):
        raise ValueError("`scheme` must be a list of objects with `title`, `points` and `desc`") from None
    if not items:
        return None
    total = sum(item.points for item in items)
    worth = as_number(fields.get("points")) or total
    lines = [f"Add up the points of the checkpoints that the proof reaches, to at most {worth:g}."]
    if worth != 7:
        lines[0] += " Then scale the sum to a whole number out of 7."
    lines += [
        f"{number}. {item.title} ({item.points:g} point{'' if item.points == 1 else 's'}): {item.desc}"
        for number, item in enumerate(items, 1)
    ]
    fields["rubric"] = "\n".join(lines)
    return None if math.isclose(total, worth) else f"its checkpoints add up to {total:g}, not {worth:g}"


FORMAT = Format("matharena", _recognises, lambda origin: read_prose(origin, _LAYOUT, _adapt))

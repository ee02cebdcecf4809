"""FineProofs-RL: problems, rubrics and the rewards of earlier rollouts."""

from __future__ import annotations

from pathlib import Path

from soundproof.core.errors import InputError
from soundproof.rows.text import reading
from soundproof.tasks.sources.base import Format, Found, Origin
from soundproof.tasks.sources.prose import NO_RUBRIC, read_prose
from soundproof.tasks.sources.table import LAYOUT

HUB_NAME = "lm-provers/FineProofs-RL"
DEFAULT_PLACES = (Path("fineproofs_train.parquet"), Path("/orwd_data/fineproofs_train.parquet"))


def _recognises(origin: Origin) -> bool:
    return origin.has("problem", "rubrics") or origin.has("problem", "source", "reward_mean")


def _read(origin: Origin) -> Found:
    return read_prose(origin, LAYOUT)


def as_task_file(path: Path) -> Found | None:
    """The tasks of a FineProofs-RL Parquet file given in place of a task file; `None` for any other file."""
    # A pipe can be read only once.
    if not path.is_file():
        return None
    with reading(path) as stream:
        if stream.read(4) != b"PAR1":
            return None
    origin = Origin(str(path), (path,), rewards="none")
    if origin.has("kind") or not _recognises(origin):
        return None
    if not any(map(origin.has, LAYOUT["rubric"])):
        raise InputError(f"{path} has no column `rubrics`; {NO_RUBRIC}")
    return _read(origin)


FORMAT = Format("fineproofs", _recognises, _read)

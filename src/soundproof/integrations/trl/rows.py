"""Tasks as a Hugging Face data set. It holds prompts and ids, so no reference or rubric reaches a trainer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from soundproof.core.errors import InputError
from soundproof.tasks.sampler import TaskSampler

if TYPE_CHECKING:
    from datasets import Dataset

# A batch needs a row for each of its groups, however few the tasks.
_FEWEST_DRAWS = 4096


def task_rows(prompts: Mapping[str, str], chat: bool) -> Dataset:
    return _dataset(_columns(list(prompts), prompts, chat))


def sampled_rows(prompts: Mapping[str, str], chat: bool, sampler: TaskSampler) -> Dataset:
    """A row's task is drawn when it is read. TRL reads one row many times for a group, and they agree."""

    def draw(rows: Mapping[str, Sequence[int]]) -> dict[str, list[Any]]:
        return _columns([sampler.sample(key=number)[0] for number in rows["draw"]], prompts, chat)

    return _dataset({"draw": list(range(max(len(prompts), _FEWEST_DRAWS)))}).with_transform(draw)


def _columns(ids: list[str], prompts: Mapping[str, str], chat: bool) -> dict[str, list[Any]]:
    texts = [[{"role": "user", "content": prompts[name]}] if chat else prompts[name] for name in ids]
    return {"prompt": texts, "task_id": ids}


def _dataset(columns: dict[str, list[Any]]) -> Dataset:
    try:
        from datasets import Dataset
    except ImportError:
        raise InputError("a data set needs the trl extra: pip install 'soundproof[trl]'") from None
    return Dataset.from_dict(columns)

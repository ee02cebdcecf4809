"""A train and test split that keeps each task with those made from it."""

import hashlib
from collections.abc import Iterable

from soundproof.core.errors import InputError
from soundproof.core.task import Task


def parent_id(task: Task) -> str:
    """The id of the original task, which may be this one."""
    parent = task.metadata.get("parent_id")
    return task.id if parent in (None, "") else str(parent)


def hold_out(tasks: Iterable[Task], share: float = 0.1, *, seed: int = 0) -> tuple[list[Task], list[Task]]:
    """Train and test tasks. A task's side depends only on its parent's id, `share` and `seed`."""
    if not 0 < share < 1:
        raise InputError(f"the share to hold out must lie between 0 and 1, not {share}")
    train: list[Task] = []
    test: list[Task] = []
    for task in tasks:
        digest = hashlib.sha256(f"{seed}\0{parent_id(task)}".encode(errors="surrogatepass")).digest()
        (test if int.from_bytes(digest[:8]) < share * 2**64 else train).append(task)
    return train, test

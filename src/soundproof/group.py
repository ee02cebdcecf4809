"""A group of attempts, in which identical ones are graded once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, as_completed
from contextlib import contextmanager

from soundproof.core.task import Attempt
from soundproof.core.verdict import Verdict

_Key = tuple[str, str, frozenset[tuple[str, str]]]


@contextmanager
def submit_distinct(
    attempts: Iterable[Attempt], submit: Callable[[Attempt], Future[Verdict]]
) -> Iterator[dict[_Key, Future[Verdict]]]:
    """Whatever is unfinished at the end of the block is cancelled."""
    futures: dict[_Key, Future[Verdict]] = {}
    try:
        for attempt in attempts:
            if (key := _key(attempt)) not in futures:
                futures[key] = submit(attempt)
        yield futures
    finally:
        for future in futures.values():
            future.cancel()


def in_order(attempts: list[Attempt], verdicts: dict[_Key, Verdict]) -> list[Verdict]:
    ordered, seen = [], set()
    for attempt in attempts:
        key = _key(attempt)
        copy = {"attempt_id": attempt.attempt_id, "cached": True, "usage": None}
        ordered.append(verdicts[key].model_copy(update=copy) if key in seen else verdicts[key])
        seen.add(key)
    return ordered


def first_accepted(futures: Iterable[Future[Verdict]]) -> Verdict | None:
    """With none accepted, an error's verdict if there is one, since that attempt may have been right."""
    null = None
    for future in as_completed(futures):
        if (verdict := future.result()).status == "accepted":
            return verdict
        null = null or (verdict if verdict.reward is None else None)
    return null


def _key(attempt: Attempt) -> _Key:
    return attempt.task_id, attempt.proof, frozenset(attempt.files.items())

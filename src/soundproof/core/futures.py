"""Futures that can be chained, and cancelled even after their work has begun."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")


def cancellable() -> Future[Any]:
    """A future that stays pending until it is settled. Whoever does its work watches `cancelled()`."""
    future: Future[Any] = Future()
    # Without this, `wait` and `as_completed` would never hear of a cancellation.
    future.add_done_callback(lambda done: done.cancelled() and done.set_running_or_notify_cancel())
    return future


def completed(value: T) -> Future[T]:
    """A future that already has its result."""
    future: Future[T] = Future()
    future.set_result(value)
    return future


def settle(future: Future[T], work: Callable[[], T | Future[T]]) -> None:
    """Gives `future` what `work` returns or raises. If `work` returns a future, this one follows it."""
    with suppress(InvalidStateError):
        try:
            value = work()
        except CancelledError:
            future.cancel()
        except Exception as error:
            future.set_exception(error)
        else:
            if isinstance(value, Future):
                _follow(value, lambda result: result, future)
            else:
                future.set_result(value)


def then(first: Future[T], step: Callable[[T], U | Future[U]]) -> Future[U]:
    """The future of `step` on the result of `first`. Cancelling it cancels whichever is under way."""
    _follow(first, step, future := cancellable())
    return future


def wait_for(future: Future[T]) -> T:
    """The result. If the wait is interrupted, as by Ctrl-C, the work is cancelled."""
    try:
        return future.result()
    finally:
        future.cancel()


def in_threads(work: Callable[[T], U], items: Iterable[T], workers: int) -> Iterator[U]:
    """`map`, for work that waits on an engine. Leaving the loop drops what has not begun, without waiting."""
    threads = ThreadPoolExecutor(workers, thread_name_prefix="soundproof-tool")
    try:
        yield from threads.map(work, items)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _follow(first: Future[T], step: Callable[[T], U | Future[U]], future: Future[U]) -> None:
    # A strong reference would make a cycle, which would keep each proof until a full collection.
    earlier = weakref.ref(first)
    future.add_done_callback(lambda _: (pending := earlier()) and pending.cancel())
    # A future keeps its callbacks for good, so this one lets go of the step, and all that it refers to.
    steps = [step]
    first.add_done_callback(lambda done: settle(future, lambda: steps.pop()(done.result())))

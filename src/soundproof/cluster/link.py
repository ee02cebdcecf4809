"""The driver's hold on one node's actor."""

from __future__ import annotations

import functools
import itertools
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from soundproof.cluster.node import Job, Node
from soundproof.cluster.router import TICK_SECONDS
from soundproof.core.errors import SetupError
from soundproof.lean.process import Cancelled

_BEAT_SECONDS, _SILENCE_SECONDS, _CLOSING_SECONDS = 2, 60, 5


class NodeLost(SetupError):
    """An actor has died or does not answer."""


class Link:
    """It reserves no CPU from Ray, so that several engines can share a cluster as they share a machine."""

    def __init__(self, node_id: str, name: str, workers: int) -> None:
        self.name, self.workers = name, workers
        placed = _actor_class().options(
            num_cpus=0,
            max_concurrency=workers + 2,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=False),
        )
        self._actor = placed.remote()
        self._tickets = itertools.count()
        self._cancelled: set[int] = set()
        self._wake = threading.Event()
        self._lost: NodeLost | None = None

    def ask(self, method: str, *arguments: object, stop: Cancelled) -> Any:
        """Raises `NodeLost`, or `CancelledError` once `stop()` is true."""
        return self._answer(self._call(method, *arguments), stop)

    def run(self, job: Job, stop: Cancelled, free: Callable[[], None]) -> object:
        """As `ask`. `free` is called once the node has let go of the job, cancelled or not."""
        ticket = next(self._tickets)
        try:
            reply = self._call("run", ticket, job)
        except BaseException:
            free()
            raise

        def finish(_: Future[object]) -> None:
            self._cancelled.discard(ticket)
            if _is_death(reply.exception()):
                self._lose(reply.exception())
            else:
                free()

        try:
            answer = self._answer(reply, stop)
        except CancelledError:
            self._cancelled.add(ticket)
            self._wake.set()
            raise
        finally:
            reply.add_done_callback(finish)
        if isinstance(answer, CancelledError):
            raise answer if stop() else self._lose("it is closing")
        return answer

    def tell(self, job: Job) -> None:
        """For a short job whose answer, or loss, does not matter."""
        with suppress(NodeLost):
            self._call("run", next(self._tickets), job)

    def keep_up(self, stop: Cancelled) -> None:
        """Sends heartbeats and cancellations until `stop()`. Raises `NodeLost` or `CancelledError`."""
        while not stop():
            self._wake.clear()
            beat = self._call("heed", frozenset(self._cancelled.copy()))
            self._answer(beat, stop, time.monotonic() + _SILENCE_SECONDS)
            self._wake.wait(_BEAT_SECONDS)
        raise CancelledError

    def wake(self) -> None:
        self._wake.set()

    def close(self) -> None:
        with suppress(NodeLost):
            wait([self._call("close")], _CLOSING_SECONDS)
        self._lose("it was closed")
        if ray.is_initialized():
            with suppress(RayError):
                ray.kill(self._actor)

    def _call(self, method: str, *arguments: object) -> Future[object]:
        # A call to a Ray that was shut down would start another.
        if self._lost or not ray.is_initialized():
            raise self._lose("Ray was shut down")
        reply: Future[object] = getattr(self._actor, method).remote(*arguments).future()
        return reply

    def _answer(self, reply: Future[object], stop: Cancelled, deadline: float = float("inf")) -> object:
        while not wait([reply], TICK_SECONDS).done:
            if stop():
                raise CancelledError
            if self._lost or time.monotonic() > deadline:
                raise self._lose(f"it gave no answer in {_SILENCE_SECONDS} s")
        if _is_death(reply.exception()):
            raise self._lose(reply.exception())
        return reply.result()

    def _lose(self, cause: object) -> NodeLost:
        self._lost = self._lost or NodeLost(" ".join(str(cause).split())[-400:])
        self._wake.set()
        return NodeLost(str(self._lost))


def _is_death(error: BaseException | None) -> bool:
    return isinstance(error, RayError) and not isinstance(error, RayTaskError)


@functools.cache
def _actor_class() -> Any:
    return ray.remote(Node)

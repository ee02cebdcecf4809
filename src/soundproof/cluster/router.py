"""Which node takes which job: one that has what the job needs already warm, unless that means a long wait."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Collection, Hashable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

N = TypeVar("N", bound=Hashable)

TICK_SECONDS = 0.2


class Need(NamedTuple):
    """Something that a job leaves warm on its node, such as an episode or a header's imports."""

    kind: str
    key: Hashable
    kept: int
    """How many of this kind a node keeps."""
    patience: float
    """Seconds that its jobs wait in all for the nodes that have it, before an idle node gets it too."""


@dataclass
class _Places:
    free: int
    warm: dict[str, dict[Hashable, None]] = field(default_factory=dict)  # Least recently used first.


@dataclass(eq=False)
class _Claim(Generic[N]):
    needs: Sequence[Need]
    avoid: Collection[N]
    since: float = field(default_factory=time.monotonic)
    placed: threading.Event = field(default_factory=threading.Event)
    node: N | None = None


class Router(Generic[N]):
    """Safe to call from many threads."""

    def __init__(self) -> None:
        self._nodes: dict[N, _Places] = {}
        self._holders: dict[tuple[str, Hashable], set[N]] = {}
        self._waiting: dict[_Claim[N], None] = {}
        self._waited: dict[tuple[str, Hashable], float] = {}  # Since each need last went to a new node.
        self._lock = threading.Lock()

    def nodes(self) -> list[N]:
        with self._lock:
            return list(self._nodes)

    def add(self, node: N, places: int) -> None:
        with self._lock:
            self._nodes[node] = _Places(places)
            self._offer(node)

    def remove(self, node: N) -> None:
        with self._lock:
            for kind, keys in self._nodes.pop(node, _Places(0)).warm.items():
                for key in keys:
                    self._forget(node, kind, key)

    def take(self, needs: Sequence[Need], stop: Callable[[], bool], avoid: Collection[N] = ()) -> N:
        """Waits for a place, which `give_back` frees. Raises `CancelledError` once `stop()` is true.

        The most particular of `needs` comes first. Nodes in `avoid` are used only if there is no other.
        """
        job = _Claim(needs, avoid)
        with self._lock:
            self._waiting[job] = None
        while True:
            with self._lock:
                if job.node is None:
                    self._seek(job)
            if job.placed.wait(TICK_SECONDS) or stop():
                break
        with self._lock:
            self._waiting.pop(job, None)
        if job.node is None:
            raise CancelledError
        return job.node

    def give_back(self, node: N) -> None:
        with self._lock:
            if node in self._nodes:
                self._nodes[node].free += 1
                self._offer(node)

    def drop(self, need: Need) -> set[N]:
        """Forgets `need`, and gives the nodes that had it."""
        with self._lock:
            holders = self._holders.pop((need.kind, need.key), set())
            self._waited.pop((need.kind, need.key), None)
            for node in holders:
                del self._nodes[node].warm[need.kind][need.key]
            return holders

    def _seek(self, job: _Claim[N]) -> None:
        def merit(node: N) -> tuple[object, ...]:
            has = [node in self._holders.get((need.kind, need.key), ()) for need in job.needs]
            return *has, self._nodes[node].free

        free = (node for node, places in self._nodes.items() if places.free)
        if choices := [node for node in free if self._suits(node, job, time.monotonic() - job.since)]:
            self._place(job, max(choices, key=merit))

    def _offer(self, node: N) -> None:
        """A node's own work goes first, so that two busy nodes do not swap their imports."""
        now = time.monotonic()
        while self._nodes[node].free:
            own = (job for job in self._waiting if self._suits(node, job, -math.inf))
            overdue = (job for job in self._waiting if self._suits(node, job, now - job.since))
            if not (job := next(own, None) or next(overdue, None)):
                return
            self._place(job, node)

    def _suits(self, node: N, job: _Claim[N], waited: float) -> bool:
        if node in job.avoid:
            return all(each in job.avoid for each in self._nodes)
        for need in job.needs:
            holders = self._holders.get((need.kind, need.key), set())
            if node in holders:
                return True
            in_all = waited + self._waited.get((need.kind, need.key), 0)
            if in_all < need.patience and any(each not in job.avoid for each in holders):
                return False
        return True

    def _place(self, job: _Claim[N], node: N) -> None:
        places = self._nodes[node]
        places.free -= 1
        for need in job.needs:
            warm = places.warm.setdefault(need.kind, {})
            waited = self._waited.get((need.kind, need.key), 0) + time.monotonic() - job.since
            self._waited[need.kind, need.key] = waited if need.key in warm else 0
            warm.pop(need.key, None)
            warm[need.key] = None
            self._holders.setdefault((need.kind, need.key), set()).add(node)
            if len(warm) > need.kept:
                del warm[oldest := next(iter(warm))]
                self._forget(node, need.kind, oldest)
        del self._waiting[job]
        job.node = node
        job.placed.set()

    def _forget(self, node: N, kind: str, key: Hashable) -> None:
        self._holders[kind, key].remove(node)
        if not self._holders[kind, key]:
            del self._holders[kind, key], self._waited[kind, key]

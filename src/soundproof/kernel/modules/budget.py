"""What the provers of one attempt may use together, and how many of them may run."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from soundproof.core.task import Limits
from soundproof.lean.usage import Use


class SharedLimitExceeded(Exception):
    """Provers that run side by side are over a limit that each might keep on its own."""


class Cores:
    """An engine's workers. Each attempt has one, and may borrow those that are idle, a module at a time."""

    def __init__(self, count: int) -> None:
        self.count = self._idle = count
        self._lock = threading.Lock()

    @contextmanager
    def own(self) -> Iterator[None]:
        with self._lock:
            self._idle -= 1
        try:
            yield
        finally:
            self.give_back()

    def borrow(self) -> bool:
        with self._lock:
            lent = self._idle > 0
            self._idle -= lent
        return lent

    def give_back(self) -> None:
        with self._lock:
            self._idle += 1


class BuildBudget:
    """One set of limits for all of an attempt's provers. The outcome does not depend on the schedule."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._spent = Use()
        self._running: dict[object, Use] = {}
        self._lock = threading.Lock()

    def check(self, prover: object, use: Use) -> None:
        """Notes what a running prover has used. Raises `OverLimit` or `SharedLimitExceeded`."""
        with self._lock:
            self._running[prover] = use
            alone, together = self._spent + use, sum(self._running.values(), self._spent)
        alone.check(self._limits)
        # Memory and scratch files are given back when a prover ends. Time and output are not.
        replace(together, memory=0, disk=0).check(self._limits)
        if together.excess(self._limits):
            raise SharedLimitExceeded

    def finish(self, prover: object, stored: int) -> None:
        """Adds the prover's time and output to the total, with the `stored` bytes that it leaves."""
        with self._lock:
            self._spent += replace(self._running.pop(prover), memory=0, disk=stored)

    def forget(self, prover: object) -> None:
        with self._lock:
            self._running.pop(prover, None)

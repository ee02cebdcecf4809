"""The nodes in use: taking them in, refusing those that differ, and trying a job again when one is lost."""

from __future__ import annotations

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from functools import partial as bind
from typing import TypeVar, cast

import ray

from soundproof.cluster.link import Link, NodeLost
from soundproof.cluster.node import release
from soundproof.cluster.router import TICK_SECONDS, Need, Router
from soundproof.core.errors import InputError, SetupError, SoundproofError
from soundproof.credit import PartialCredit
from soundproof.kernel.backend import KernelBackend
from soundproof.lean.settings import LeanSettings
from soundproof.scheduler import Cancelled

T = TypeVar("T")

RESOURCE = "soundproof"
_POLL_SECONDS = 1
# One job that ends its node's actor, by whatever means, must not go on for ever.
_LOSSES, _FAULTS, _STARTS = 5, 3, 3

_log = logging.getLogger("soundproof")


class Cluster:
    """The nodes of a Ray cluster. Making it waits for those that are up, and raises if any is refused.

    Args:
        settings: For the backend of each node. Without `workers`, a node's own resources decide.
        partial: The partial credit that each node pays.
        wait: Seconds to go on waiting while there is no node.
        resized: Is told the number of workers in all, whenever it changes.
    """

    def __init__(
        self,
        settings: LeanSettings,
        partial: PartialCredit | None,
        wait: float,
        resized: Callable[[int], None],
        stop: Cancelled,
    ) -> None:
        self._settings, self._partial, self._wait, self._resized = settings, partial, wait, resized
        self._owner = os.getpid()
        self._router: Router[Link] = Router()
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._keepers: dict[str, threading.Thread] = {}
        self._alive: set[str] = set()
        self._starting: set[str] = set()
        self._refusal: SoundproofError | None = None
        self._first, self.facts = "", dict[str, str]()
        self._marked = self._running = False
        self._last_had_node = time.monotonic()
        self._watcher = threading.Thread(target=self._watch, name="soundproof-ray", daemon=True)
        atexit.register(self.close)  # Ray's own, which was registered earlier, runs later.
        try:
            self._look()
            self._watcher.start()
            while not self._refusal and (self._starting or not self._router.nodes()):
                if stop():
                    raise CancelledError
                if self._deserted():
                    raise SetupError(f"the Ray cluster has no node with a CPU or the resource `{RESOURCE}`")
                time.sleep(TICK_SECONDS / 4)
            with self._lock:
                if self._refusal:
                    raise self._refusal
                self._running = True
        except BaseException:
            self.close()
            raise

    @property
    def has_nodes(self) -> bool:
        return bool(self._router.nodes())

    def run(
        self,
        job: Callable[[KernelBackend, Cancelled], T],
        needs: Sequence[Need],
        cancelled: Cancelled,
        is_fault: Callable[[T], bool] = lambda _: False,
    ) -> T:
        """One answer, however many nodes were asked. A node's own fault is tried on others.

        Raises `NodeLost` if node after node was lost with this job, and `SetupError` if none is left.
        """

        def stop() -> bool:
            return self._closed.is_set() or cancelled()

        losses, faulty = 0, list[Link]()
        while True:
            link = self._place(needs, stop, faulty)
            try:
                answer = link.run(job, stop, bind(self._router.give_back, link))
            except NodeLost as error:
                self._router.remove(link)
                if (losses := losses + 1) == _LOSSES:
                    raise NodeLost(f"its Ray node was lost {losses} times, last {link.name}") from error
                continue
            if isinstance(answer, SoundproofError) or is_fault(cast(T, answer)):
                faulty.append(link)
                if len(faulty) < _FAULTS and set(self._router.nodes()) - set(faulty):
                    _log.warning("warning: the Ray node %s could not grade; trying another", link.name)
                    continue
            if isinstance(answer, SoundproofError):
                raise _named(answer, f"on the Ray node {link.name}")
            return cast(T, answer)

    def drop(self, need: Need, job: Callable[[KernelBackend, Cancelled], None]) -> None:
        """Has the nodes that hold `need` run `job`, which frees it. It takes no worker and does not wait."""
        for link in self._router.drop(need):
            link.tell(job)

    def close(self) -> None:
        if os.getpid() != self._owner:  # A forked child inherits the hook that calls this at exit.
            return
        self._closed.set()
        atexit.unregister(self.close)
        for link in self._router.nodes():
            link.wake()
        deadline = time.monotonic() + 15
        for thread in (self._watcher, *self._keepers.copy().values()):
            if thread.is_alive():
                thread.join(max(deadline - time.monotonic(), 0))

    def _place(self, needs: Sequence[Need], stop: Cancelled, avoid: list[Link]) -> Link:
        try:
            if stop() or self._deserted():
                raise CancelledError
            return self._router.take(needs, lambda: stop() or self._deserted(), avoid)
        except CancelledError:
            if stop():
                raise
        raise SetupError(
            f"no Ray node is left, and none has joined in {self._wait:g} s. Start one, then try again: "
            "a run resumes where it stopped."
        )

    def _deserted(self) -> bool:
        if self._starting or self._router.nodes():
            self._last_had_node = time.monotonic()
            return False
        return time.monotonic() - self._last_had_node >= self._wait

    def _watch(self) -> None:
        while not self._closed.wait(_POLL_SECONDS) and ray.is_initialized():
            self._deserted()
            with suppress(Exception):  # The head may come back. If it does not, the nodes are lost.
                self._look()

    def _look(self) -> None:
        nodes = [node for node in ray.nodes() if node["Alive"]]
        self._alive = {node["NodeID"] for node in nodes}
        self._marked |= any(RESOURCE in node["Resources"] for node in nodes)
        self._keepers = {key: keeper for key, keeper in self._keepers.items() if key in self._alive}
        for node in nodes:
            places = int(node["Resources"].get(RESOURCE if self._marked else "CPU", 0))
            if places and (key := node["NodeID"]) not in self._keepers:
                given, address = node["NodeName"], node["NodeManagerAddress"]
                name = f"{node['NodeManagerHostname'] if given == address else given} ({address}, {key:.8})"
                arguments = key, name, self._settings.workers or places
                self._starting.add(key)
                self._keepers[key] = threading.Thread(
                    target=self._keep, args=arguments, name="soundproof-ray", daemon=True
                )
                self._keepers[key].start()

    def _keep(self, key: str, name: str, workers: int) -> None:
        """Keeps an actor on one node, until the node is gone or refused."""

        def stop() -> bool:
            return self._closed.is_set() or key not in self._alive or not ray.is_initialized()

        failed_starts = 0
        while not stop():
            link, admitted = None, False
            try:
                link = Link(key, name, workers)
                self._admit(link, stop)
                admitted, failed_starts = True, 0
                self._starting.discard(key)
                link.keep_up(stop)
            except (NodeLost, CancelledError) as error:
                if admitted and not self._closed.is_set():
                    _log.warning("warning: lost the Ray node %s; its attempts are tried again", name)
                    self._starting.add(key)
                failed_starts += not admitted
                if failed_starts == _STARTS and not stop():
                    self._refuse(name, SetupError(f"Soundproof does not start there: {error}"))
                    break
            except Exception as error:
                self._refuse(name, error if isinstance(error, SoundproofError) else SetupError(str(error)))
                break
            finally:
                if link:
                    self._router.remove(link)
                    self._resize()
                    link.close()
            self._closed.wait(_POLL_SECONDS)
        self._starting.discard(key)

    def _admit(self, link: Link, stop: Cancelled) -> None:
        if (theirs := link.ask("release", stop=stop)) != release():
            raise SetupError(f"it has Soundproof {theirs}, and the driver has {release()}")
        facts = link.ask("start", replace(self._settings, workers=link.workers), self._partial, stop=stop)
        if isinstance(facts, SoundproofError):
            raise facts
        with self._lock:
            if not self.facts:
                self._first, self.facts = link.name, facts
        for what, value in facts.items():
            if value != self.facts[what]:
                raise SetupError(f"it has {what} {value}, and {self._first} has {self.facts[what]}")
        self._router.add(link, link.workers)
        self._resize()
        _log.info("The Ray node %s has joined, with %d workers", link.name, link.workers)

    def _refuse(self, name: str, cause: SoundproofError) -> None:
        refusal = _named(cause, f"the Ray node {name} is refused")
        with self._lock:
            self._refusal = self._refusal or refusal
            if self._running:
                _log.warning("warning: %s", refusal)

    def _resize(self) -> None:
        with self._lock:
            self._resized(sum(link.workers for link in self._router.nodes()))


def _named(error: SoundproofError, where: str) -> SoundproofError:
    return (InputError if isinstance(error, InputError) else SetupError)(f"{where}: {error}")

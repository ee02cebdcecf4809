"""Running a job in Lean, trying again when a worker is lost, and deciding whose fault that was."""

import random
import re
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from soundproof.core.task import Limits
from soundproof.lean import disk
from soundproof.lean.pool import Pool, Start
from soundproof.lean.process import Cancelled, Died, Process
from soundproof.lean.usage import is_shortage

T = TypeVar("T")

MAX_CRASHES, MAX_MEMORY_KILLS, MAX_DEATHS = 2, 6, 24
# How long a job waits for descriptors, processes or memory that others hold.
SHORTAGE_SECONDS = 120


class JobCrashed(Exception):
    """The job ended its process again and again while all else was in order, which is its text's fault."""


class WorkerLost(Exception):
    """The job could not be finished, through no fault of its text."""


class LeanRunner:
    """The one way to run work in Lean. It is safe to call from many threads.

    Its methods raise `JobCrashed`, `WorkerLost`, `DiskFull` or `CancelledError`, and pass on whatever
    else the work raises, such as `OverLimit`.
    """

    def __init__(self, pool: Pool) -> None:
        self.pool = pool

    def run(
        self,
        job: Callable[[Process], T],
        start: Start,
        limits: Limits,
        cancelled: Cancelled,
        *,
        guest: bool = False,
        start_limits: Limits | None = None,
    ) -> T:
        """Gives `job` a sandboxed fork of the parent for `start`. A task's context gets `start_limits`."""

        def work() -> T:
            with (
                self.pool.lease(start, start_limits or limits, cancelled, guest) as warm,
                self.pool.child(warm, limits, cancelled) as child,
            ):
                return job(child)

        return self.retry(work, cancelled)

    def retry(
        self, work: Callable[[], T], cancelled: Cancelled, in_order: Callable[[], bool] = lambda: True
    ) -> T:
        """Calls `work`, which may use several of the pool's processes, until none of them is lost.

        Before a crash is blamed on the job, `in_order` must confirm that known good work succeeds.
        """
        deaths, waited, pause = _Deaths(confined=self.pool.mode != "none"), 0.0, 0.01
        while True:
            try:
                return work()
            except Died as death:
                deaths.note(death)
                if deaths.point_to_job and in_order():
                    raise JobCrashed(str(death)) from None
                if deaths.point_to_job or deaths.count >= MAX_DEATHS:
                    raise WorkerLost(f"a worker {death}") from None
            except OSError as error:
                disk.blame_disk(error)
                if not is_shortage(error) or waited > SHORTAGE_SECONDS:
                    raise WorkerLost(f"a worker could not be started: {error}") from None
                self.pool.shed()
                # At random, or jobs that each hold half of what they need would keep meeting.
                time.sleep(slept := random.uniform(0, pause))
                waited, pause = waited + slept, min(2 * pause, 1)
            if cancelled():
                raise CancelledError


class _Deaths:
    """Counts one job's deaths. A sandboxed job sends no signal, but can draw SIGKILL by using up memory."""

    def __init__(self, confined: bool) -> None:
        self._confined = confined
        self.count = self._crashes = self._memory_kills = 0
        self._seen_by_kernel: int | None = None

    def note(self, death: Died) -> None:
        before, self._seen_by_kernel = self._seen_by_kernel, memory_kills()
        not_memory = death.from_outside or (before is not None and before == self._seen_by_kernel)
        self.count += 1
        self._crashes += not death.killed
        self._memory_kills += death.killed and not (self._confined and not_memory)

    @property
    def point_to_job(self) -> bool:
        return self._crashes >= MAX_CRASHES or self._memory_kills >= MAX_MEMORY_KILLS


def memory_kills() -> int | None:
    """How many processes the kernel has killed for lack of memory, if it says."""
    with suppress(OSError):
        if found := re.search(r"(?m)^oom_kill (\d+)", Path("/proc/vmstat").read_text()):
            return int(found[1])
    return None

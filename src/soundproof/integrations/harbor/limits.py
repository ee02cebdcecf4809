"""A sandbox's limits, enforced from outside by sampling. Control groups need rights that few users have."""

import itertools
import math
import os
import re
import resource
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from soundproof.integrations.harbor.files import Files
from soundproof.lean import usage
from soundproof.lean.sandbox import MB

_INTERVAL = 0.1
_next_core = itertools.count()


@dataclass(frozen=True)
class Quota:
    cpus: int | None
    memory_mb: int | None
    storage_mb: int
    threads: int

    def rlimits(self) -> list[tuple[int, int]]:
        """What the kernel enforces between samples."""
        return [
            (resource.RLIMIT_FSIZE, self.storage_mb * MB),
            (resource.RLIMIT_NPROC, 2 * self.threads),
            (resource.RLIMIT_CORE, 0),
        ]


class Watcher:
    """Watches the descendants of `init`. It calls `report` before a kill, and `clear` to kill them all."""

    def __init__(
        self,
        init: int,
        files: Files,
        quota: Quota,
        report: Callable[[str], object],
        clear: Callable[[], object],
    ) -> None:
        self._init, self._files, self._quota, self._report, self._clear = init, files, quota, report, clear
        allowed = sorted(os.sched_getaffinity(0))
        count = min(quota.cpus or len(allowed), len(allowed))
        self._cores = {allowed[next(_next_core) % len(allowed)] for _ in range(count)}
        os.sched_setaffinity(init, self._cores)
        self._disk_at_start = files.size()
        self._disk_before: float | None = 0
        self._done = threading.Event()
        # Apart, since counting many files must not delay a look at memory.
        self._threads = [
            threading.Thread(target=self._repeat, args=(check,), daemon=True)
            for check in (self._check_processes, self._check_disk)
        ]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._done.set()
        for thread in self._threads:
            thread.join()

    def _repeat(self, check: Callable[[], None]) -> None:
        pause = _INTERVAL
        while not self._done.wait(pause):
            started = time.thread_time()
            with suppress(OSError):
                check()
            pause = max(_INTERVAL, 10 * (time.thread_time() - started))

    def _check_processes(self) -> None:
        processes, threads = [self._init], 0
        for pid in processes:
            with suppress(OSError):
                for thread in Path(f"/proc/{pid}/task").iterdir():
                    threads += 1
                    with suppress(OSError):
                        processes += map(int, (thread / "children").read_text().split())
                        if not os.sched_getaffinity(int(thread.name)) <= self._cores:
                            os.sched_setaffinity(int(thread.name), self._cores)
            if threads > self._quota.threads:
                self._report(f"killed all commands: more than {self._quota.threads} processes and threads")
                self._clear()
                return
        if self._quota.memory_mb:
            self._check_memory(processes[1:], self._quota.memory_mb)

    def _check_memory(self, processes: list[int], limit_mb: int) -> None:
        # The quick figure counts a page once for each fork that shares it, so it can only acquit.
        if sum(map(_resident, processes)) <= limit_mb * MB:
            return
        shares = {pid: _share(pid) for pid in processes}
        if sum(shares.values()) > limit_mb * MB:
            self._report(f"killed the largest process: more than {limit_mb} MB of memory in use")
            os.kill(max(shares, key=shares.__getitem__), signal.SIGKILL)

    def _check_disk(self) -> None:
        # Uploads are free, or a large submission could stop its own verifier.
        used = self._files.size() - self._disk_at_start - self._files.uploaded
        # Only growth is stopped, so that a later command can make room.
        grew = self._disk_before is not None and (used > self._disk_before or math.isinf(used))
        self._disk_before = used
        if grew and used > self._quota.storage_mb * MB:
            self._report(f"killed all commands: more than {self._quota.storage_mb} MB of disk in use")
            self._clear()
            self._disk_before = None  # Their last writes are not the next command's.


def _resident(pid: int) -> int:
    sizes = usage.memory(pid)
    return sum(sizes.get(name, 0) for name in ("RssAnon", "RssShmem", "VmSwap"))


def _share(pid: int) -> int:
    """Memory that no file backs, with each shared page divided among its users."""
    with suppress(OSError):
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        if "Pss_Anon" in rollup:
            return 1024 * sum(map(int, re.findall(r"(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)", rollup)))
    return _resident(pid)

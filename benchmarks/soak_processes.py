"""A server's processes from outside: what they hold, and disturbing them at random."""

import os
import random
import re
import resource
import signal
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

from lean_rig import descendants, is_running

_ROLES = {"prover": 5, "judge": 3, "warm parent": 1}
_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP)
_STARVED_SHARE, _STARVED_SECONDS, _STARVED_DESCRIPTORS = 0.15, 0.3, 16


def _megabytes(pid, file, field):
    with suppress(OSError):
        if found := re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/{file}").read_text()):
            return int(found[1]) / 1024
    return 0


def _descriptors(pid):
    with suppress(OSError):
        return len(list(Path(f"/proc/{pid}/fd").iterdir()))
    return 0


def census(server, scratch):
    """Take it while the server has no work."""
    workers, files = descendants(server), list(scratch.rglob("*"))
    return {
        "server MB": round(_megabytes(server, "status", "RssAnon")),
        "workers MB": round(sum(_megabytes(pid, "smaps_rollup", "Pss_Anon") for pid in workers)),
        "processes": (running := sum(map(is_running, workers))),
        "zombies": len(workers) - running,
        "descriptors": sum(map(_descriptors, [server, *workers])),
        "scratch entries": len(files),
        "scratch kB": sum(file.stat().st_size for file in files if file.is_file()) // 1024,
    }


def _role(pid):
    """A parent has no scratch folder to work in, and a judge has no CPU limit of the kernel's."""
    with suppress(OSError):
        if is_running(pid):
            if Path(f"/proc/{pid}/cwd").readlink() == Path("/"):
                return "warm parent"
            limits = Path(f"/proc/{pid}/limits").read_text()
            return "judge" if re.search(r"Max cpu time\s+unlimited", limits) else "prover"
    return None


class Killer:
    """About once in `seconds`, signals a descendant of `server`, or leaves that without descriptors."""

    def __init__(self, server, seconds, seed):
        self.killed = Counter()
        self._server, self._seconds, self._chance = server, seconds, random.Random(seed)

    @contextmanager
    def at_work(self):
        stop, began = threading.Event(), time.monotonic()

        def work():
            while self._seconds and not stop.wait(self._chance.expovariate(1 / self._seconds)):
                # Until a round's clients have connected, the server could not accept them.
                if self._chance.random() < _STARVED_SHARE and time.monotonic() > began + 2:
                    self._starve()
                    continue
                [role] = self._chance.choices([*_ROLES], [*_ROLES.values()])
                while not self._kill(role) and not stop.wait(0.02):
                    pass

        (thread := threading.Thread(target=work)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _starve(self):
        soft, hard = resource.prlimit(self._server, resource.RLIMIT_NOFILE)
        resource.prlimit(self._server, resource.RLIMIT_NOFILE, (_STARVED_DESCRIPTORS, hard))
        time.sleep(_STARVED_SECONDS)
        resource.prlimit(self._server, resource.RLIMIT_NOFILE, (soft, hard))
        self.killed["no descriptors"] += 1

    def _kill(self, role):
        if not (found := [pid for pid in descendants(self._server) if _role(pid) == role]):
            return False
        try:
            # The handle stays with one process, even if its id is given to another.
            handle = os.pidfd_open(pid := self._chance.choice(found))
        except ProcessLookupError:
            return False
        try:
            if pid not in descendants(self._server) or not is_running(pid):
                return False
            signal.pidfd_send_signal(handle, number := self._chance.choice(_SIGNALS))
        except ProcessLookupError:
            return False
        finally:
            os.close(handle)
        self.killed[f"{number.name} to a {role}"] += 1
        return True

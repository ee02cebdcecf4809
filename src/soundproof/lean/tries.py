"""How often work is tried again after its process has died."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from soundproof.lean.process import Died
from soundproof.lean.sandbox import Mode

MAX_CRASHES, MAX_SUSPECT_DEATHS, MAX_DEATHS = 2, 6, 24


class Tries:
    """Iterate over it and note each death. One that cannot be the work's doing earns more tries.

    A sandboxed attempt cannot send SIGKILL, but it can draw one by running the machine out of memory.
    """

    def __init__(self, mode: Mode) -> None:
        self._confined = mode != "none"
        self._crashes = self._suspect = 0
        self._memory_kills: int | None = None

    def __iter__(self) -> Iterator[None]:
        for _ in range(MAX_DEATHS):
            if self._crashes >= MAX_CRASHES or self._suspect >= MAX_SUSPECT_DEATHS:
                return
            yield

    def note(self, death: Died) -> None:
        before, self._memory_kills = self._memory_kills, memory_kills()
        from_outside = death.killed and self._confined and before is not None and before == self._memory_kills
        self._crashes += not death.killed
        self._suspect += not from_outside


def memory_kills() -> int | None:
    """How many processes the kernel has killed for lack of memory, if it says."""
    with suppress(OSError):
        if found := re.search(r"(?m)^oom_kill (\d+)", Path("/proc/vmstat").read_text()):
            return int(found[1])
    return None

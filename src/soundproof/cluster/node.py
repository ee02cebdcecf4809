"""What runs on each node: one actor, which holds that machine's warm Lean processes."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable
from concurrent.futures import CancelledError
from importlib.metadata import version
from pathlib import Path

from soundproof.core.errors import SoundproofError
from soundproof.credit import PartialCredit
from soundproof.credit.appraise import Appraiser
from soundproof.kernel.backend import KernelBackend
from soundproof.lean.settings import LeanSettings
from soundproof.scheduler import Cancelled

Job = Callable[[KernelBackend, Cancelled], object]
"""Work for a node, which is given the node's backend. It is pickled, so it cannot be a closure."""


class Node:
    """The Ray actor. It returns our own errors, since Ray would wrap raised ones in a traceback."""

    def __init__(self) -> None:
        self._backend: KernelBackend | None = None
        self._cancelled: frozenset[int] = frozenset()
        self._closed = False

    def release(self) -> str:
        """Asked before anything else, so its signature must be the same in every version."""
        return release()

    def start(
        self, settings: LeanSettings, partial: PartialCredit | None
    ) -> dict[str, str] | SoundproofError:
        """What must be the same on every node, by its description."""
        try:
            self._backend = KernelBackend(settings, Appraiser(partial) if partial else None)
            project = self._backend.grader().project
        except SoundproofError as error:
            return error
        toolchain = project.toolchain
        return {
            "Lean": f"{toolchain.version} {toolchain.commit:.12}".strip(),
            "the Lean options": ", ".join(map("=".join, sorted(project.options.items()))) or "none",
            "the project build": self._backend.grader().versions()["build"],
        }

    def run(self, ticket: int, job: Job) -> object:
        assert self._backend
        try:
            return job(self._backend, lambda: self._closed or ticket in self._cancelled)
        except (SoundproofError, CancelledError) as error:
            return error

    def heed(self, cancelled: frozenset[int]) -> None:
        """The driver's heartbeat, with the unfinished jobs that it no longer wants."""
        self._cancelled = cancelled

    def close(self) -> None:
        self._closed = True
        if self._backend:
            self._backend.close()


@functools.cache
def release() -> str:
    """Soundproof's version, and a hash of its code, since many commits share a version."""
    root, code = Path(__file__).parents[1], hashlib.sha256()
    for file in sorted(root.rglob("*")):
        if file.suffix in (".py", ".lean", ".c", ".h"):
            code.update(hashlib.sha256(file.read_bytes()).digest())
    return f"{version('soundproof')} (code {code.hexdigest():.12})"

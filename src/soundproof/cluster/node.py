"""What runs on each node: one actor, which holds that machine's warm Lean processes."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from importlib.metadata import version
from pathlib import Path
from typing import Any

import soundproof
from soundproof.core.errors import SoundproofError
from soundproof.engine import Engine
from soundproof.lean.process import Cancelled

Job = Callable[[Engine, Cancelled], object]
"""Is given the node's engine, which has no tasks. It is pickled, so it cannot be a closure."""


class Node:
    """Errors that we raise on purpose are returned, since Ray would wrap them in a traceback."""

    def __init__(self) -> None:
        self._engine: Engine | None = None
        self._cancelled: frozenset[int] = frozenset()
        self._closed = False

    def release(self) -> str:
        """Asked before anything else, so its signature must be the same in every version."""
        return release()

    def start(self, options: Mapping[str, Any]) -> dict[str, str] | SoundproofError:
        """What must be the same on every node, by its description."""
        try:
            self._engine = Engine(**options)
            project = self._engine._kernel_grader().project
        except SoundproofError as error:
            return error
        toolchain = project.toolchain
        return {
            "Lean": f"{toolchain.version} {toolchain.commit:.12}".strip(),
            "the Lean options": ", ".join(map("=".join, sorted(project.options.items()))) or "none",
            "the project build": project.fingerprint(),
        }

    def run(self, ticket: int, job: Job) -> object:
        assert self._engine
        try:
            return job(self._engine, lambda: self._closed or ticket in self._cancelled)
        except (SoundproofError, CancelledError) as error:
            return error

    def heed(self, cancelled: frozenset[int]) -> None:
        """The driver's heartbeat, with the unfinished jobs that it no longer wants."""
        self._cancelled = cancelled

    def close(self) -> None:
        self._closed = True
        if self._engine:
            self._engine.close()


@functools.cache
def release() -> str:
    """Soundproof's version, and a hash of its code, since many commits share a version."""
    root, code = Path(soundproof.__file__).parent, hashlib.sha256()
    for file in sorted(root.rglob("*")):
        if file.suffix in (".py", ".lean", ".c", ".h"):
            code.update(hashlib.sha256(file.read_bytes()).digest())
    return f"{version('soundproof')} (code {code.hexdigest():.12})"

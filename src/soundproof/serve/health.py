"""Whether the server can grade, for supervisors and load balancers."""

from __future__ import annotations

import asyncio
import logging
import time

from soundproof.engine import Engine

# A poll waits this long for a probe. A probe that takes the second figure has failed.
_ANSWER_SECONDS, _PROBE_SECONDS = 2, 30
_RETRY_SECONDS = 1

_log = logging.getLogger("soundproof")


class HealthCheck:
    """Keeps at most one of the engine's probes running, however often it is asked."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._probe: asyncio.Task[None] | None = None
        self._began = 0.0
        self._fault: str | None = None

    async def passes(self) -> bool:
        """What the latest probe found."""
        if self._probe is None or (self._probe.done() and not self._failed_just_now()):
            self._began, self._probe = time.monotonic(), asyncio.create_task(self._run())
        await asyncio.wait([self._probe], timeout=_ANSWER_SECONDS)
        if not self._probe.done() and time.monotonic() - self._began > _PROBE_SECONDS:
            self._note(f"Lean has not answered for {_PROBE_SECONDS} s")
        return self._fault is None

    def _failed_just_now(self) -> bool:
        return self._fault is not None and time.monotonic() - self._began < _RETRY_SECONDS

    async def _run(self) -> None:
        try:
            await asyncio.wrap_future(self._engine.probe())
        except Exception as error:
            self._note(str(error) or type(error).__name__)
        else:
            self._fault = None

    def _note(self, fault: str) -> None:
        """The cause goes to the log alone, since `/health` needs no token."""
        if fault != self._fault:
            _log.warning("warning: this server cannot grade: %s", fault)
        self._fault = fault

"""The ways to ask for verdicts, all built on `submit`. `Engine` and `Client` share them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from concurrent.futures import Future
from functools import partial as bind
from typing import Self

from soundproof.core.task import Attempt
from soundproof.core.verdict import Verdict
from soundproof.group import first_accepted, in_order, submit_distinct
from soundproof.rubric import Secrets


class Grading(ABC):
    _reorders = False

    @abstractmethod
    def submit(
        self, attempt: Attempt, *, secrets: Secrets | None = None, strict: bool = False
    ) -> Future[Verdict]: ...

    @abstractmethod
    def close(self) -> None: ...

    def grade(self, attempt: Attempt, *, secrets: Secrets | None = None) -> Verdict:
        return self.grade_many([attempt], secrets=secrets)[0]

    def grade_many(
        self, attempts: Iterable[Attempt], *, secrets: Secrets | None = None, strict: bool = False
    ) -> list[Verdict]:
        """Verdicts in the order of the attempts. Identical attempts are checked once."""
        attempts = list(attempts)
        queue = attempts if strict else self._ordered(attempts)
        with submit_distinct(queue, bind(self.submit, secrets=secrets, strict=strict)) as futures:
            return in_order(attempts, {key: future.result() for key, future in futures.items()})

    def first_accepted(
        self, attempts: Iterable[Attempt], *, secrets: Secrets | None = None
    ) -> Verdict | None:
        """Stops at an accepted attempt and gives its verdict; failing that, an error's or `None`."""
        with submit_distinct(self._ordered(list(attempts)), bind(self.submit, secrets=secrets)) as futures:
            return first_accepted(futures.values())

    async def agrade(self, attempt: Attempt, *, secrets: Secrets | None = None) -> Verdict:
        return (await self.agrade_many([attempt], secrets=secrets))[0]

    async def agrade_many(
        self, attempts: Iterable[Attempt], *, secrets: Secrets | None = None, strict: bool = False
    ) -> list[Verdict]:
        """As `grade_many`, without blocking the event loop. Cancelling it stops the work."""
        import asyncio

        attempts = list(attempts)
        queue = (
            await asyncio.to_thread(self._ordered, attempts) if self._reorders and not strict else attempts
        )
        with submit_distinct(queue, bind(self.submit, secrets=secrets, strict=strict)) as futures:
            return in_order(attempts, {key: await asyncio.wrap_future(f) for key, f in futures.items()})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        import asyncio

        await asyncio.to_thread(self.close)

    def _ordered(self, attempts: list[Attempt]) -> list[Attempt]:
        return attempts

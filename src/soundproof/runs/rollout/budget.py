"""What a run may spend, over all its resumes."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pydantic import Field

from soundproof.core.errors import InputError
from soundproof.core.task import Value
from soundproof.core.verdict import Usage


class Budget(Value):
    """Limits on what a rollout spends. No request starts once either is used up."""

    tokens: int | None = Field(default=None, gt=0)
    """The most tokens that the policy may use, prompts included."""
    cost: float | None = Field(default=None, gt=0)
    """The most that the policy and the judge may cost together."""


class Spending:
    """What a run has spent. It reserves the cost of the dearest reply so far for each request in flight."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.tokens, self.cost = 0, 0.0
        self._most_tokens, self._most_cost = 0, 0.0
        self._in_flight = 0
        self._queue, self._answered = asyncio.Lock(), asyncio.Event()

    def pay_policy(self, usage: Usage | None) -> None:
        if usage:
            tokens, cost = usage.prompt_tokens + usage.completion_tokens, usage.cost or 0
            self.tokens, self.cost = self.tokens + tokens, self.cost + cost
            self._most_tokens, self._most_cost = max(self._most_tokens, tokens), max(self._most_cost, cost)

    def pay_judge(self, usage: Usage | None) -> None:
        self.cost += (usage and usage.cost) or 0

    def check_counted(self, usage: Usage) -> None:
        """Raises `InputError` if the budget could never run out on replies like this one."""
        if self._budget.tokens and not usage.prompt_tokens + usage.completion_tokens:
            raise InputError("the endpoint does not count tokens, so a token budget cannot be kept")
        if self._budget.cost and usage.cost is None:
            raise InputError("a cost budget needs --prices, and an endpoint that counts tokens")

    def is_spent(self, ahead: int = 0) -> bool:
        tokens, cost = self._budget.tokens, self._budget.cost
        if (tokens or cost) and ahead and not (self._most_tokens or self._most_cost):
            return True
        if tokens and self.tokens + ahead * self._most_tokens >= tokens:
            return True
        return bool(cost and self.cost + ahead * self._most_cost >= cost)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[bool]:
        """Whether one more request can be afforded. Pay for it before leaving."""
        async with self._queue:
            while self._in_flight and self.is_spent(self._in_flight):
                self._answered.clear()
                await self._answered.wait()
        if self.is_spent():
            yield False
            return
        self._in_flight += 1
        try:
            yield True
        finally:
            self._in_flight -= 1
            self._answered.set()

"""Connections to OpenAI-compatible servers, and what their replies say they cost."""

import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol

import openai

from soundproof.core.verdict import Usage
from soundproof.llm.hosts import host_of, is_loopback
from soundproof.rubric.keys import OPENAI_URL, Endpoint

# The SDK scans every connection of a pool at each request, so several small pools cost less than one.
_POOL_SIZE = 32


class Connections:
    """Use it on one event loop, and give each request its `headers`."""

    def __init__(self, retries: int, timeout: float | None) -> None:
        self._retries, self._timeout = retries, timeout
        self._sdks: dict[tuple[str, int], openai.AsyncOpenAI] = {}
        self._busy: Counter[int] = Counter()

    @contextmanager
    def borrow(self, url: str) -> Iterator[openai.AsyncOpenAI]:
        pool = next(pool for pool in itertools.count() if self._busy[pool] < _POOL_SIZE)
        self._busy[pool] += 1
        try:
            yield self._sdk(url, pool)
        finally:
            self._busy[pool] -= 1

    async def close(self) -> None:
        for sdk in self._sdks.values():
            await sdk.close()

    def _sdk(self, url: str, pool: int) -> openai.AsyncOpenAI:
        if (url, pool) not in self._sdks:
            # A redirect or a proxy would take the prompt, and perhaps the key, to another host.
            http = openai.DefaultAsyncHttpxClient(
                follow_redirects=False, trust_env=not is_loopback(host_of(url))
            )
            self._sdks[url, pool] = openai.AsyncOpenAI(
                base_url=url,
                api_key="set for each request",
                max_retries=self._retries,
                timeout=openai.Timeout(self._timeout, connect=30),
                http_client=http,
            )
        return self._sdks[url, pool]


def headers(endpoint: Endpoint) -> dict[str, str | openai.Omit]:
    sent: dict[str, str | openai.Omit] = {
        "Authorization": f"Bearer {endpoint.key}" if endpoint.key else openai.omit
    }
    if host_of(endpoint.url) != host_of(OPENAI_URL):
        sent |= {"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit}
    return sent


def text_of(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    if not isinstance(content, str):
        raise TypeError("the content is not text")
    return content


class Prices(Protocol):
    """Of a million tokens."""

    @property
    def input_price(self) -> float | None: ...
    @property
    def cached_price(self) -> float | None: ...
    @property
    def output_price(self) -> float | None: ...


def _figure(figures: object, *path: str) -> float | None:
    """`None` unless it is a number that can be added up and stored."""
    for name in path:
        figures = figures.get(name) if isinstance(figures, dict) else None
    with suppress(ValueError, OverflowError):
        if isinstance(figures, int | float | str) and 0 <= float(figures) < 2**40:
            return float(figures)
    return None


def read_usage(counts: object, prices: Prices) -> Usage:
    """A figure that makes no sense counts as absent, so that it cannot cost a reply."""
    prompt, completion = (int(_figure(counts, f"{kind}_tokens") or 0) for kind in ("prompt", "completion"))
    cached = min(prompt, int(_figure(counts, "prompt_tokens_details", "cached_tokens") or 0))
    cost = _figure(counts, "cost")
    if counts and prices.input_price is not None and prices.output_price is not None:
        cached_price = prices.input_price if prices.cached_price is None else prices.cached_price
        cost = (prompt - cached) * prices.input_price + cached * cached_price
        cost = (cost + completion * prices.output_price) / 1e6
    return Usage(calls=1, prompt_tokens=prompt, cached_tokens=cached, completion_tokens=completion, cost=cost)

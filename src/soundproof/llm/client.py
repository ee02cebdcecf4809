"""The client through which the judge and the rollout policy reach OpenAI-compatible servers."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import openai
import tenacity

from soundproof.llm.hosts import OPENAI_URL, Endpoint, host_of, is_loopback
from soundproof.llm.response import Completion, NoCompletion, Prices, read_completion, read_error

Response = Completion | NoCompletion

_BUSY = (429, 502, 503, 504, 529)
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")
_BACKOFF = tenacity.wait_exponential(0.25, max=15) + tenacity.wait_random_exponential(0.25, max=15)
_SHORTEST_WAIT = tenacity.wait_exponential(0.005, max=15)
# The SDK scans every connection of a pool at each request, so several small pools cost less than one.
_POOL_SIZE = 32


class ChatClient:
    """Sends requests and retries them. Use it on one event loop.

    Args:
        retries: How often to repeat a request after a lost connection or a server's error. A server that
            says it is busy is tried until the deadline. With 0, nothing is repeated.
        read_timeout: The seconds of silence after which a connection counts as lost.
    """

    def __init__(self, prices: Prices, retries: int, read_timeout: float | None = None) -> None:
        self._prices, self._retries, self._read_timeout = prices, retries, read_timeout
        self._pools: dict[tuple[str, int], openai.AsyncOpenAI] = {}
        self._in_flight: Counter[int] = Counter()

    async def complete(self, endpoint: Endpoint, request: Mapping[str, Any], deadline: float) -> Response:
        """One reply to a request that has `messages` or a raw `prompt`, by `deadline` on the loop's clock."""
        try:
            async with asyncio.timeout_at(deadline):
                response = await self._send_until_answered(endpoint, request, deadline)
                full = isinstance(response, NoCompletion) and response.kind == "context_full"
                if not (full and any(request.get(name) for name in _TOKEN_LIMITS)):
                    return response
                # Only the server can count the prompt's tokens, and given no limit it uses what is left.
                unlimited = {name: value for name, value in request.items() if name not in _TOKEN_LIMITS}
                if "prompt" in request:
                    unlimited["max_tokens"] = None  # Left out, it would mean 16.
                response = await self._send_until_answered(endpoint, unlimited, deadline)
                return replace(response, squeezed=True) if isinstance(response, Completion) else response
        except TimeoutError:
            return NoCompletion("timeout", "did not answer within its deadline")

    async def close(self) -> None:
        """Closes every connection."""
        for pool in self._pools.values():
            await pool.close()

    async def _send_until_answered(
        self, endpoint: Endpoint, request: Mapping[str, Any], deadline: float
    ) -> Response:
        faults = itertools.count(1)

        def worth_repeating(response: Response) -> bool:
            if isinstance(response, Completion) or response.kind in ("context_full", "malformed"):
                return False
            if response.status in _BUSY:
                return self._retries > 0 and "insufficient_quota" not in response.detail
            passing = response.status is None or response.status in (408, 409) or response.status >= 500
            return passing and next(faults) <= self._retries

        def wait(state: tenacity.RetryCallState) -> float:
            asked = _last_failure(state).retry_after
            return _BACKOFF(state) if asked is None else max(asked, _SHORTEST_WAIT(state))

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_result(worth_repeating),
            wait=wait,
            stop=tenacity.stop_before_delay(deadline - asyncio.get_running_loop().time()),
            retry_error_callback=_last_failure,
        )
        response: Response = await retrying(self._send, endpoint, request)
        if isinstance(response, NoCompletion) and endpoint.key:
            return replace(response, detail=response.detail.replace(endpoint.key, "[key]"))
        return response

    async def _send(self, endpoint: Endpoint, request: Mapping[str, Any]) -> Response:
        chat = "messages" in request
        fields = dict(request)
        named = {name: fields.pop(name) for name in ("model", "messages" if chat else "prompt")}
        try:
            with self._borrow(endpoint.url) as pool:
                api: Any = pool.chat.completions if chat else pool.completions
                response = await api.with_raw_response.create(
                    **named, extra_body=fields, extra_headers=_headers(endpoint)
                )
        except openai.APIStatusError as error:
            return read_error(error.status_code, error.body, _retry_after(error.response.headers))
        except openai.APIError as error:
            name = type(error.__cause__ or error).__name__
            if name.startswith(("Connect", "Proxy")):
                return NoCompletion("unreachable", f"is unreachable ({name}); check the base URL")
            return NoCompletion("dropped", f"dropped the connection ({name})")
        return read_completion(response.http_response.content, self._prices)

    @contextmanager
    def _borrow(self, url: str) -> Iterator[openai.AsyncOpenAI]:
        number = next(number for number in itertools.count() if self._in_flight[number] < _POOL_SIZE)
        if (url, number) not in self._pools:
            # A redirect or a proxy would take the prompt, and perhaps the key, to another host.
            http = openai.DefaultAsyncHttpxClient(
                follow_redirects=False, trust_env=not is_loopback(host_of(url))
            )
            self._pools[url, number] = openai.AsyncOpenAI(
                base_url=url,
                api_key="set for each request",
                max_retries=0,
                timeout=openai.Timeout(self._read_timeout, connect=30),
                http_client=http,
            )
        self._in_flight[number] += 1
        try:
            yield self._pools[url, number]
        finally:
            self._in_flight[number] -= 1


def _last_failure(state: tenacity.RetryCallState) -> NoCompletion:
    assert state.outcome  # Tenacity calls back only after a try.
    failure: NoCompletion = state.outcome.result()
    return failure


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in ("retry-after-ms", 0.001), ("retry-after", 1):
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) * unit) >= 0:
                return seconds
    return None


def _headers(endpoint: Endpoint) -> dict[str, str | openai.Omit]:
    sent: dict[str, str | openai.Omit] = {
        "Authorization": f"Bearer {endpoint.key}" if endpoint.key else openai.omit
    }
    if host_of(endpoint.url) != host_of(OPENAI_URL):
        sent |= {"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit}
    return sent

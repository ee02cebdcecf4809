"""One request to a judge, and what came of it."""

import asyncio
import itertools
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

import openai

from soundproof.rubric.hosts import host_of, is_loopback
from soundproof.rubric.instructions import INSTRUCTIONS
from soundproof.rubric.keys import OPENAI_URL, Endpoint
from soundproof.rubric.score import read_score
from soundproof.rubric.settings import Judge
from soundproof.verdict import Usage

Failure = Literal["cut_off", "scoreless", "refused", "bad_request", "unavailable"]
# The statuses with which servers report a full context or a content filter.
_MAY_BE_THE_PROOF = (400, 403, 413, 422, 451)
_OPTIONS = {
    "reasoning_effort": "--judge-effort",
    "service_tier": "--judge-tier",
    "temperature": "--judge-temperature",
    "max_completion_tokens": "--judge-max-tokens",
}
# The SDK scans every connection of a pool at each request, so several small pools cost less than one.
_POOL_SIZE = 32
_ADVICE = {401: "check the key", 404: "check the model's name and the base URL", 429: "it is rate-limited"}


@dataclass(frozen=True)
class Reply:
    """A score, or a failure."""

    score: int | None = None
    failure: Failure | None = None
    cause: str = ""
    """In our own words, since a server's may quote the rubric or the key."""
    private: str = ""
    """The analysis or the server's error, for the operator's log."""
    usage: Usage = field(default_factory=Usage)


class Client:
    """A judge's connections. Use it on one event loop."""

    def __init__(self, judge: Judge) -> None:
        self.judge = judge
        self.turns = asyncio.Semaphore(judge.concurrency)
        self._sdks: dict[tuple[str, int], openai.AsyncOpenAI] = {}
        self._busy: Counter[int] = Counter()

    async def ask(self, endpoint: Endpoint, text: str) -> Reply:
        judge = self.judge
        wanted = judge.effort, judge.service_tier, judge.temperature, judge.max_tokens
        fields = {name: value for name, value in zip(_OPTIONS, wanted, strict=True) if value is not None}
        headers: dict[str, str | openai.Omit] = {
            "Authorization": f"Bearer {endpoint.key}" if endpoint.key else openai.omit
        }
        if host_of(endpoint.url) != host_of(OPENAI_URL):
            headers |= {"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit}
        pool = next(pool for pool in itertools.count() if self._busy[pool] < _POOL_SIZE)
        self._busy[pool] += 1
        try:
            response = await self._sdk(endpoint.url, pool).chat.completions.with_raw_response.create(
                model=judge.model,
                messages=[{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": text}],
                extra_headers=headers,
                extra_body=fields | judge.extra_body,
            )
        except openai.APIStatusError as error:
            return _failed(error.status_code, error.response.text)
        except openai.APIError as error:
            cause = (
                "did not answer in time" if isinstance(error, openai.APITimeoutError) else "is unreachable"
            )
            return Reply(failure="unavailable", cause=cause, private=repr(error.__cause__))
        finally:
            self._busy[pool] -= 1
        try:
            return _read(response.http_response.json(), judge)
        except (ValueError, LookupError, TypeError, AttributeError):
            return Reply(failure="scoreless", cause="sent no chat completion", private=response.text[:4000])

    async def close(self) -> None:
        for sdk in self._sdks.values():
            await sdk.close()

    def _sdk(self, url: str, pool: int) -> openai.AsyncOpenAI:
        if (url, pool) not in self._sdks:
            # A redirect or a proxy would take the rubric, and perhaps the key, to another host.
            http = openai.DefaultAsyncHttpxClient(
                follow_redirects=False, trust_env=not is_loopback(host_of(url))
            )
            self._sdks[url, pool] = openai.AsyncOpenAI(
                base_url=url,
                api_key="set for each request",
                max_retries=self.judge.retries,
                timeout=openai.Timeout(max(self.judge.deadline / 2, 600), connect=30),
                http_client=http,
            )
        return self._sdks[url, pool]


def _failed(status: int, body: str) -> Reply:
    named = [f"it may not take {name}: try `{flag} none`" for name, flag in _OPTIONS.items() if name in body]
    advice = _ADVICE.get(status) or next(iter(named), "its words are in the judge's log (--judge-log)")
    failure: Failure = "bad_request" if status in _MAY_BE_THE_PROOF else "unavailable"
    return Reply(failure=failure, cause=f"answered HTTP {status}; {advice}", private=body[:4000])


def _read(body: Any, judge: Judge) -> Reply:
    choice = body["choices"][0]
    message, finish = choice.get("message") or {}, choice.get("finish_reason")
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    usage = _usage(body.get("usage") or {}, judge)
    if message.get("refusal") or finish == "content_filter":
        return Reply(None, "refused", "refused to grade", str(message.get("refusal") or content), usage)
    if finish in ("length", "model_length", "max_tokens", "abort", "error"):
        return Reply(None, "cut_off", "was cut off before its score", content, usage)
    if (score := read_score(content)) is None:
        return Reply(None, "scoreless", "did not end its reply with a score", content, usage)
    return Reply(score, private=content, usage=usage)


def _usage(counts: dict[str, Any], judge: Judge) -> Usage:
    prompt, completion = counts.get("prompt_tokens") or 0, counts.get("completion_tokens") or 0
    cached = (counts.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    cost = counts.get("cost") if type(counts.get("cost")) in (int, float) else None
    if counts and judge.input_price is not None and judge.output_price is not None:
        cached_price = judge.input_price if judge.cached_price is None else judge.cached_price
        cost = (prompt - cached) * judge.input_price + cached * cached_price + completion * judge.output_price
        cost /= 1e6
    return Usage(calls=1, prompt_tokens=prompt, cached_tokens=cached, completion_tokens=completion, cost=cost)

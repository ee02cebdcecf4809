"""One request to a judge, and what came of it."""

import asyncio
import json
from dataclasses import dataclass, field
from typing import Any, Literal

import openai

from soundproof.core.verdict import Usage
from soundproof.llm.connections import Connections, headers, read_usage, text_of
from soundproof.rubric.instructions import INSTRUCTIONS
from soundproof.rubric.keys import Endpoint
from soundproof.rubric.score import read_score
from soundproof.rubric.settings import Judge

Failure = Literal["cut_off", "scoreless", "refused", "bad_request", "unavailable"]
# The statuses with which servers report a full context or a content filter.
_MAY_BE_THE_PROOF = (400, 403, 413, 422, 451)
_OPTIONS = {
    "reasoning_effort": "--judge-effort",
    "service_tier": "--judge-tier",
    "temperature": "--judge-temperature",
    "max_completion_tokens": "--judge-max-tokens",
}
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
        self._connections = Connections(judge.retries, max(judge.deadline / 2, 600))

    async def ask(self, endpoint: Endpoint, text: str) -> Reply:
        judge = self.judge
        wanted = judge.effort, judge.service_tier, judge.temperature, judge.max_tokens
        fields = {name: value for name, value in zip(_OPTIONS, wanted, strict=True) if value is not None}
        messages: Any = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": text}]
        try:
            with self._connections.borrow(endpoint.url) as sdk:
                response = await sdk.chat.completions.with_raw_response.create(
                    model=judge.model,
                    messages=messages,
                    extra_headers=headers(endpoint),
                    extra_body=fields | judge.extra_body,
                )
        except openai.APIStatusError as error:
            return _failed(error.status_code, error.response.text)
        except openai.APIError as error:
            cause = (
                "did not answer in time" if isinstance(error, openai.APITimeoutError) else "is unreachable"
            )
            return Reply(failure="unavailable", cause=cause, private=repr(error.__cause__))
        return read_reply(response.http_response.content, judge)

    async def close(self) -> None:
        await self._connections.close()


def _failed(status: int, body: str) -> Reply:
    named = [f"it may not take {name}: try `{flag} none`" for name, flag in _OPTIONS.items() if name in body]
    advice = _ADVICE.get(status) or next(iter(named), "its words are in the judge's log (--judge-log)")
    failure: Failure = "bad_request" if status in _MAY_BE_THE_PROOF else "unavailable"
    return Reply(failure=failure, cause=f"answered HTTP {status}; {advice}", private=body[:4000])


def read_reply(body: bytes, judge: Judge) -> Reply:
    """What a response with status 200 says, whatever its bytes."""
    try:
        return _read(json.loads(body), judge)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        said = body.decode(errors="replace")[:4000]
        return Reply(failure="scoreless", cause="sent no chat completion", private=said)


def _read(body: Any, judge: Judge) -> Reply:
    choice = body["choices"][0]
    message, finish = choice.get("message") or {}, choice.get("finish_reason")
    content = text_of(message)
    usage = read_usage(body.get("usage"), judge)
    if message.get("refusal") or finish == "content_filter":
        return Reply(None, "refused", "refused to grade", str(message.get("refusal") or content), usage)
    if finish in ("length", "model_length", "max_tokens", "abort", "error"):
        return Reply(None, "cut_off", "was cut off before its score", content, usage)
    if (score := read_score(content)) is None:
        return Reply(None, "scoreless", "did not end its reply with a score", content, usage)
    return Reply(score, private=content, usage=usage)

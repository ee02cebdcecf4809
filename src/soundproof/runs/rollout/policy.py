"""One request to the policy, and what came of it."""

from __future__ import annotations

import asyncio
import hashlib
from dataclasses import dataclass
from typing import Any

import openai

from soundproof.core.errors import InputError
from soundproof.core.verdict import Usage
from soundproof.llm.connections import Connections, headers, read_usage, text_of
from soundproof.llm.hosts import host_of
from soundproof.rubric.keys import OPENAI_URL
from soundproof.runs.rollout.folder import Settings
from soundproof.runs.rollout.prompts import Question
from soundproof.runs.rollout.server import Server

# Servers default to 16 tokens for a raw completion.
_COMPLETION_TOKENS = 2048
_OURS = ("model", "messages", "prompt", "n", "stream", "echo")
_CUT_OFF = ("length", "model_length", "max_tokens", "content_filter")


@dataclass(frozen=True)
class Answer:
    text: str
    reasoning: str | None
    cut_off: bool
    usage: Usage


@dataclass(frozen=True)
class Lost:
    cause: str
    misdirected: bool = False
    """What a wrong URL, key or model looks like."""
    usage: Usage | None = None


class Policy:
    """Asks for one reply a request, so that a server that ignores `n` costs nothing."""

    def __init__(self, server: Server, settings: Settings) -> None:
        self._server, self._model, self._sampling = server, settings.model, settings.sampling
        if taken := [name for name in _OURS if name in self._sampling.extra_body]:
            raise InputError(f"the extra body cannot set `{taken[0]}`, which each request depends on")
        self._endpoint = server.endpoint()
        self.host = host_of(server.base_url)
        self._connections = Connections(server.retries, None)

    async def ask(self, question: Question, attempt_id: str) -> Answer | Lost:
        request = {
            "model": self._model,
            "extra_headers": headers(self._endpoint),
            "extra_body": self._fields(attempt_id),
            **question.fields,
        }
        try:
            with self._connections.borrow(self._endpoint.url) as sdk:
                api: Any = sdk.chat.completions if self._sampling.api == "chat" else sdk.completions
                async with asyncio.timeout(self._server.deadline):
                    response = await api.with_raw_response.create(**request)
        except TimeoutError:
            return Lost(f"did not answer within {self._server.deadline:g} s")
        except openai.APIStatusError as error:
            return self._refused(error)
        except openai.APIError as error:
            kind = type(error.__cause__ or error).__name__
            if kind.startswith(("Connect", "Proxy")):
                return Lost(f"is unreachable ({kind}); check the base URL", misdirected=True)
            return Lost(f"dropped the connection ({kind})")
        try:
            return self._read(response.http_response.json())
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return Lost("sent something other than a completion")

    async def close(self) -> None:
        await self._connections.close()

    def _fields(self, attempt_id: str) -> dict[str, Any]:
        sampling = self._sampling
        fields: dict[str, Any] = sampling.model_dump(include={"temperature", "top_p"}, exclude_none=True)
        if sampling.api == "completion":
            fields["max_tokens"] = sampling.max_tokens or _COMPLETION_TOKENS
        elif sampling.max_tokens:
            name = "max_completion_tokens" if self.host == host_of(OPENAI_URL) else "max_tokens"
            fields[name] = sampling.max_tokens
        if sampling.seed is not None:
            digest = hashlib.sha256(f"{sampling.seed}/{attempt_id}".encode(errors="replace")).digest()
            fields["seed"] = int.from_bytes(digest[:4]) >> 1
        return fields | sampling.extra_body

    def _refused(self, error: openai.APIStatusError) -> Lost:
        status, key = error.status_code, self._endpoint.key
        if status in (401, 403):
            # Such a server's own words may quote part of the key.
            advice = "check the key" if key else "no key was sent: name its variable with --key-env"
            return Lost(f"answered HTTP {status}; {advice}", misdirected=status == 401)
        said = str(error.body.get("message") or error.body if isinstance(error.body, dict) else error.body)
        said = " ".join((said.replace(key, "[key]") if key else said).split())[:300]
        if status in (404, 405) or status < 400:
            advice = "check the model's name, and the base URL, which usually ends in /v1"
            return Lost(f"answered HTTP {status} ({said}); {advice}", misdirected=True)
        return Lost(f"answered HTTP {status} ({said})")

    def _read(self, body: Any) -> Answer | Lost:
        usage = read_usage(body.get("usage"), self._server)
        if not body["choices"]:
            return Lost("sent no choices", usage=usage)
        choice = body["choices"][0]
        finish = choice.get("finish_reason")
        message = choice.get("message") or {"content": choice.get("text")}
        text = text_of(message) or str(message.get("refusal") or "")
        reasoning = str(message.get("reasoning_content") or message.get("reasoning") or "").strip() or None
        if finish in ("abort", "error"):
            return Lost(f"gave up on the reply ({finish})", usage=usage)
        # A policy that spends its tokens on thought, and gives no answer, has earned a 0.
        if not (text.strip() or reasoning or finish in _CUT_OFF):
            return Lost("sent empty text", usage=usage)
        return Answer(text, reasoning, finish in _CUT_OFF, usage)

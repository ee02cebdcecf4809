"""The client: an engine's interface, over HTTP."""

from __future__ import annotations

import asyncio
import base64
import json
import math
import os
import weakref
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from functools import partial as bind
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter

from soundproof.client.http import Http, clean_url
from soundproof.client.link import Info, Link, TooLarge, Unavailable
from soundproof.core.errors import InputError, SoundproofError
from soundproof.core.task import Attempt, Task
from soundproof.core.verdict import Verdict
from soundproof.grading import Grading
from soundproof.rubric import Secret, Secrets
from soundproof.session.feedback import Feedback, feedback, uncheckable

T = TypeVar("T")
_PAGE = 500
_FEEDBACK = TypeAdapter(Feedback)


class _Catalogue(NamedTuple):
    tasks: Mapping[str, Task]
    prompts: Mapping[str, str]


class Client(Grading):
    """Grades through `soundproof serve`. Use it from any thread or event loop, and fork or pickle it.

    A wrong URL or token raises `InputError`. Once the server has answered, its absence is an `error` verdict.

    Args:
        token: The server's. By default, `SOUNDPROOF_TOKEN`.
        in_flight: Attempts sent at once by this process. By default, twice the server's capacity.
        patience: Seconds for which the server may be silent, or keep failing an attempt.
    """

    def __init__(
        self, url: str, *, token: str | None = None, in_flight: int | None = None, patience: float = 120
    ) -> None:
        if in_flight is not None and in_flight < 1:
            raise InputError(f"in_flight must be at least 1, not {in_flight}")
        if not 0 < patience < math.inf:
            raise InputError(f"patience must be a positive number of seconds, not {patience}")
        self.url = clean_url(url)
        self._token, self._in_flight, self._patience = token, in_flight, patience
        _usable_token(token)
        self._info: Info | None = None
        self._catalogue: _Catalogue | None = None
        self._links: dict[int, Link] = {}
        self._closed = False

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_links": {}, "_catalogue": None}

    @property
    def tasks(self) -> Mapping[str, Task]:
        """The server's tasks, with only their public fields. They are fetched once, at first use."""
        return (self._catalogue or _wait(self._run(self._list))).tasks

    @property
    def capacity(self) -> int:
        """How many attempts the server grades at once."""
        return (self._info or _wait(self._run(self._greet))).capacity

    def prompt(self, task_id: str) -> str:
        """The text to give a policy."""
        return (self._catalogue or _wait(self._run(self._list))).prompts[task_id]

    def start(self) -> None:
        """Tests the URL and the token now, not at first use."""
        _wait(self._run(self._greet))

    def submit(
        self, attempt: Attempt, *, secrets: Secrets | None = None, strict: bool = False
    ) -> Future[Verdict]:
        """As `Engine.submit`. Each attempt is a request of its own, so none waits for or spoils another."""
        return self._run(bind(self._grade, attempt, _secrets_header(secrets), strict))

    def check(self, attempt: Attempt, *, episode: str | None = None) -> Feedback:
        """What a policy may be told of a Lean attempt while it can still try again. It holds no reward."""
        return _wait(self._run(bind(self._check, attempt, episode)))

    async def acheck(self, attempt: Attempt, *, episode: str | None = None) -> Feedback:
        return await asyncio.wrap_future(self._run(bind(self._check, attempt, episode)))

    def close(self) -> None:
        """Cancels this process's unfinished attempts, which stops their work on the server."""
        self._closed = True
        if link := self._links.get(os.getpid()):
            link.close().result()

    def _run(self, work: Callable[[Link], Coroutine[Any, Any, T]]) -> Future[T]:
        if self._closed:
            raise SoundproofError("this client is closed")
        if (pid := os.getpid()) not in self._links:
            http = Http(self.url, _usable_token(self._token))
            link = self._links.setdefault(pid, Link(http, self._in_flight, self._patience, self._info))
            # Trainers drop their copies of a reward function without closing them.
            weakref.finalize(self, lambda: os.getpid() == pid and link.close()).atexit = False
        return self._links[pid].run(bind(work, self._links[pid]))

    async def _greet(self, link: Link) -> Info:
        self._info = await link.greet()
        return self._info

    async def _list(self, link: Link) -> _Catalogue:
        await self._greet(link)
        tasks: dict[str, Task] = {}
        prompts: dict[str, str] = {}
        offset, total = 0, 1
        while self._catalogue is None and offset < total:
            page, total = await link.ask(f"/v1/tasks?offset={offset}&limit={_PAGE}", _read_page)
            for task, prompt in page:
                tasks[task.id], prompts[task.id] = task, prompt
            offset += _PAGE
        self._catalogue = self._catalogue or _Catalogue(MappingProxyType(tasks), prompts)
        return self._catalogue

    async def _grade(self, attempt: Attempt, headers: dict[str, str], strict: bool, link: Link) -> Verdict:
        await self._greet(link)
        body = _encode({"attempts": [dict(attempt)], "strict": strict})
        try:
            try:
                return await link.ask("/v1/grade", bind(_read_verdict, attempt), body, headers)
            except TooLarge as error:
                return _oversized((await self._list(link)).tasks.get(attempt.task_id), attempt, error)
        except Unavailable as error:
            return Verdict.error(attempt, "server_unavailable", str(error))

    async def _check(self, attempt: Attempt, episode: str | None, link: Link) -> Feedback:
        await self._greet(link)
        body = _encode({"attempt": dict(attempt), "episode": episode})
        try:
            try:
                return await link.ask("/v1/check", _read_feedback, body)
            except TooLarge as error:
                task = (await self._list(link)).tasks.get(attempt.task_id)
                return uncheckable(task) or feedback(task, _oversized(task, attempt, error))
        except Unavailable as error:
            return feedback(None, Verdict.error(attempt, "server_unavailable", str(error)))


def _wait(future: Future[T]) -> T:
    try:
        return future.result()
    finally:
        future.cancel()


def _usable_token(given: str | None) -> str | None:
    token = (os.environ.get("SOUNDPROOF_TOKEN", "") if given is None else given).strip()
    if not all("!" <= character <= "~" for character in token):
        raise InputError("the token must be ASCII characters, without spaces")
    return token or None


def _secrets_header(secrets: Secrets | None) -> dict[str, str]:
    keys = {
        name: Secret(key) if isinstance(key, str) else key for name, key in (secrets or {}).items() if key
    }
    sent = {name: {"value": key.value, "allowed_domains": list(key.hosts)} for name, key in keys.items()}
    return {"X-Secrets": base64.b64encode(json.dumps(sent).encode()).decode()} if sent else {}


def _encode(body: object) -> bytes:
    """JSON's escapes would join two lone surrogates into one character, and so change the proof."""
    return json.dumps(body, ensure_ascii=False).encode(errors="surrogatepass")


def _oversized(task: Task | None, attempt: Attempt, error: TooLarge) -> Verdict:
    """As the engine's own limits have it. A null would let a policy avoid a 0 by writing more."""
    message = f"the attempt is too large: {error}"
    if task is None:
        return Verdict.error(attempt, "unknown_task", f"there is no task with the id {attempt.task_id!r}")
    if task.kind == "lean":
        return Verdict.rejected(attempt, "resource_limit", message)
    return Verdict.rejected(attempt, "too_long", message).model_copy(update={"score": 0})


def _known(row: Mapping[str, Any], fields: Mapping[str, object]) -> dict[str, Any]:
    """A newer server may send more."""
    return {name: value for name, value in row.items() if name in fields}


def _read_verdict(attempt: Attempt, body: Any) -> Verdict:
    [row] = body["verdicts"]
    verdict = Verdict.model_validate(_known(row, Verdict.model_fields))
    if (verdict.task_id, verdict.attempt_id) != (attempt.task_id, attempt.attempt_id):
        raise ValueError("the verdict is another attempt's")
    return verdict


def _read_feedback(body: Any) -> Feedback:
    return _FEEDBACK.validate_python([body[name] for name in Feedback._fields])


def _read_page(body: Any) -> tuple[list[tuple[Task, str]], int]:
    page = [(Task.model_validate(_known(row, Task.model_fields)), row["prompt"]) for row in body["tasks"]]
    return page, int(body["total"])

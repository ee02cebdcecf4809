"""Single requests to one server: its address, its token and the connections to it."""

from __future__ import annotations

import json
import urllib.request
from collections.abc import Mapping
from typing import Any, NamedTuple

import httpx2

from soundproof.core.errors import InputError
from soundproof.llm.hosts import host_of, is_loopback

# No limit on an answer: an attempt that could outlast one would turn its 0 into a null.
_TIMEOUTS = {"connect": 10, "read": None, "write": None, "pool": None}
_ONE_CONNECTION = httpx2.Limits(max_connections=1, keepalive_expiry=30)
_THIS_MACHINE = ("0.0.0.0", "::", "localhost.")


def clean_url(url: str) -> str:
    """No error quotes the URL, which may hold a password."""
    try:
        host_of(url := url.strip())
        parts = httpx2.URL(url)
    except (ValueError, httpx2.InvalidURL):
        raise InputError("the server's address should be a URL such as http://127.0.0.1:8080") from None
    if parts.userinfo or "?" in url or "#" in url:
        raise InputError("the server's URL takes no password, query or fragment; use SOUNDPROOF_TOKEN")
    return url.rstrip("/").removesuffix("/v1")


def proxy_for(url: str) -> str | None:
    parts, proxies = httpx2.URL(url), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    local = is_loopback(parts.host) or parts.host in _THIS_MACHINE
    if not proxy or local or urllib.request.proxy_bypass(parts.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


class HttpAnswer(NamedTuple):
    status: int
    """0 when no answer came."""
    body: Any = None
    """`None` unless it is JSON."""
    cause: str = ""
    retry_after: str = ""


class Http:
    """Sends single requests, on one event loop. It follows no redirect, which would leak the token."""

    def __init__(self, url: str, token: str | None) -> None:
        self.url, self.has_token = url, bool(token)
        self._token = token
        self._proxy = proxy_for(url)
        self._tls = httpx2.create_ssl_context() if url.lower().startswith("https") else False
        # A pool scans all of its connections at each request, so each connection has its own.
        self._idle: list[httpx2.AsyncHTTPTransport] = []

    async def send(
        self, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> HttpAnswer:
        sent = {"Content-Type": "application/json", **(headers or {})}
        if self._token:
            sent["Authorization"] = f"Bearer {self._token}"
        request = httpx2.Request(
            "GET" if body is None else "POST",
            self.url + path,
            content=body,
            headers=sent,
            extensions={"timeout": _TIMEOUTS},
        )
        connection = self._idle.pop() if self._idle else self._connection()
        try:
            response = await connection.handle_async_request(request)
            content = await response.aread()
        except BaseException as error:
            await connection.aclose()
            if not isinstance(error, httpx2.RequestError | OSError):
                raise
            return HttpAnswer(0, cause=self._redact(f"{type(error).__name__}: {error}".removesuffix(": ")))
        self._idle.append(connection)
        try:
            value = json.loads(content)
        except (ValueError, RecursionError):
            value = None
        cause = f"HTTP {response.status_code}"
        if isinstance(value, dict) and isinstance(detail := value.get("detail"), str):
            cause += f": {self._redact(detail)}"
        return HttpAnswer(response.status_code, value, cause, response.headers.get("retry-after", ""))

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    def _connection(self) -> httpx2.AsyncHTTPTransport:
        try:
            return httpx2.AsyncHTTPTransport(verify=self._tls, proxy=self._proxy, limits=_ONE_CONNECTION)
        except (ValueError, ImportError, httpx2.InvalidURL):
            raise InputError(
                f"the proxy set for {self.url} cannot be used; list the host in NO_PROXY"
            ) from None

    def _redact(self, text: str) -> str:
        return (text.replace(self._token, "[token]") if self._token else text)[:300]

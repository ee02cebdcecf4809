"""One HTTP connection, which is closed when its client stops sending a request or reading an answer."""

import asyncio
import json

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

SEND_SECONDS = 30.0
"""How far a request may fall behind. Only its body earns time, at `MIN_BYTES_A_SECOND`."""
READ_SECONDS = 60.0
"""How long an answer may wait for a client that reads none of it."""
MIN_BYTES_A_SECOND = 4096
MAX_HEAD_BYTES = 2**20
# Time is counted in ticks, so that a server that was stopped or overloaded does not blame its clients.
_TICKS = 10


class TimedConnection(HttpToolsProtocol):
    """Uvicorn's protocol, which by itself waits without end for anything but the next request."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._behind = self._unread_for = 0.0
        self._unsent = self._head_bytes = 0
        self._in_body = False
        # Whole requests less answers. It is -1 while the body of a refused request is still arriving.
        self._owed = 0
        self._ticker = self.loop.call_later(SEND_SECONDS / _TICKS, self._tick)

    def connection_lost(self, exc: Exception | None) -> None:
        self._ticker.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += 0 if self._in_body else len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES:
            self._refuse(431, "Request Header Fields Too Large", "the request's headers are too large")

    def on_headers_complete(self) -> None:
        self._in_body, self._head_bytes = True, 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._owed >= 0:
            self._behind = max(0, self._behind - len(body) / MIN_BYTES_A_SECOND)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._in_body, self._behind, self._owed = False, 0, self._owed + 1
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._owed -= 1
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._unread_for = 0
        super().resume_writing()

    def _tick(self) -> None:
        seconds = SEND_SECONDS / _TICKS
        self._ticker = self.loop.call_later(seconds, self._tick)
        before, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        self._unread_for = self._unread_for + seconds if 0 < before <= self._unsent else 0
        if self._unread_for >= READ_SECONDS:
            self.transport.abort()
        elif self._owed <= 0 and self.timeout_keep_alive_task is None and self.transport.is_reading():
            self._behind += seconds
            if self._behind > SEND_SECONDS:
                self._refuse(408, "Request Timeout", f"the request stalled for {SEND_SECONDS:g} s")

    def _refuse(self, status: int, phrase: str, detail: str) -> None:
        answered = self._in_body and self.cycle.response_started
        if not (answered or self._owed or self.transport.is_closing()):
            body = json.dumps({"detail": detail})
            head = f"HTTP/1.1 {status} {phrase}\r\nconnection: close\r\ncontent-type: application/json"
            self.transport.write(f"{head}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
        self.transport.close()

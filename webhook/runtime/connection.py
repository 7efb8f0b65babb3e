"""uvicorn's HTTP connection, with the bounds that it lacks: on time, headers, pipelining, buffers and connections."""

import asyncio
import time
from collections.abc import Iterable

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

KEEP_ALIVE_SECONDS = 120
"""Longer than the API server's 90 s. Were we to close first, a POST could cross with the close, and none is retried."""
REQUEST_SECONDS = 10  # The API server's default timeout: by then no caller is still waiting.
MOST_CONNECTIONS = 1024
_MOST_FRAMING_BYTES = 128 * 1024  # All of a request that is not its body.
_MOST_HEADERS = 100
_MOST_PIPELINED = 8  # An API server sends none before it has the last answer.
# A connection's buffers grow with the largest request that it has carried, up to a point, and never shrink. In TLS and
# above it they hold that about three times over.
_MOST_BUFFERED = 16 * 2**20
_USUAL_BUFFER, _LARGEST_BUFFER = _MOST_BUFFERED // MOST_CONNECTIONS, 192 * 1024


class Connection(HttpToolsProtocol):
    _since = 0.0
    _receiving = False
    _used = False
    _framing = 0
    _received = 0
    _buffer = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._since = time.monotonic()
        if len(self.connections) > MOST_CONNECTIONS:
            # Make room rather than refuse, or those who hold connections open would lock out the API server.
            min(self._others(), key=Connection._worth).drop()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(None)  # Told of an error, uvicorn leaves its idle timer running, which holds all this.
        # Requests refer back to their connection. That cycle would keep its buffers until a full collection.
        self.cycle = None  # type: ignore[assignment]
        self.pipeline.clear()

    def data_received(self, data: bytes) -> None:
        self._framing += len(data)
        self._received += len(data)
        if min(self._received, _LARGEST_BUFFER) > self._buffer:
            self._grow()
        super().data_received(data)
        if self._framing > _MOST_FRAMING_BYTES and not self.transport.is_closing():
            self.send_400_response("The headers are too large.")

    def _grow(self) -> None:
        self._buffer = min(self._received, _LARGEST_BUFFER)
        if self._buffer > _USUAL_BUFFER:
            others = self._others()
            excess = self._buffer + sum(other._buffer for other in others) - _MOST_BUFFERED
            while excess > 0 and (large := [other for other in others if other._buffer > _USUAL_BUFFER]):
                others.remove(least := min(large, key=Connection._worth))
                excess -= least._buffer
                least.drop()

    def _others(self) -> list["Connection"]:
        return [other for other in self.connections if isinstance(other, Connection) and other is not self]

    def on_message_begin(self) -> None:
        if len(self.pipeline) >= _MOST_PIPELINED:
            self.pipeline.clear()
            raise ValueError("too many pipelined requests")  # uvicorn answers 400, and closes.
        self._since, self._receiving = time.monotonic(), True
        super().on_message_begin()

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(self.headers) >= _MOST_HEADERS:
            raise ValueError("too many headers")
        super().on_header(name, value)

    def on_body(self, body: bytes) -> None:
        self._framing -= len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._receiving, self._used, self._framing, self._received = False, True, 0, 0
        super().on_message_complete()

    def shutdown(self) -> None:
        self.retire(0)  # A request that is on its way is still answered, and then the connection closes.
        if not self._receiving:
            super().shutdown()

    def is_overdue(self, now: float) -> bool:
        busy = self._receiving or (self.cycle is not None and not self.cycle.response_complete)
        return now - self._since > (REQUEST_SECONDS if busy else REQUEST_SECONDS + KEEP_ALIVE_SECONDS)

    def drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()

    def _worth(self) -> tuple[bool, float]:
        """Least for the one that has waited longest without ever finishing a request."""
        return self._used, self._since


def drop_overdue(connections: Iterable[object]) -> None:
    """Called now and then, which is cheaper than a timer for every request."""
    now = time.monotonic()
    for connection in list(connections):
        if isinstance(connection, Connection) and connection.is_overdue(now):
            connection.drop()

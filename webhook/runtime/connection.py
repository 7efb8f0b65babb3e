"""uvicorn's HTTP connection, with the bounds that it lacks: on time, headers, pipelining, buffers and connections."""

import asyncio
import time
from collections.abc import Callable, Iterable

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

KEEP_ALIVE_SECONDS = 120
"""This outlasts the API server's 90 s. If we closed first, a POST could cross with the close, and it is not retried."""
REQUEST_SECONDS = 10  # The API server's default timeout: by then no caller is still waiting.
MOST_CONNECTIONS = 1024
_MOST_FRAMING_BYTES = 128 * 1024  # All of a request that is not its body.
_MOST_HEADERS = 100
_MOST_PIPELINED = 8  # An API server sends none before it has the last answer.
# A connection's buffers grow with the largest request that it has carried, up to _LARGEST_BUFFER, and never shrink.
# TLS and HTTP together hold about three times that much.
_LARGEST_BUFFER = 192 * 1024
_MOST_BUFFERED = 16 * 2**20
_MOST_UNANSWERED = 128 * 2**20  # The bytes of all the requests that have no answer yet.
_USUAL_BYTES = _MOST_BUFFERED // MOST_CONNECTIONS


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
            self._make_room(lambda _: 1, MOST_CONNECTIONS)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(None)  # Given an error, uvicorn would keep its idle timer, and so this object.
        # Requests refer back to their connection. That cycle would keep its buffers until a full collection.
        self.cycle = None  # type: ignore[assignment]
        self.pipeline.clear()

    def data_received(self, data: bytes) -> None:
        self._framing += len(data)
        self._received += len(data)
        if self._received > _USUAL_BYTES:
            self._buffer = max(self._buffer, min(self._received, _LARGEST_BUFFER))
            self._make_room(lambda each: each._buffer, _MOST_BUFFERED)
            self._make_room(lambda each: each._received, _MOST_UNANSWERED)
        super().data_received(data)
        if self._framing > _MOST_FRAMING_BYTES and not self.transport.is_closing():
            self.send_400_response("The headers are too large.")

    def _make_room(self, cost: Callable[["Connection"], int], budget: int) -> None:
        """Drops other connections until all fit the budget: first those that never finished a request, oldest first.

        To refuse the newest instead would let anyone who holds connections open lock out the API server.
        """
        others = [each for each in self.connections if isinstance(each, Connection) and each is not self and cost(each)]
        excess = cost(self) + sum(map(cost, others)) - budget
        while excess > 0:
            others.remove(oldest := min(others, key=lambda each: (each._used, each._since)))
            excess -= cost(oldest)
            oldest.drop()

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
        self._receiving, self._used, self._framing = False, True, 0
        super().on_message_complete()
        if not self.pipeline:
            self.flow.resume_reading()  # uvicorn pauses after a large body, and would not notice that the caller left.

    def on_response_complete(self) -> None:
        self._received = 0
        super().on_response_complete()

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


def drop_overdue(connections: Iterable[object]) -> None:
    """Drops the connections that are out of time. To call this now and then costs less than a timer per request."""
    now = time.monotonic()
    for connection in list(connections):
        if isinstance(connection, Connection) and connection.is_overdue(now):
            connection.drop()

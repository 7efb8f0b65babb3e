"""Reads TLS connections into one shared buffer.

Without a buffer, uvloop allocates 256 KiB for every read. glibc maps and unmaps that each time, under the threshold
that the server sets, which costs a tenth of the throughput.
"""

import asyncio

_BUFFER = memoryview(bytearray(256 * 1024))  # The loop fills it and reports that in one step, so all can share it.


class Reader(asyncio.BufferedProtocol):
    """Wraps a protocol, since the loop offers no buffer to one that is an `asyncio.Protocol`."""

    def __init__(self, protocol: asyncio.Protocol) -> None:
        self._protocol = protocol

    def get_buffer(self, sizehint: int) -> memoryview:
        return _BUFFER

    def buffer_updated(self, nbytes: int) -> None:
        self._protocol.data_received(bytes(_BUFFER[:nbytes]))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._protocol.connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        # uvloop keeps its reference to a reader. That cycle would hold the connection until a full collection.
        protocol, self._protocol = self._protocol, asyncio.Protocol()
        protocol.connection_lost(exc)

    def pause_writing(self) -> None:
        self._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._protocol.resume_writing()

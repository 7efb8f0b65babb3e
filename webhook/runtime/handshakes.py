"""Accepts TLS connections, and bounds those that have not finished their handshake, which uvicorn never sees."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress

from webhook.runtime.connection import REQUEST_SECONDS
from webhook.runtime.reader import Reader

MOST_HANDSHAKES = 512


class Handshakes:
    """uvicorn holds this in place of the asyncio server of a listening socket, and closes it in the same way."""

    def __init__(self, listening: socket.socket, tls: ssl.SSLContext, protocol: Callable[[], asyncio.Protocol]) -> None:
        self._tls = tls
        self._protocol = protocol
        self._pending: dict[asyncio.Task[None], None] = {}
        self._accepting = asyncio.create_task(self._accept(listening))

    async def _accept(self, listening: socket.socket) -> None:
        while True:
            try:
                client, _ = await asyncio.get_running_loop().sock_accept(listening)
            except OSError:  # No file descriptor is left.
                self._drop_oldest()
                await asyncio.sleep(0.01)
                continue
            if len(self._pending) >= MOST_HANDSHAKES:
                self._drop_oldest()
            task = asyncio.create_task(self._shake_hands(client))
            self._pending[task] = None
            task.add_done_callback(lambda done: self._pending.pop(done, None))

    async def _shake_hands(self, client: socket.socket) -> None:
        with suppress(OSError):  # A probe of the port, or a client that does not trust the certificate.
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: Reader(self._protocol()), client, ssl=self._tls, ssl_handshake_timeout=REQUEST_SECONDS
            )

    def _drop_oldest(self) -> None:
        if oldest := next(iter(self._pending), None):
            del self._pending[oldest]
            oldest.cancel()

    def close(self) -> None:
        self._accepting.cancel()

    async def wait_closed(self) -> None:
        while self._pending:
            self._drop_oldest()

"""Binds a port, and runs uvicorn on it."""

import asyncio
import socket
import ssl
from collections.abc import Generator
from contextlib import contextmanager
from typing import cast

import uvicorn
from fastapi import FastAPI

from webhook.runtime.connection import KEEP_ALIVE_SECONDS, Connection
from webhook.runtime.handshakes import Handshakes

LOOPBACK = "127.0.0.1"
_LAST_REQUESTS_SECONDS = 3


class StartError(Exception):
    """The process cannot start. The message says why."""


class Listener(uvicorn.Server):
    def __init__(self, app: FastAPI, tls: ssl.SSLContext | None = None) -> None:
        config = uvicorn.Config(
            app,
            http=Connection,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_LAST_REQUESTS_SECONDS,
        )
        super().__init__(config)
        self._tls = tls

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        if self._tls is None:
            await super().startup(sockets)
            return
        await super().startup([])
        for listening in sockets or ():
            listening.setblocking(False)
            listening.listen(self.config.backlog)
            accepting = Handshakes(listening, self._tls, lambda: Connection(self.config, self.server_state, {}))
            self.servers.append(cast(asyncio.Server, accepting))

    @contextmanager
    def capture_signals(self) -> Generator[None]:
        yield  # The process handles signals itself, since it has several things to stop in order.


def bind(host: str, port: int) -> socket.socket:
    """Returns a socket that does not listen yet, so that callers are refused at once until a worker can answer."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if address[0] == "::" and not socket.has_dualstack_ipv6():
            family, address = socket.AF_INET, ("0.0.0.0", port)
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if family == socket.AF_INET6:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        listener.bind(address)
    except OSError as error:
        raise StartError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    return listener

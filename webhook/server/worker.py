"""One server process, from start to drained."""

import asyncio
import ctypes
import gc
import logging
import multiprocessing
import os
import platform
import signal
import socket
from collections.abc import MutableSequence
from dataclasses import dataclass

import uvloop

from webhook.runtime.connection import drop_overdue
from webhook.runtime.listener import Listener
from webhook.runtime.log import logging_as_json
from webhook.runtime.status import status_app
from webhook.server.app import webhook_app
from webhook.server.metrics import Metrics
from webhook.server.service import Service
from webhook.server.settings import Settings

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_M_MMAP_THRESHOLD = -3


@dataclass(frozen=True)
class Sockets:
    webhook: socket.socket
    status: socket.socket | None


def run_worker(settings: Settings, sockets: Sockets, ready: MutableSequence[bool], index: int) -> None:
    """All workers share the list `ready`, in which this worker reports its readiness at `index`."""
    metrics = Metrics()
    with logging_as_json(metrics, shared=settings.workers > 1) as handler:
        uvloop.run(_Worker(settings, Service(settings, metrics, handler), ready, index).run(sockets))


class _Worker:
    def __init__(self, settings: Settings, service: Service, ready: MutableSequence[bool], index: int) -> None:
        self._settings = settings
        self._service = service
        self._ready = ready
        self._index = index
        self._webhook = Listener(webhook_app(service, self._unready), service.tls.context if service.tls else None)
        self._status = Listener(status_app(service.render_metrics, self._unready, service.jobs.failure))

    async def run(self, sockets: Sockets) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._drain)
        loop.add_signal_handler(signal.SIGINT, self._stop, 0)
        if parent := multiprocessing.parent_process():
            loop.add_reader(parent.sentinel, self._leave_with_parent, parent.sentinel)
        self._service.start()
        gc.freeze()  # The objects made so far stay for good, so the collector need not visit them while a pod waits.
        if platform.libc_ver()[0] == "glibc":
            # uvloop gives each TLS connection 256 KiB and touches little of it. With a fixed threshold glibc maps that
            # afresh, so that the untouched pages cost no memory.
            ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 128 * 1024)
        async with asyncio.TaskGroup() as tasks:
            ticking = tasks.create_task(self._tick())
            if sockets.status:
                tasks.create_task(self._status.serve([sockets.status]))
            await self._serve_webhook(sockets.webhook)
            self._status.should_exit = True
            ticking.cancel()
        self._service.stop()

    async def _serve_webhook(self, listening: socket.socket) -> None:
        while self._service.tls and not self._service.tls.loaded:
            if self._webhook.should_exit:
                return
            await asyncio.sleep(0.02)
        host, port = listening.getsockname()[:2]
        url = f"{'https' if self._service.tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        log.info("listening on %s with policy %s, as process %d", url, self._service.policy.current.digest, os.getpid())
        await self._webhook.serve([listening])

    async def _tick(self) -> None:
        while True:
            self._unready()
            self._service.update_gauges()
            if self._settings.workers > 1 and self._service.jobs.failure():
                self._drain()  # A probe may never reach this worker. When it exits, the whole server does.
            for listener in (self._webhook, self._status):
                drop_overdue(listener.server_state.connections)
            await asyncio.sleep(_TICK_SECONDS)

    def _unready(self) -> str | None:
        """Says why the server is not ready. A probe reaches only one worker, so each answers for all of them."""
        reason = self._service.unready() or (None if self._webhook.started else "starting")
        self._ready[self._index] = reason is None
        return reason or (None if all(self._ready) else "another worker is not ready")

    def _drain(self) -> None:
        """Warm connections stick to this replica, so it keeps answering, with `Connection: close`, until they move."""
        if not self._service.draining:
            log.info("draining for %d s", self._settings.drain_seconds)
            self._stop(self._settings.drain_seconds)

    def _stop(self, seconds: int) -> None:
        self._webhook.force_exit = self._service.draining
        self._service.draining = True
        self._unready()
        self._webhook.config.timeout_lame_duck = seconds
        self._webhook.should_exit = True

    def _leave_with_parent(self, sentinel: int) -> None:
        asyncio.get_running_loop().remove_reader(sentinel)
        self._drain()

"""JSON lines on standard output, written by a thread of their own so that a stalled reader stalls no pod."""

import logging
import os
import select
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import msgspec

from webhook.runtime.metrics import ProcessMetrics

_MOST_LINES = 10_000  # About 4 MiB.
_FLUSH_SECONDS = 0.05

_encode = msgspec.json.Encoder().encode


class Log(logging.Handler):
    def __init__(self, descriptor: int, on_drop: Callable[[float], None], *, shared: bool = False) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._on_drop = on_drop
        self._shared = shared
        # A line costs under 1 µs of CPU this way, 5 µs through a queue.Queue, and 11 µs with a QueueListener on that.
        self._lines: deque[bytes] = deque()
        self._closing = False
        self._writer = threading.Thread(target=self._run, name="log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        line = {"time": datetime.now(UTC), "level": record.levelname.lower(), "msg": record.getMessage()}
        if record.exc_info:
            line["traceback"] = logging.Formatter().formatException(record.exc_info)
        self.put(line)

    def close(self) -> None:
        self._closing = True
        self._writer.join(timeout=1)
        super().close()

    def put(self, line: object) -> None:
        if len(self._lines) < _MOST_LINES:
            self._lines.append(_encode(line))
        else:
            self._on_drop(1)

    def _run(self) -> None:
        # The queue is polled, since waking a thread for each line would cost more than the decision did.
        while self._lines or not self._closing:
            time.sleep(_FLUSH_SECONDS)
            if self._lines:
                self._write(b"\n".join([self._lines.popleft() for _ in range(len(self._lines))]) + b"\n")

    def _write(self, data: bytes) -> None:
        start = 0
        while start < len(data):
            end = len(data)
            if self._shared:  # A write of up to PIPE_BUF is atomic, so whole lines of several workers do not mix.
                end = data.rfind(b"\n", start, start + select.PIPE_BUF) + 1 or data.index(b"\n", start) + 1
            try:
                start += os.write(self._descriptor, data[start:end])
            except BlockingIOError:
                select.select([], [self._descriptor], [])
            except OSError:
                self._on_drop(data.count(b"\n", start))
                return


@contextmanager
def logging_as_json(metrics: ProcessMetrics, *, shared: bool = False) -> Iterator[Log]:
    """`shared` says that other processes write to the same standard output."""
    handler = Log(sys.stdout.fileno(), metrics.dropped_lines.inc, shared=shared)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("webhook").setLevel(logging.INFO)
    try:
        yield handler
    finally:
        handler.close()

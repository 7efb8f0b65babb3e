"""Opens the ports, and runs one worker in this process or several in their own."""

import contextlib
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
from collections.abc import MutableSequence
from multiprocessing.connection import wait
from typing import cast

from webhook.cluster.api import ClusterError
from webhook.documents.text import InputError
from webhook.policy.load import load_policy
from webhook.runtime.listener import StartError, bind
from webhook.runtime.metrics import SHARED_DIRECTORY
from webhook.server.settings import Settings
from webhook.server.worker import Sockets, run_worker

_OPEN_FILES = 16384


def serve(settings: Settings) -> None:
    _allow_open_files()
    status = None if settings.metrics_port is None else bind(settings.host, settings.metrics_port)
    sockets = Sockets(bind(settings.host, settings.port), status)
    if settings.workers == 1:
        run_worker(settings, sockets, [False], 0)
        return
    load_policy(settings.policy)  # A bad policy is then reported once, and not by every worker.
    with tempfile.TemporaryDirectory(prefix="poolfit-metrics-") as directory:
        os.environ[SHARED_DIRECTORY] = directory
        _supervise(settings, sockets)


def _supervise(settings: Settings, sockets: Sockets) -> None:
    """If one worker dies the others drain and the server fails, so that whatever started it starts it afresh."""
    context = multiprocessing.get_context("spawn")
    ready = cast(MutableSequence[bool], context.RawArray("b", settings.workers))
    workers = [context.Process(target=_child, args=(settings, sockets, ready, n)) for n in range(settings.workers)]
    asked_to_stop = False

    def pass_on(number: int, _frame: object) -> None:
        nonlocal asked_to_stop
        asked_to_stop = True
        for worker in workers:
            if worker.pid and worker.exitcode is None:
                os.kill(worker.pid, number)

    signal.signal(signal.SIGTERM, pass_on)
    signal.signal(signal.SIGINT, pass_on)
    for worker in workers:
        worker.start()
    if not asked_to_stop:
        wait([worker.sentinel for worker in workers])
    failed = not asked_to_stop
    pass_on(signal.SIGTERM, None)
    for worker in workers:
        worker.join()
    if failed:
        raise StartError(f"a worker stopped by itself; exit codes: {[worker.exitcode for worker in workers]}")


def _child(settings: Settings, sockets: Sockets, ready: MutableSequence[bool], index: int) -> None:
    try:
        run_worker(settings, sockets, ready, index)
    except (InputError, ClusterError) as error:
        sys.exit(str(error))


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES if hard < 0 else min(_OPEN_FILES, hard), hard))

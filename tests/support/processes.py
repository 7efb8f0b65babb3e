"""Starts programs on loopback, and waits for things to become true."""

import os
import random
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

POOLFIT = [sys.executable, "-m", "webhook"]


def free_port():
    """Below the range that the kernel hands to clients, which could take it before its server binds."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port


def eventually(check, what="the condition", seconds=60):
    """The first true value of `check`. The limit only keeps a broken test from hanging."""
    deadline, pause = time.monotonic() + seconds, 0.05
    while not (value := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.2, 0.3)  # Asking often takes the processor from what is being waited for.
    return value


def clean_environment(**more):
    """Without anything that could lead a program to a cluster or a policy that is not the test's own."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("KUBERNETES_", "POOLFIT_"))}
    return {**kept, "KUBECONFIG": os.devnull, **{key: str(value) for key, value in more.items()}}


def poolfit(*arguments, stdin="", cwd=None, **environment):
    """Runs the command to its end, as a user would."""
    result = subprocess.run(
        [*POOLFIT, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        text=True,
        cwd=cwd,
        env=clean_environment(**environment),
        timeout=120,
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


def spawn(command, log, **environment):
    with log.open("ab") as file:
        return subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            env=clean_environment(**environment),
        )


def kill(process):
    process.kill()
    process.wait()


class Background:
    """In a `with`, runs `_run` on a thread until `_stop` is set, and then raises what that has raised."""

    def __init__(self):
        self._stop = threading.Event()

    def __enter__(self):
        self._stop.clear()
        self._thread = ThreadPoolExecutor(1)
        self._running = self._thread.submit(self._run)
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.shutdown()
        self._running.result()

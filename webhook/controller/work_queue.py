"""Runs the controller's calls, so that no namespace can hold up another and no refused call is repeated quickly."""

import logging
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection

from webhook.cluster.complaints import Complaints

log = logging.getLogger(__name__)

_WORKERS = 16
_A_NAMESPACE = 4
_FIRST_PAUSE, _LONGEST_PAUSE = 5.0, 900.0
_NAMESPACE_PAUSE = 0.1  # After a failure, so that thousands of refused pods make ten calls a second at most.

Job = Callable[[], None]


class WorkQueue:
    """Namespaces take turns. One whose last call failed has a single call at a time until a call succeeds."""

    def __init__(self, on_failure: Callable[[], None]) -> None:
        self._on_failure = on_failure
        self._changed = threading.Condition()
        self._queued: dict[str, dict[str, Job]] = {}
        """By namespace, in the order of their turns, and then by key."""
        self._running: dict[str, str] = {}
        self._failures: dict[str, tuple[int, float]] = {}
        """By key: how often its job has failed in a row, and when it may be tried again."""
        self._failing: dict[str, float] = {}
        """By namespace: when its last call failed."""
        self._complaints = Complaints()

    def add(self, namespace: str, key: str, job: Job) -> bool:
        """Returns False while the key's job runs or backs off. A job that is only queued is replaced."""
        with self._changed:
            if key in self._running or time.monotonic() < self._failures.get(key, (0, 0))[1]:
                return False
            self._queued.setdefault(namespace, {})[key] = job
            self._changed.notify()
            return True

    def keep_only(self, keys: Collection[str], namespaces: Collection[str]) -> None:
        """Forgets the failures of what no longer exists."""
        with self._changed:
            self._failures = {key: value for key, value in self._failures.items() if key in keys}
            self._failing = {name: at for name, at in self._failing.items() if name in namespaces}

    def run(self, stop: threading.Event) -> None:
        for _ in range(_WORKERS - 1):
            threading.Thread(target=self._work, args=(stop,), daemon=True).start()
        self._work(stop)

    def _work(self, stop: threading.Event) -> None:
        while not stop.is_set():
            with self._changed:
                if (turn := self._next()) is None:
                    self._changed.wait(_NAMESPACE_PAUSE if self._queued else 1)
                    continue
            namespace, key, job = turn
            try:
                job()
            except Exception as error:
                self._failed(namespace, key, error)
            else:
                with self._changed:
                    self._failures.pop(key, None)
                    self._failing.pop(namespace, None)
                    del self._running[key]

    def _next(self) -> tuple[str, str, Job] | None:
        now, running = time.monotonic(), Counter(self._running.values())
        for namespace, jobs in self._queued.items():
            failed_at = self._failing.get(namespace)
            # Each further call of one namespace needs more idle workers, so that slow namespaces cannot take them all.
            most = min(_A_NAMESPACE, max((_WORKERS - running.total()) // _A_NAMESPACE, 1)) if failed_at is None else 1
            if running[namespace] < most and (failed_at is None or now >= failed_at + _NAMESPACE_PAUSE):
                key = next(iter(jobs))
                job, self._running[key] = jobs.pop(key), namespace
                del self._queued[namespace]
                if jobs:
                    self._queued[namespace] = jobs
                return namespace, key, job
        return None

    def _failed(self, namespace: str, key: str, error: Exception) -> None:
        self._on_failure()
        with self._changed:
            now, count = time.monotonic(), self._failures.get(key, (0, 0))[0]
            pause = min(_FIRST_PAUSE * 2 ** min(count, 10), _LONGEST_PAUSE) * random.uniform(1, 1.5)
            self._failures[key], self._failing[namespace] = (count + 1, now + pause), now
            del self._running[key]
            if self._complaints.is_due(namespace):
                log.error("cannot help a waiting pod in namespace %s, and will try again: %s", namespace, error)

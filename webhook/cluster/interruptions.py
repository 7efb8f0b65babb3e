"""The pods of Jobs that were interrupted, and which of them have been retried."""

import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from webhook.cluster.api import Api
from webhook.cluster.informer import Informer
from webhook.cluster.resources import Resource
from webhook.engine.pod import Metadata, Pod, PodSpec, View
from webhook.engine.snapshot.retries import FIRST_TRY, RETRY_OF, Work, work_of

_RESERVED_SECONDS = 2  # Nothing tells a webhook that a pod was refused after it, as by a quota.
_MOST_JOBS, _MOST_OF_A_JOB, _MOST_RETRIED = 2000, 200, 20_000


class Attempt(NamedTuple):
    work: Work
    uid: str
    is_interrupted: bool
    retry_of: str


class _Metadata(Metadata, frozen=True):
    uid: str = ""


class _Condition(View, frozen=True):
    type: str = ""
    status: str = ""


class _Status(View, frozen=True):
    phase: str = ""
    conditions: list[_Condition] | None = None


class _Shape(View, frozen=True):
    metadata: _Metadata = _Metadata()
    status: _Status = _Status()

    def keep(self) -> Attempt | None:
        pod, status = Pod(PodSpec(), self.metadata), self.status
        marks = [each.status for each in status.conditions or () if each.type == "DisruptionTarget"]
        work, retry_of = work_of(pod, self.metadata.namespace or ""), pod.labels.get(RETRY_OF, FIRST_TRY)
        if work is None or (retry_of == FIRST_TRY and not marks):
            return None
        return Attempt(work, self.metadata.uid, "True" in marks and status.phase != "Succeeded", retry_of)


JOB_PODS = Resource("Pod", "/api/v1/pods", _Shape, namespaced=True, labels=RETRY_OF, sparse=True, optional=True)


class _Attempts(dict[str, Attempt | None]):
    def __init__(self, seen: Callable[[Attempt], None]) -> None:
        self._seen = seen

    def __setitem__(self, key: str, attempt: Attempt | None) -> None:
        super().__setitem__(key, attempt)
        if attempt:
            self._seen(attempt)


class Interruptions:
    """An evicted pod is gone before its Job makes the next, so what the watch has shown is remembered."""

    def __init__(self, api: Api) -> None:
        self._lock = threading.Lock()
        self._unretried: dict[Work, dict[str, float]] = {}
        """For each interrupted pod's UID, until when it is reserved for a pod that has been answered."""
        self._retried: dict[tuple[Work, str], None] = {}
        self.informer = Informer(api, JOB_PODS, new_map=lambda: _Attempts(self.note))

    def reserve(self, work: Work) -> str | None:
        with self._lock:
            pods, now = self._unretried.get(work, {}), time.monotonic()
            if uid := next((uid for uid, until in pods.items() if until <= now), None):
                pods[uid] = now + _RESERVED_SECONDS
            return uid

    def note(self, attempt: Attempt) -> None:
        work, uid, is_interrupted, retry_of = attempt
        with self._lock:
            pods = self._unretried.pop(work, {})
            if retry_of != FIRST_TRY:
                self._retried[work, retry_of] = None
                pods.pop(retry_of, None)
            if not is_interrupted:
                pods.pop(uid, None)
            elif (work, uid) not in self._retried and len(pods) < _MOST_OF_A_JOB:
                pods.setdefault(uid, 0)
            if pods:
                self._unretried[work] = pods
            _drop_oldest(self._unretried, _MOST_JOBS)
            _drop_oldest(self._retried, _MOST_RETRIED)


def _drop_oldest(entries: dict[Any, Any], most: int) -> None:
    if len(entries) > most:
        del entries[next(iter(entries))]

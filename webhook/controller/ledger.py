"""Records detours, and ends those that no pod needs any more."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple

from msgspec.structs import replace

from webhook.cluster.api import UNFINISHED, Api, ClusterError
from webhook.cluster.complaints import Complaints
from webhook.cluster.detours import MOST_DETOURS, NAME, Stored, write_stored
from webhook.cluster.informer import Informer
from webhook.cluster.installation import Installation
from webhook.cluster.live import LiveCluster
from webhook.cluster.resources import Resource
from webhook.cluster.shapes import Shape
from webhook.controller.metrics import ControllerMetrics
from webhook.engine.nodes.selectors import NODE_NAME
from webhook.engine.pod import Pod, PodSpec, View
from webhook.engine.record.record import record_of
from webhook.engine.snapshot.detours import DETOUR, Detour, Key
from webhook.engine.tiers.owners import owner_of
from webhook.engine.tiers.policy import Policy
from webhook.fleet.replacing import LONGEST_JOB_DELAY

log = logging.getLogger(__name__)

_IDLE_SECONDS = 30  # Long enough for an owner to replace its only pod.
_PAUSE_SECONDS = 0.2
_RETRY_SECONDS = 5


class Detoured(NamedTuple):
    key: Key
    node: str | None


class _Placed(View, frozen=True):
    node_name: str | None = None


class _Shape(Shape, frozen=True):
    spec: _Placed = _Placed()

    def keep(self) -> Detoured | None:
        pod = Pod(PodSpec(), self.metadata)
        record, owner = record_of(pod), owner_of(pod)
        if not (record and owner):
            return None
        return Detoured((self.metadata.namespace or "", owner.uid[:64], (record.tier or "")[:64]), self.spec.node_name)


_DETOURED = Resource("Pod", "/api/v1/pods", _Shape, True, UNFINISHED, DETOUR, sparse=True)


class Ledger:
    def __init__(
        self,
        api: Api,
        installation: Installation,
        cluster: LiveCluster,
        policy: Callable[[], Policy],
        metrics: ControllerMetrics,
    ) -> None:
        self.detoured = Informer(api, _DETOURED)
        self.waiting_owners: Collection[tuple[str, str]] = ()
        """The namespace and UID of each owner with a waiting pod. Its detour stays, so that no step is repeated."""
        self.is_writable = True
        self._api, self._installation, self._cluster, self._policy = api, installation, cluster, policy
        self._metrics = metrics
        self._asked: dict[Key, Detour] = {}
        self._needed_at: dict[Key, float] = {}
        self._complaints = Complaints()

    def ask(self, detour: Detour) -> None:
        """Queues the detour. It is recorded once it shows in the snapshot, and until then the caller asks again."""
        self._asked[detour.key] = detour

    def run(self, stop: threading.Event) -> None:
        next_look = 0.0
        while not stop.wait(_PAUSE_SECONDS if self.is_writable else _RETRY_SECONDS):
            known = self._cluster.detours.known
            if known is None or not (self._asked or time.monotonic() >= next_look):
                continue
            stored, next_look = known.get(NAME, Stored()), time.monotonic() + 2
            asked, self._asked = self._asked, {}
            wanted = self._with(dict(asked), self._still_needed(stored))
            if stored.damaged:
                self._complain("damaged", f"it had {stored.damaged} lines that make no sense, which are dropped")
            if wanted != stored.by_key or stored.damaged or not self.is_writable:
                self._write(wanted, stored, asked)

    def _write(self, wanted: dict[Key, Detour], stored: Stored, asked: dict[Key, Detour]) -> None:
        try:
            write_stored(self._api, self._installation, wanted.values(), stored.version)
            self.is_writable = True
        except ClusterError as error:
            self._asked = asked | self._asked
            if error.status != 409:
                self.is_writable = False
                self._complain("unwritable", f"it cannot be written: {error}")

    def _still_needed(self, stored: Stored) -> dict[Key, Detour]:
        policy, now, index = self._policy(), time.monotonic(), self._cluster.snapshot.nodes
        if index is None or not self.detoured.watching:
            self._needed_at = {}
            return dict(stored.by_key)
        away, bits = set(), index.labels.by_value(NODE_NAME)
        for pod in filter(None, list((self.detoured.known or {}).values())):
            tier = policy.tier(pod.key[2]) if pod.key in stored.by_key else None
            if tier and not index.of(tier).members & bits.get(pod.node or "", 0):
                away.add(pod.key)

        def is_needed(detour: Detour) -> bool:
            awaits_job = detour.name.startswith("Job/") and time.time() < detour.at + LONGEST_JOB_DELAY
            has_pods = detour.key in away or detour.key[:2] in self.waiting_owners
            return (awaits_job or has_pods) and detour.counts_under(policy)

        self._needed_at = {
            key: now if is_needed(detour) else self._needed_at.get(key, now) for key, detour in stored.by_key.items()
        }
        return {key: detour for key, detour in stored.by_key.items() if now - self._needed_at[key] < _IDLE_SECONDS}

    def _with(self, asked: dict[Key, Detour], detours: dict[Key, Detour]) -> dict[Key, Detour]:
        for key, detour in asked.items():
            known = detours.get(key)
            is_news = known is None or known.fingerprint != detour.fingerprint or known.step < detour.step
            if is_news and (known or len(detours) < MOST_DETOURS or self._make_room(detours, detour.namespace)):
                detours[key] = replace(detour, at=int(time.time()))
        return detours

    def _make_room(self, detours: dict[Key, Detour], namespace: str) -> bool:
        """Drops a detour, the oldest of the namespace that has the most, so that no namespace can keep others out.

        Among equals, only a detour whose pods all have a node is dropped. Two owners would otherwise take turns.
        """
        self._complain("full", f"it holds the most that it can, {MOST_DETOURS:,}, so some pods wait longer")
        counts, settled_by = Counter(key[0] for key in detours), time.time() - _IDLE_SECONDS

        def may_go(detour: Detour) -> bool:
            surplus = counts[detour.namespace] - counts[namespace]
            has_settled = detour.at < settled_by and detour.key[:2] not in self.waiting_owners
            return surplus > 1 or (surplus >= 0 and has_settled)

        candidates = filter(may_go, detours.values())
        if dropped := min(candidates, key=lambda each: (-counts[each.namespace], each.at), default=None):
            del detours[dropped.key]
        return dropped is not None

    def _complain(self, fault: str, message: str) -> None:
        self._metrics.detour_faults.labels(fault).inc()
        if self._complaints.is_due(fault):
            log.error("the record of detours, ConfigMap %s: %s", NAME, message)

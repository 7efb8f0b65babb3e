"""Stands in for a cluster autoscaler. It offers the real scheduler one node at a time, and keeps those that get a pod.

spot = Pool("spot", [node("spot", cpu=2)], maximum=3)
with Autoscaler(cluster, [spot], reports=True):
    spot.in_stock = False
"""

import copy
import time
from dataclasses import dataclass, field
from itertools import count

from tests.support.autoscaler_events import event
from tests.support.clusters import HOST
from tests.support.processes import Background, eventually

LOWEST_PRIORITY = -10  # The Cluster Autoscaler buys no node for a pod below this.
_AT_WORK = (
    'scheduler_pending_pods{queue="active"}',
    'scheduler_pending_pods{queue="backoff"}',
    'scheduler_goroutines{operation="binding"}',
)
_LONGEST_TURN = 15  # Seconds. A pod whose volume is never made keeps the scheduler at work for ten minutes.
_numbers = count(1)


@dataclass
class Pool:
    name: str
    templates: list
    """A Node for each kind that the pool can make, such as one for each zone."""
    maximum: int = 10
    """Of the nodes that the autoscaler adds."""
    in_stock: bool = True
    nodes: list = field(default_factory=list)
    """Those that it has added."""

    @property
    def can_grow(self):
        return self.in_stock and len(self.nodes) < self.maximum


class Autoscaler(Background):
    """In a `with` it works by itself, and pools may be changed meanwhile. Without one, call `scan`."""

    def __init__(self, cluster, pools, reports=False):
        """With `reports`, a pod that no pool can serve gets the Cluster Autoscaler's Event. No pools are all full."""
        self.pools = list(pools)
        self._cluster, self._reports = cluster, reports
        self._refused = set()
        super().__init__()

    def scan(self):
        """Offers each kind of node in turn while pods wait, and returns whether any was kept."""
        first = waiting = self._waiting()
        grown = False
        for pool in self.pools:
            for template in pool.templates:
                if waiting and pool.can_grow and not self._stop.is_set() and self._offer(pool, template):
                    grown, waiting = True, self._waiting()
        if self._reports and first and not (grown or self._stop.is_set()):
            for key in (first.keys() & self._waiting().keys()) - self._refused:
                self._refuse(first[key])
                self._refused.add(key)
        return grown

    def scale_down(self):
        """Removes every node that it has added, whatever runs there."""
        for pool in self.pools:
            while pool.nodes:
                self._cluster.delete(f"/api/v1/nodes/{pool.nodes.pop()['metadata']['name']}")

    def _run(self):
        in_vain = None
        while not self._stop.wait(0.2):
            state = self._waiting().keys(), [pool.can_grow for pool in self.pools]
            if state != in_vain:
                in_vain = None if self.scan() else state

    def _waiting(self):
        """By UID and number of tolerations, since a pod that is given one deserves another try."""
        pods = self._cluster.get("/api/v1/pods", fieldSelector="spec.nodeName=")["items"]
        return {
            (each["metadata"]["uid"], len(each["spec"].get("tolerations", ()))): each
            for each in pods
            if any(condition.get("reason") == "Unschedulable" for condition in each["status"].get("conditions", ()))
            and each["spec"].get("priority", 0) >= LOWEST_PRIORITY
        }

    def _offer(self, pool, template):
        node, name = copy.deepcopy(template), f"{pool.name}-new{next(_numbers)}"
        node["metadata"] |= {"name": name, "labels": node["metadata"]["labels"] | {HOST: name}}
        node["status"].setdefault("conditions", [{"type": "Ready", "status": "True"}])
        self._show_scheduler("NodeAdd", lambda: self._cluster.create(node))
        if not self._has_pod(name):
            self._show_scheduler("NodeDelete", lambda: self._cluster.delete(f"/api/v1/nodes/{name}"))
            if not self._has_pod(name):
                return False
            self._cluster.create(node)  # The scheduler bound a pod at the last moment.
        pool.nodes.append(node)
        return True

    def _show_scheduler(self, event, change):
        """Makes the change, and waits until the scheduler has seen it and has done what follows from it."""
        seen = f'scheduler_event_handling_duration_seconds_count{{event="{event}"}}'
        before = eventually(self._cluster.scheduler_metrics, "the scheduler").get(seen, 0)
        change()
        wait_for_scheduler(self._cluster, lambda metrics: metrics.get(seen, 0) > before)

    def _has_pod(self, name):
        pods = self._cluster.get("/api/v1/pods", fieldSelector=f"spec.nodeName={name}")["items"]
        return any(each["metadata"].get("ownerReferences", [{}])[0].get("kind") != "DaemonSet" for each in pods)

    def _refuse(self, pod):
        causes = {
            "max node group size reached" if pool.in_stock else "in backoff after failed scale-up"
            for pool in self.pools
            if not pool.can_grow
        }
        causes = causes if self.pools else {"max node group size reached"}
        message = f"pod didn't trigger scale-up: {', '.join(f'1 {cause}' for cause in sorted(causes))}"
        self._cluster.create(event(pod, "cluster-autoscaler", "NotTriggerScaleUp", message))


def wait_for_scheduler(cluster, has_seen=bool):
    """Returns when the scheduler has no pod left to try or to bind."""
    deadline = time.monotonic() + _LONGEST_TURN

    def is_idle():
        metrics = cluster.scheduler_metrics()
        return has_seen(metrics) and (not any(map(metrics.get, _AT_WORK)) or time.monotonic() > deadline)

    eventually(is_idle, "the scheduler")

"""The workloads, and the 18 minutes that they go through. These stand for three hours."""

import time

from benchmarks.weather.cloud import RUNS_FOR
from tests.support.clusters import ZONE
from tests.support.pods import pod, workload

SECONDS, CALM_SECONDS = 1080, 360
"""After the weather comes a calm, in which only the cost is measured."""
NAMESPACE, BATCH = "shop", "batch"
SERVICES = {
    "web": (10, "1"),
    "api": (8, "500m"),
    "worker": (8, "1"),
    "search": (6, "500m"),
    "cart": (4, "750m"),
    "auth": (3, "250m"),
    "mail": (2, "250m"),
    "db": (3, "1"),
    "sessions": (3, "500m"),
}
"""Each with its replicas and its CPU."""
REPLICAS = {name: replicas for name, (replicas, _) in SERVICES.items()}
UNFIT = ("db", "sessions")
BATCH_EVERY, BATCH_SECONDS = 12, 30
EVENTS = [
    (60, "reclaim", 0.25),
    (120, "scale", "web", 16),
    (178, "stock", False),
    (180, "reclaim", 0.6),
    (290, "stock", True),
    (400, "roll out", "api"),
    (450, "reclaim", 0.25),
    (498, "stock", False),
    (500, "reclaim", 0.5),
    (550, "scale", "worker", 12),
    (600, "stock", True),
    (680, "scale", "web", 10),
    (740, "reclaim", 0.25),
    (788, "stock", False),
    (790, "reclaim", 1),
    (840, "roll out", "cart"),
    (880, "stock", True),
    (930, "scale", "worker", 8),
    (1010, "reclaim", 0.25),
]


def services(on_demand):
    """`on_demand` is the selector that a careful team gives the two that are unfit for spot, if nothing does for it."""
    for name, (replicas, cpu) in SERVICES.items():
        template, own = pod(cpu, "1Gi"), {"matchLabels": {"app": name}}
        if name == "search":
            spread = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own}
            template = pod(cpu, "1Gi", topologySpreadConstraints=[spread])
        elif name == "sessions":
            marks = {"karpenter.sh/do-not-disrupt": "true"}
            template = pod(cpu, "1Gi", annotations=marks, terminationGracePeriodSeconds=3600)
        if name in UNFIT and on_demand:
            template["spec"]["nodeSelector"] = on_demand
        yield workload("StatefulSet" if name == "db" else "Deployment", template, name, replicas=replicas)
        budget = {"maxUnavailable": "25%", "selector": own}
        yield {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": budget}


def agent():
    template = pod("200m", "200Mi", tolerations=[{"operator": "Exists"}], priorityClassName="system-node-critical")
    return workload("DaemonSet", template, "agent")


def batch_work(number):
    """A one-pod Job, a bare pod and the pod of a CI runner's controller, in turn."""
    template = pod("500m", "1Gi", labels={"app": BATCH}, annotations={RUNS_FOR: str(BATCH_SECONDS)})
    if number % 3 == 0:
        return workload("Job", template, f"job-{number}")
    owner = {"apiVersion": "example.com/v1", "kind": "Runner", "name": "ci", "uid": "ci", "controller": True}
    template["metadata"]["ownerReferences"] = [owner] if number % 3 == 2 else None
    template["spec"]["restartPolicy"] = "Never"
    return template


class Weather:
    def __init__(self, cluster, cloud, autoscaler, chance):
        self.replicas, self.has_stock = dict(REPLICAS), True
        self._cluster, self._cloud, self._autoscaler, self._chance = cluster, cloud, autoscaler, chance
        self._started, self._events, self._batches = time.monotonic(), list(EVENTS), 0

    def advance(self):
        """Lets happen what is due, and yields a line on each thing."""
        now = time.monotonic() - self._started
        while self._events and self._events[0][0] <= now:
            _, *event = self._events.pop(0)
            self._happen(*event)
            yield " ".join(map(str, event))
        if now >= self._batches * BATCH_EVERY:
            self._cluster.create(batch_work(self._batches), BATCH)
            self._batches += 1
            yield f"{now:.0f} s"

    def _happen(self, what, subject, count=None):
        path = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{subject}"
        if what == "reclaim":
            self._cloud.reclaim(subject, self._chance)
        elif what == "stock":
            self._autoscaler.stock(subject)
            self.has_stock = subject
        elif what == "scale":
            self._cluster.patch(path, {"spec": {"replicas": count}})
            self.replicas[subject] = count
        else:
            self._cluster.patch(path, {"spec": {"template": {"metadata": {"annotations": {"version": "2"}}}}})

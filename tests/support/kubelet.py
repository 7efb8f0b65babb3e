"""Stands in for the kubelets: bound pods become ready, and terminating ones go. It notes what it sees."""

from collections import Counter
from datetime import UTC, datetime

from tests.support.processes import Background


def is_ready(pod):
    ready = any((c["type"], c["status"]) == ("Ready", "True") for c in pod["status"].get("conditions", ()))
    return ready and "deletionTimestamp" not in pod["metadata"]


class Kubelets(Background):
    def __init__(self, cluster):
        self.starts = lambda pod: True
        """Says whether a pod that has a node may become ready yet."""
        self.evicted = []
        """The pods that were evicted, as they were last seen."""
        self.most_down = Counter()
        """By `namespace/app` and for "all": the most pods that were evicted and not yet replaced, at one time."""
        self._cluster, self._down = cluster, Counter()
        super().__init__()

    def _run(self):
        while not self._stop.wait(0.15):
            pods = self._cluster.get("/api/v1/pods", fieldSelector="spec.nodeName!=")["items"]
            # Evictions are counted first, so that two which overlap by a moment are seen to.
            for pod in (each for each in pods if "deletionTimestamp" in each["metadata"]):
                self._end(pod)
            for pod in pods:
                if not is_ready(pod) and "deletionTimestamp" not in pod["metadata"] and self.starts(pod):
                    self._start(pod)

    def _end(self, pod):
        self._cluster.client.delete(_path(pod), params={"gracePeriodSeconds": 0})
        is_news = all(each["metadata"]["uid"] != pod["metadata"]["uid"] for each in self.evicted)
        if is_news and any(each.get("reason") == "EvictionByEvictionAPI" for each in pod["status"]["conditions"]):
            self.evicted.append(pod)
            self._down[_app(pod)] += 1
            self.most_down |= Counter({_app(pod): self._down[_app(pod)], "all": self._down.total()})

    def _start(self, pod):
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        change = {"status": {"phase": "Running", "conditions": [ready]}}
        headers = {"Content-Type": "application/strategic-merge-patch+json"}
        self._cluster.client.patch(f"{_path(pod)}/status", json=change, headers=headers)
        self._down -= Counter([_app(pod)])


def _path(pod):
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def _app(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata'].get('labels', {}).get('app')}"

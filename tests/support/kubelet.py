"""Stands in for the kubelets: bound pods become ready, and terminating ones go. A watch notes what happens to them."""

import json
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

import httpx

from tests.support.processes import Background


def is_ready(pod):
    ready = any((c["type"], c["status"]) == ("Ready", "True") for c in pod["status"].get("conditions", ()))
    return ready and "deletionTimestamp" not in pod["metadata"]


def app_of(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata'].get('labels', {}).get('app')}"


def quorum(kubelets, needed):
    """For `Kubelets.works`: once an app has had so many pods, each is ready only while that many run."""
    formed = set()

    def works(pod, seconds):
        app = app_of(pod)
        running = [
            each for each in kubelets.pods if app_of(each) == app and "deletionTimestamp" not in each["metadata"]
        ]
        if len(running) >= needed:
            formed.add(app)
            return True
        return app not in formed

    return works


class Kubelets(Background):
    def __init__(self, cluster):
        self._cluster, self._started = cluster, {}
        self.pods = []
        """Those that have a node."""
        self.reset()
        super().__init__()

    def reset(self):
        self.works = lambda pod, seconds: True
        """Says whether a pod is ready, so many seconds after it got its node."""
        self.stops = lambda pod: True
        self.succeeds = lambda pod, seconds: False

    def _run(self):
        while not self._stop.wait(0.15):
            query = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
            self.pods = self._cluster.get("/api/v1/pods", fieldSelector=query)["items"]
            for pod in self.pods:
                meta = pod["metadata"]
                seconds = time.monotonic() - self._started.setdefault(meta["uid"], time.monotonic())
                if "deletionTimestamp" in meta:
                    if self.stops(pod):
                        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}
                        self._cluster.client.request("DELETE", _path(pod), json=options)
                elif self.succeeds(pod, seconds):
                    self._report(pod, "Succeeded", False)
                elif (works := bool(self.works(pod, seconds))) != is_ready(pod):
                    self._report(pod, "Running", works)

    def _report(self, pod, phase, works):
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        ready = {"type": "Ready", "status": str(works), "lastTransitionTime": now}
        status = {"phase": phase, "conditions": [ready], "startTime": pod["status"].get("startTime", now)}
        headers = {"Content-Type": "application/strategic-merge-patch+json"}
        change = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
        self._cluster.client.patch(f"{_path(pod)}/status", json=change, headers=headers)


class Witness(Background):
    """Sees every change to a pod, however brief."""

    def __init__(self, cluster):
        self.evicted = {}
        """By UID."""
        self.made, self.most_stopping = Counter(), Counter()
        self.least_ready = {}
        """These three by `namespace/app`. The last counts from `mark`."""
        self._cluster, self._ready, self._stopping = cluster, {}, {}
        super().__init__()

    def mark(self):
        time.sleep(0.3)  # The watch may be a moment behind whoever has seen that the pods are ready.
        self.least_ready = {app: len(pods) for app, pods in list(self._ready.items())}
        return dict(self.least_ready)

    def _run(self):
        version = self._cluster.get("/api/v1/pods", limit=1)["metadata"]["resourceVersion"]
        while not self._stop.is_set():
            query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": 1}
            with (
                suppress(httpx.TransportError),
                self._cluster.client.stream("GET", "/api/v1/pods", params=query) as lines,
            ):
                for event in map(json.loads, lines.iter_lines()):
                    version = event["object"]["metadata"]["resourceVersion"]
                    self._note(event["type"], event["object"])

    def _note(self, change, pod):
        app, uid, exists = app_of(pod), pod["metadata"]["uid"], change != "DELETED"
        for pods, belongs in ((self._ready, is_ready(pod)), (self._stopping, "deletionTimestamp" in pod["metadata"])):
            pods[app] = pods.get(app, set()) - {uid} | ({uid} if exists and belongs else set())
        self.made[app] += change == "ADDED"
        self.most_stopping[app] = max(self.most_stopping[app], len(self._stopping[app]))
        self.least_ready[app] = min(self.least_ready.get(app, 0), len(self._ready[app]))
        if any(each.get("reason") == "EvictionByEvictionAPI" for each in pod["status"].get("conditions", ())):
            self.evicted[uid] = pod


def _path(pod):
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"

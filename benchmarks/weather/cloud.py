"""Stands in for a cloud and its kubelets: nodes boot, pods start and stop, and spot nodes are taken away.

Each wait is a tenth of a real one.
"""

import json
import math
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime

import httpx

from tests.support.clusters import HOST
from tests.support.kubelet import is_ready

CAPACITY = "karpenter.sh/capacity-type"
RUNS_FOR = "weather/runs-for"
BOOT_SECONDS, START_SECONDS, STOP_SECONDS, NOTICE_SECONDS = 20, 3, 1, 12
NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}
_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
_MERGE, _STRATEGIC = ({"Content-Type": f"application/{kind}-patch+json"} for kind in ("merge", "strategic-merge"))


def is_spot(node):
    labels = node["metadata"]["labels"]
    return "spot" in (labels.get(CAPACITY), labels.get("pool"))


class Cloud:
    def __init__(self, cluster):
        self.pods, self.nodes = {}, {}
        """Pods by UID, and nodes by name."""
        self.reclaimed = {}
        """When each node that was given notice goes."""
        self._cluster, self._seen, self._stop = cluster, {}, threading.Event()

    def __enter__(self):
        for path, known, key in (("pods", self.pods, "uid"), ("nodes", self.nodes, "name")):
            threading.Thread(target=self._watch, args=(f"/api/v1/{path}", known, key), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stop.set()

    def reclaim(self, share, chance):
        """Gives notice to this share of the spot nodes, and drains them as a termination handler would."""
        spot = sorted((each for each in list(self.nodes.values()) if is_spot(each)), key=_age)
        spot = [each for each in spot if _is_up(each) and each["metadata"]["name"] not in self.reclaimed]
        for node in chance.sample(spot, math.ceil(share * len(spot))):
            self.reclaimed[name := node["metadata"]["name"]] = time.monotonic() + NOTICE_SECONDS
            self._change(name, unschedulable=True, taints=[*node["spec"].get("taints", ()), _CORDON])
            if node["metadata"].get("finalizers"):  # On a notice, Karpenter deletes the node and plans for its pods.
                self._cluster.client.delete(f"/api/v1/nodes/{name}")

    def tend(self):
        for name, node in list(self.nodes.items()):
            self._tend_node(name, node)
        for pod in list(self.pods.values()):
            if pod["spec"].get("nodeName") and pod["status"]["phase"] not in ("Succeeded", "Failed"):
                self._tend_pod(pod)

    def _tend_node(self, name, node):
        taints, client = node["spec"].get("taints", []), self._cluster.client
        if time.monotonic() > self.reclaimed.get(name, math.inf):
            client.delete(f"/api/v1/nodes/{name}")
            client.patch(f"/api/v1/nodes/{name}", json={"metadata": {"finalizers": None}}, headers=_MERGE)
        elif self._since(name) > (BOOT_SECONDS if NOT_READY in taints else 0) and not _is_up(node):
            if NOT_READY in taints:
                self._change(name, {HOST: name}, taints=[each for each in taints if each != NOT_READY])
            ready = {"type": "Ready", "status": "True", "lastTransitionTime": _now()}
            client.patch(f"/api/v1/nodes/{name}/status", json={"status": {"conditions": [ready]}}, headers=_MERGE)

    def _tend_pod(self, pod):
        meta, node, client = pod["metadata"], pod["spec"]["nodeName"], self._cluster.client
        path, seconds = f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}", self._since(meta["uid"])
        is_lost = node not in self.nodes and seconds > 1
        if is_lost or ("deletionTimestamp" in meta and self._since(f"stopping {meta['uid']}") > STOP_SECONDS):
            marks = [{"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}] * is_lost
            self._report(path, "Failed", False, marks)
            client.request("DELETE", path, json={"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}})
        elif "deletionTimestamp" in meta:
            return
        elif node in self.reclaimed and meta["labels"].get("app") != "agent":
            if self._is_due(f"evicting {meta['uid']}"):
                eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": meta["name"]}}
                client.post(f"{path}/eviction", json=eviction)
        elif seconds > START_SECONDS + float(meta.get("annotations", {}).get(RUNS_FOR, "inf")):
            self._report(path, "Succeeded", False)
        elif seconds > START_SECONDS and not is_ready(pod):
            self._report(path, "Running", True)

    def _report(self, path, phase, works, more=()):
        ready = {"type": "Ready", "status": str(works), "lastTransitionTime": _now()}
        status = {"phase": phase, "conditions": [ready, *more], **({"startTime": _now()} if works else {})}
        self._cluster.client.patch(f"{path}/status", json={"status": status}, headers=_STRATEGIC)

    def _change(self, name, labels=None, **spec):
        change = {"metadata": {"labels": labels or {}}, "spec": spec}
        self._cluster.client.patch(f"/api/v1/nodes/{name}", json=change, headers=_MERGE)

    def _since(self, key):
        return time.monotonic() - self._seen.setdefault(key, time.monotonic() - 0.001)

    def _is_due(self, key):
        """Once a second."""
        if is_due := time.monotonic() >= self._seen.get(key, 0):
            self._seen[key] = time.monotonic() + 1
        return is_due

    def _watch(self, path, known, key):
        query = {"watch": "true", "resourceVersion": "0", "timeoutSeconds": 3600}
        with (
            suppress(httpx.TransportError),
            self._cluster.client.stream("GET", path, params=query, timeout=None) as got,
        ):
            for event in map(json.loads, got.iter_lines()):
                if event["type"] == "DELETED":
                    known.pop(event["object"]["metadata"][key], None)
                else:
                    known[event["object"]["metadata"][key]] = event["object"]
        assert self._stop.is_set(), f"the watch on {path} has ended"


def _is_up(node):
    return any((each["type"], each["status"]) == ("Ready", "True") for each in node["status"].get("conditions", ()))


def _age(node):
    return node["metadata"]["creationTimestamp"], node["metadata"]["name"]


def _now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"

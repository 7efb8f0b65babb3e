"""Measures one run, by looking at all pods and nodes several times a second."""

import time
from collections import Counter

from benchmarks.weather.autoscalers import SPOT_PRICE
from benchmarks.weather.cloud import is_spot
from benchmarks.weather.script import BATCH, NAMESPACE
from tests.support.kubelet import is_ready
from tests.support.pods import record_of
from webhook.engine.quantity import CPU
from webhook.policy.values import parse_amount


def ready_in(cloud):
    pods = (each for each in list(cloud.pods.values()) if each["metadata"]["namespace"] == NAMESPACE)
    return Counter(each["metadata"]["labels"]["app"] for each in pods if is_ready(each))


class Meter:
    def __init__(self, cloud, weather):
        self._weather = weather
        self._cloud, self._at, self._before = cloud, time.monotonic(), set(cloud.nodes)
        self._sums, self._bought, self._at_zero, self._down = Counter(), set(), 0, set()
        self._batch, self._knew = {}, {}
        """By UID: whether spot was in stock at a batch pod's creation and whether it ran there; a pod that was
        admitted in a known shortage, as it last was."""

    def look(self):
        now, nodes, ready = time.monotonic(), dict(self._cloud.nodes), ready_in(self._cloud)
        seconds, self._at = now - self._at, now
        cores = Counter()
        for node in nodes.values():
            cores[is_spot(node)] += round(parse_amount(CPU, node["status"]["allocatable"]["cpu"]) / 1000)
        self._sums.update(
            cost=(cores[False] + cores[True] * SPOT_PRICE) * seconds / 3600,
            ready=sum(min(ready[name], count) for name, count in self._weather.replicas.items()) * seconds,
            wanted=sum(self._weather.replicas.values()) * seconds,
        )
        self._bought |= nodes.keys() - self._before
        down = {name for name in self._weather.replicas if not ready[name]}
        self._at_zero, self._down = self._at_zero + len(down - self._down), down
        for uid, pod in list(self._cloud.pods.items()):
            if "is short of nodes" in (record_of(pod) or {}).get("message", ""):
                self._knew[uid] = pod
            if pod["metadata"]["namespace"] == BATCH:
                seen = self._batch.setdefault(uid, [self._weather.has_stock, None])
                if node := nodes.get(pod["spec"].get("nodeName")):
                    seen[1] = is_spot(node)
        return {"ready": sum(ready.values()), "spot cores": cores[True], "on-demand cores": cores[False]}

    def figures(self, helped):
        """`helped` are the UIDs of the pods that the controller has deleted, or given a toleration."""
        in_stock = {
            uid: on_spot for uid, (has_stock, on_spot) in self._batch.items() if has_stock and on_spot is not None
        }
        unwarned = [on_spot for uid, on_spot in in_stock.items() if uid not in self._knew]
        return {
            "cost": self._sums["cost"],
            "ready": 100 * self._sums["ready"] / self._sums["wanted"],
            "nodes": len(self._bought),
            "at zero": self._at_zero,
            "batch on spot": 100 * sum(in_stock.values()) / max(len(in_stock), 1),
            "batch on spot, if not short": 100 * sum(unwarned) / max(len(unwarned), 1),
            "made in a known shortage": len(self._knew),
            "of those held back": len(helped & self._knew.keys()),
        }

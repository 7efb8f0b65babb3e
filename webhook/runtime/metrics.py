"""The metrics that the server and the controller both report."""

import os
from collections.abc import Iterable, Mapping
from typing import Literal

from prometheus_client import CollectorRegistry, Counter, Gauge, Metric, ProcessCollector, generate_latest
from prometheus_client.metrics import disable_created_metrics
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from webhook.engine.tiers.policy import Policy

SHARED_DIRECTORY = "PROMETHEUS_MULTIPROC_DIR"
"""With this variable set, prometheus_client keeps each worker's values in files that any worker can add up."""

_POLICY_INFO = "poolfit_policy_info"


class ProcessMetrics(Collector):
    def __init__(self) -> None:
        disable_created_metrics()
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._watches = self._gauge("watch_up", "0 while poolfit cannot follow these objects.", "resource")
        self._watched: set[str] = set()
        self._cached = self._gauge("objects_cached", "Objects in the cache.", "resource")
        self.dropped_lines = self._counter("log_dropped_lines", "Log lines lost because nothing read them.")
        self.reloads = self._counter("policy_reloads", "Changes seen in the policy file.", "result")
        self.policy_ok = self._gauge("policy_last_reload_successful", "0 while the file is invalid and so unused.")
        self.policy_empty = self._gauge(
            "policy_empty", "1 if the policy in force is an empty file.", across_workers="livemax"
        )
        self._policy = self._gauge("policy_info", "The policy in force.", "hash", "mode", across_workers="livemax")
        self._current: Gauge | None = None

    def set_watches(self, watches: Mapping[str, tuple[int, bool]]) -> None:
        """Takes each resource's cache size and whether its watch is up. A watch no longer listed counts as up."""
        self._watched.update(watches)
        for resource in self._watched:
            cached, up = watches.get(resource, (0, True))
            self._watches.labels(resource).set(up)
            self._cached.labels(resource).set(cached)

    def set_policy(self, policy: Policy) -> None:
        earlier, self._current = self._current, self._policy.labels(policy.digest, policy.mode)
        if earlier is not None:
            earlier.set(0)
        self._current.set(1)

    def render(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterable[Metric]:
        source: Collector = self._registry
        if SHARED_DIRECTORY in os.environ:
            source = MultiProcessCollector(None)
        for family in source.collect():
            if family.name == _POLICY_INFO:  # A series cannot be deleted from the shared files, only set to 0.
                family.samples = [sample for sample in family.samples if sample.value]
            yield family

    def _counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"poolfit_{name}_total", description, labels, registry=self._registry)

    def _gauge(
        self, name: str, description: str, *labels: str, across_workers: Literal["livemin", "livemax"] = "livemin"
    ) -> Gauge:
        return Gauge(f"poolfit_{name}", description, labels, registry=self._registry, multiprocess_mode=across_workers)

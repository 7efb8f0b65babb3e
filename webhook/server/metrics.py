"""The metrics. Every label's values come from the policy or from a fixed list, never from a pod."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from prometheus_client import Gauge, Histogram

from webhook.engine.decision import Decision
from webhook.runtime.metrics import ProcessMetrics

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5)


class Metrics(ProcessMetrics):
    def __init__(self) -> None:
        super().__init__()
        self._decisions = self._counter("decisions", "Decisions made.", "outcome", "tier", "reason", "mode")
        self._unpublished = Counter[tuple[str, str, str, str]]()
        self._duration = Histogram(
            "poolfit_request_duration_seconds",
            "From a review's last byte to its answer.",
            buckets=_BUCKETS,
            registry=self._registry,
        )
        self.refused = self._counter("refused_requests", "Calls to /mutate that got no review back.", "code")
        self.lookups = self._counter("namespace_lookups", "Pods whose namespace was not in the cache.", "result")
        self.claim_lookups = self._counter("claim_lookups", "Pods with a claim that was not in the cache.", "result")

    # These four gauges are created when first set, so that a server without TLS or a cluster reports no false 0.

    @cached_property
    def certificate_expiry(self) -> Gauge:
        return self._gauge("certificate_expiry_timestamp_seconds", "When the certificate being served expires.")

    @cached_property
    def certificate_ok(self) -> Gauge:
        return self._gauge("certificate_last_reload_successful", "0 while the certificate cannot be kept current.")

    @cached_property
    def namespaces(self) -> Gauge:
        return self._gauge("namespaces_cached", "Namespaces in the cache.")

    @cached_property
    def watch_up(self) -> Gauge:
        return self._gauge("namespace_watch_up", "0 while the cache is not following the cluster.")

    def count(self, decision: Decision, seconds: float) -> None:
        tier = decision.tier
        name = tier.name if tier else ""
        if tier and tier.computed and decision.naming:  # A computed name may hold any text of a user's.
            name = f"rule:{decision.naming.rule}"
        self._unpublished[decision.outcome, name, decision.reason, "audit" if decision.audit else "enforce"] += 1
        self._duration.observe(seconds)

    def publish_counts(self) -> None:
        """A worker calls this before a scrape, and also on a timer, since the scrape may reach another worker."""
        while self._unpublished:
            labels, count = self._unpublished.popitem()
            self._decisions.labels(*labels).inc(count)

    def set_watches(self, watches: Mapping[str, tuple[int, bool]]) -> None:
        super().set_watches(watches)
        cached, up = watches["namespaces"]
        self.namespaces.set(cached)
        self.watch_up.set(up)

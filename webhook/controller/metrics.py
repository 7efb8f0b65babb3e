"""The controller's metrics. A tier's name is the policy's, never a record's, so users cannot add series."""

from collections.abc import Iterable, Mapping

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from webhook.runtime.metrics import ProcessMetrics


class ControllerMetrics(ProcessMetrics):
    def __init__(self) -> None:
        super().__init__()
        self.steps = self._counter("overflow_steps", "Tiers opened to a waiting pod.", "tier", "to")
        self.failures = self._counter("overflow_failures", "Tries to open a tier that the API server refused.")
        self.waits: Mapping[str, list[float]] = {}
        """By tier, the seconds that each steered pod has waited."""

    def collect(self) -> Iterable[Metric]:
        yield from super().collect()
        pods = GaugeMetricFamily("poolfit_waiting_pods", "Steered pods that have no node.", labels=["tier"])
        longest = GaugeMetricFamily("poolfit_longest_wait_seconds", "Of those pods.", labels=["tier"])
        for tier, seconds in self.waits.items():
            pods.add_metric([tier], len(seconds))
            longest.add_metric([tier], max([0, *seconds]))
        yield from (pods, longest)

"""Reads disruption budgets. An eviction alone would not do: beside its replacement, a pod passes almost any."""

from collections.abc import Mapping, Sequence

from webhook.cluster.resources import Resource
from webhook.cluster.shapes import Shape
from webhook.engine.nodes.selectors import matches, of_selector
from webhook.engine.pod import LabelSelector, Metadata, View
from webhook.fleet.move.evict import BUDGET_SPENT
from webhook.fleet.objection import Objection


class _Spec(View, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class _Status(View, frozen=True):
    expected_pods: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0


class Budget(Shape, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()

    def keep(self) -> "Budget":
        return Budget(Metadata(self.metadata.name), self.spec, self.status)


BUDGETS = Resource("PodDisruptionBudget", "/apis/policy/v1/poddisruptionbudgets", Budget, namespaced=True)


def objection_of(budgets: Sequence[Budget], labels: Mapping[str, str], *, surges: bool) -> Objection | None:
    own = [each for each in budgets if each.spec.selector and matches([of_selector(each.spec.selector)], labels)]
    if len(own) > 1:
        return Objection("it has several disruption budgets, and Kubernetes evicts no such pod")
    for budget in own:
        spec, status = budget.spec, budget.status
        is_never = str(spec.max_unavailable) in ("0", "0%") or spec.min_available == "100%"
        if is_never or 0 < status.expected_pods + surges <= status.desired_healthy:
            return Objection(f"its disruption budget {budget.metadata.name} never allows an eviction")
        if status.current_healthy + surges <= status.desired_healthy:
            return BUDGET_SPENT
    return None

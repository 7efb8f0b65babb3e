"""A node must have the labels that the pod's own nodeSelector and required affinity ask for."""

from collections.abc import Sequence

from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import listed
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.rejection import Rejection
from webhook.engine.nodes.node_kind import NodeKind
from webhook.engine.nodes.selectors import NO_TERM, AnyOf, holds_if_absent, spelling_in, unmet
from webhook.engine.tiers.tier import Tier


class WrongLabel(Rejection, frozen=True):
    key: str
    values: frozenset[str]
    reason = Reason.ALONE_LABELS

    def __str__(self) -> str:
        if self.key == NO_TERM.key:
            return "has no node for the pod, whose required affinity has only empty terms"
        return f"has {self.found}, which the pod's own nodeSelector or affinity rules out"

    @property
    def found(self) -> str:
        key = listed([self.key])
        return f"{key}={listed(sorted(self.values))}" if self.values else f"no label {key}"

    @property
    def advice(self) -> str:
        return f"if it can have other nodes, declare {listed([self.key])} in its nodeLabels" if self.key else ""


class OtherPool(Rejection, frozen=True):
    keys: frozenset[str]

    def __str__(self) -> str:
        return f"is not the pool that the pod picks by {listed(sorted(self.keys))}"


def check_labels(demand: Demand, kind: NodeKind) -> WrongLabel | None:
    fault = label_at_fault(demand.labels, kind) if demand.labels else None
    return WrongLabel(*fault) if fault else None


def label_at_fault(wanted: Sequence[AnyOf], kind: NodeKind) -> tuple[str, frozenset[str]] | None:
    """Returns the key of a label that rules the nodes out, and its values there. Unknown labels are taken to fit."""
    fault = unmet(wanted, kind.labels, holds_if_absent if kind.complete else lambda _: True)
    return (fault.key, kind.labels.get(spelling_in(kind.labels, fault.key), frozenset())) if fault else None


def check_pool(demand: Demand, tier: Tier) -> OtherPool | None:
    """A node is in one pool, so a pod that picks its pool by a label cannot run on a tier that goes by another."""
    if demand.pool_labels and tier.selects and not any(keys <= tier.labels.keys() for keys in demand.pool_labels):
        return OtherPool(demand.pool_labels[0])
    return None

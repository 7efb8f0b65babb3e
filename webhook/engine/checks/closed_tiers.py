"""A toleration opens every node that has its taint, and some of those may be in a tier that is closed to the pod."""

from collections.abc import Iterable, Sequence

from webhook.engine.basics.bit_sets import union
from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.tolerations import Toleration
from webhook.engine.basics.wording import quoted
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.namespace import check_namespace
from webhook.engine.checks.never import check_never
from webhook.engine.checks.rejection import Rejection
from webhook.engine.snapshot.node_index import ANY_NODE, NodeIndex
from webhook.engine.tiers.tier import Tier, tolerations_of


class ClosedNodes(Rejection, frozen=True):
    tier: str
    namespace: str
    reason = Reason.ALONE_TAINT
    firm = True

    def __str__(self) -> str:
        return f"has nodes of tier {self.tier}, which is not open to namespace {quoted(self.namespace)}"


def check_closed_nodes(demand: Demand, computed: Tier, guarded: Iterable[Tier], index: NodeIndex) -> ClosedNodes | None:
    """Users choose a computed tier's name, and only the nodes may show that it is a pool of a closed tier."""
    for other in guarded:
        shared = index.of(other).members & index.of(computed).members
        if shared and check_namespace(demand, other) and shared & _opened_by(computed.tolerations, demand, index):
            return ClosedNodes(other.name, demand.namespace)
    return None


def closed_tier_behind(
    demand: Demand, opened: Sequence[Tier], guarded: Sequence[Tier], index: NodeIndex | None
) -> Tier | None:
    """Returns a tier that is closed to the pod, and that the `opened` tiers' tolerations open if it has no selector.

    They open a tier if they cover all of its tolerations, or all taints of one of its nodes.
    """
    own = demand.spec.tolerations or ()
    given = tolerations_of(opened)
    both, nodes = [*own, *given], 0
    if index and guarded:
        meant = union(index.of(tier).members for tier in opened if tier.selects and not tier.computed)
        nodes = _opened_by(given, demand, index) & ~meant
    for other in guarded:
        needed = [
            each for each in other.tolerations if each.effect != "PreferNoSchedule" and not each.is_covered_by(own)
        ]
        if not needed or any(other.selects == tier.selects for tier in opened):
            continue
        is_opened = all(any(ours.tolerates(t.key, t.value, t.effect or ours.effect) for ours in both) for t in needed)
        has_open_node = index and other.selects and nodes & index.of(other).members
        if (is_opened or has_open_node) and (check_namespace(demand, other) or check_never(demand, other)):
            return other
    return None


def _opened_by(given: Sequence[Toleration], demand: Demand, index: NodeIndex) -> int:
    """Returns the nodes whose taints keep the pod away, unless it is given these tolerations."""
    own, taints = demand.spec.tolerations or (), index.of(ANY_NODE).taints
    repelling = {taint: nodes for taint, nodes in taints.items() if not taint.is_tolerated_by(own)}
    still_repelling = [nodes for taint, nodes in repelling.items() if not taint.is_tolerated_by(given)]
    return union(repelling.values()) & ~union(still_repelling)

"""A toleration opens every node that has its taint, and some of those may be in a tier that is closed to the pod."""

from collections.abc import Iterable, Sequence

from webhook.engine.basics.bit_sets import union
from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.tolerations import Toleration
from webhook.engine.basics.wording import listed
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.namespace import check_namespace
from webhook.engine.checks.never import check_never
from webhook.engine.checks.rejection import Rejection
from webhook.engine.nodes.selectors import unmet
from webhook.engine.snapshot.node_index import ANY_NODE, NodeIndex
from webhook.engine.tiers.tier import Tier, tolerations_of


class ClosedNodes(Rejection, frozen=True):
    tier: str
    cause: Rejection
    reason = Reason.ALONE_TAINT
    firm = True

    def __str__(self) -> str:
        return f"has nodes of tier {self.tier}, which {self.cause}"


class MaybeClosedNodes(ClosedNodes, frozen=True):
    keys: tuple[str, ...]

    def __str__(self) -> str:
        return f"may get nodes of tier {self.tier}, which {self.cause}"

    @property
    def advice(self) -> str:
        how = f"declare {listed(self.keys)} in the nodeLabels of" if self.keys else "name the taints' values in"
        return f"if it cannot, {how} tier {self.tier}"


def check_closed_nodes(
    demand: Demand, computed: Tier, guarded: Iterable[Tier], index: NodeIndex | None
) -> ClosedNodes | None:
    """Users choose a computed tier's name, and it may be a pool that a closed tier selects by another label."""
    for other in guarded:
        if (cause := check_namespace(demand, other) or check_never(demand, other)) is None:
            continue
        shared = index.of(other).members & index.of(computed).members if index else 0
        if index and shared:
            if shared & _opened_by(computed.tolerations, demand, index):
                return ClosedNodes(other.name, cause)
        elif _may_open(demand, computed, other) and _may_get_nodes_of(computed, other, index):
            return MaybeClosedNodes(other.name, cause, tuple(computed.selects))
    return None


def _may_open(demand: Demand, computed: Tier, closed: Tier) -> bool:
    """Without nodes, only the closed tier's tolerations tell of its taints, and one with `Exists` allows any value.

    Such a taint is enough by itself, since each of the tier's pools may have only one of its taints.
    """
    needed = _needed_for(closed, demand)
    pairs = [(ours, theirs) for ours in computed.tolerations for theirs in needed if ours.overlaps(theirs)]
    opens_all = bool(needed) and {theirs for _, theirs in pairs} == set(needed)
    return opens_all or any(ours.value and theirs.operator == "Exists" for ours, theirs in pairs)


def _may_get_nodes_of(computed: Tier, closed: Tier, index: NodeIndex | None) -> bool:
    """Labels can rule that out. Else only the computed pool's own nodes or NodePools can show that it is another."""
    if any(unmet(one.wanted, other.labels, lambda _: True) for one, other in ((computed, closed), (closed, computed))):
        return False
    if index is None or computed.selects.keys() <= closed.labels.keys():
        return True
    own = index.of(computed)
    return any(pool in index.of(closed).pools for pool in own.pools) or not (own.members or own.pools)


def _needed_for(tier: Tier, demand: Demand) -> list[Toleration]:
    own = demand.spec.tolerations or ()
    return [each for each in tier.tolerations if each.effect != "PreferNoSchedule" and not each.is_covered_by(own)]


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
        needed = _needed_for(other, demand)
        if not needed or any(other.selects == tier.selects for tier in opened):
            continue
        is_opened = all(any(map(each.overlaps, both)) for each in needed)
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

"""Where a tier has no nodes to look at, something must show that it has what the pod demands."""

from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import quoted
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.rejection import Rejection
from webhook.engine.checks.system import WINDOWS
from webhook.engine.nodes.node_kind import OS, NodeKind
from webhook.engine.nodes.selectors import of_map, unmet
from webhook.engine.quantity import CPU, MEMORY, is_extended
from webhook.engine.snapshot.node_index import NodeIndex
from webhook.engine.tiers.tier import Tier


class Unproven(Rejection, frozen=True):
    name: str
    section: str
    reason = Reason.ALONE_UNPROVEN

    def __str__(self) -> str:
        return f"has no node that shows its {quoted(self.name)}, on which the pod depends"

    @property
    def advice(self) -> str:
        return f"declare that in its {self.section}"


class UnprovenSize(Unproven, frozen=True):
    doubt = True


def check_evidence(demand: Demand, kind: NodeKind, index: NodeIndex, by_name: bool) -> Unproven | None:
    """What every node of the cluster has is taken to be true of the tier's future nodes as well."""
    if kind.complete and not kind.elastic:
        return None
    # A pod that asks for a tier by name knows what devices it has, and another pool's would be of another model.
    for name, amount in () if by_name else demand.size.items():
        is_unlisted = amount and is_extended(name) and not (demand.peer or kind.room.get(name))
        if is_unlisted and index.with_room(name, amount) != index.labels.all:
            return Unproven(name, "allocatable")
    if kind.complete:
        return None
    wanted = [*demand.labels, *(any_of for reach in demand.volumes for any_of in reach.nodes)]
    if demand.spec.os and demand.spec.os.name == WINDOWS:
        wanted.append(of_map({OS: WINDOWS}))
    fault = unmet(wanted, kind.labels, lambda each: index.labels.meeting(each) == index.labels.all)
    return Unproven(fault.key, "nodeLabels") if fault else None


def check_size_evidence(demand: Demand, tier: Tier, index: NodeIndex) -> UnprovenSize | None:
    """For a tier of which no node is known. A rule that computes a tier's name has already gone by the pod's size."""
    for name in () if tier.elastic or tier.computed or demand.peer else (CPU, MEMORY):
        if (
            name not in tier.room
            and (amount := demand.size.get(name))
            and index.with_room(name, amount) != index.labels.all
        ):
            return UnprovenSize(name, "allocatable")
    return None

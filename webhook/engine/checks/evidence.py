"""Where a tier has no nodes to look at, something must show that it has what the pod demands."""

from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import quoted
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.rejection import Rejection
from webhook.engine.checks.system import WINDOWS
from webhook.engine.nodes.node_kind import OS, NodeKind
from webhook.engine.nodes.selectors import of_map, unmet
from webhook.engine.quantity import is_extended
from webhook.engine.snapshot.node_index import NodeIndex


class Unproven(Rejection, frozen=True):
    name: str
    section: str
    reason = Reason.ALONE_UNPROVEN

    def __str__(self) -> str:
        return f"has no node that shows its {quoted(self.name)}, on which the pod depends"

    @property
    def advice(self) -> str:
        return f"declare that in its {self.section}"


def check_evidence(demand: Demand, kind: NodeKind, index: NodeIndex) -> Unproven | None:
    """What every node of the cluster has is taken to be true of the tier's future nodes as well."""
    if kind.complete and not kind.elastic:
        return None
    for name, amount in demand.size.items():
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

"""Where a tier has no nodes to look at, something must show that it has what the pod demands."""

from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import quoted
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.rejection import Rejection
from webhook.engine.checks.system import WINDOWS
from webhook.engine.nodes.node_kind import ARCH, OS, NodeKind
from webhook.engine.nodes.selectors import holds_if_absent, of_map, unmet
from webhook.engine.pod import Expression
from webhook.engine.quantity import CPU, MEMORY, is_extended
from webhook.engine.snapshot.node_index import NodeIndex
from webhook.engine.tiers.tier import Tier

_OF_THE_CLUSTER = (OS, ARCH, "/region", "/zone")  # If all nodes agree on one of these, a pool that differs says so.


class Unproven(Rejection, frozen=True):
    name: str
    section: str
    reason = Reason.ALONE_UNPROVEN

    def __str__(self) -> str:
        return f"has no node that shows its {quoted(self.name)}, on which the pod depends"

    @property
    def advice(self) -> str:
        return f"declare that in its {self.section}"


class Presumed(Unproven, frozen=True):
    """The tier probably has it, so the pod should still prefer the tier."""

    doubt = True


def check_evidence(demand: Demand, kind: NodeKind, index: NodeIndex, by_name: bool) -> Unproven | None:
    """That every node has a label or a device proves little, since the pools without it may be those at zero."""
    if kind.complete and not kind.elastic:
        return None
    presumed = None
    # A pod that asks for a tier by name knows its devices, unless the tier lists what it has.
    for name, amount in () if by_name and (kind.complete or not kind.room) else demand.size.items():
        if amount and is_extended(name) and not (demand.peer or kind.room.get(name)):
            if index.with_room(name, amount) != index.labels.all:
                return Unproven(name, "allocatable")
            presumed = Presumed(name, "allocatable")
    if kind.complete:
        return None
    wanted = demand.labels_with_volumes
    if demand.spec.os and demand.spec.os.name == WINDOWS:
        wanted.append(of_map({OS: WINDOWS}))

    def holds_everywhere(expression: Expression) -> bool:
        return index.labels.meeting(expression) == index.labels.all

    def is_sure(expression: Expression) -> bool:
        is_usual = holds_if_absent(expression) or expression.key.endswith(_OF_THE_CLUSTER)
        return (is_usual or not index.labels.all) and holds_everywhere(expression)

    if doubted := unmet(wanted, kind.labels, is_sure):
        fault = unmet(wanted, kind.labels, holds_everywhere)
        return Unproven(fault.key, "nodeLabels") if fault else Presumed(doubted.key, "nodeLabels")
    return presumed if index.labels.all else None


def check_size_evidence(demand: Demand, tier: Tier, index: NodeIndex) -> Presumed | None:
    """For a tier of which no node is known. A rule that computes a tier's name has already gone by the pod's size."""
    for name in () if tier.elastic or tier.computed or demand.peer else (CPU, MEMORY):
        if (
            name not in tier.room
            and (amount := demand.size.get(name))
            and index.with_room(name, amount) != index.labels.all
        ):
            return Presumed(name, "allocatable")
    return None

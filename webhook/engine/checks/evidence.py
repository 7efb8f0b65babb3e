"""Where a tier has no nodes to look at, something must show that it has what the pod demands."""

from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import quoted
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.rejection import Rejection
from webhook.engine.checks.system import WINDOWS
from webhook.engine.nodes.node_kind import ARCH, OS, NodeKind
from webhook.engine.nodes.selectors import AnyOf, holds_if_absent, matches, of_map, unmet
from webhook.engine.pod import Expression
from webhook.engine.quantity import CPU, MEMORY, is_extended
from webhook.engine.snapshot.node_index import NodeIndex, TierNodes

# If all nodes agree on one of these labels, a pool at zero is taken to agree too, unless its tier declares otherwise.
_OF_THE_CLUSTER = (OS, ARCH, "/region", "/zone")
_ON_MOST_NODES = {OS: "linux"}


class Unproven(Rejection, frozen=True):
    name: str
    section: str
    reason = Reason.ALONE_UNPROVEN

    def __str__(self) -> str:
        return f"has no node that shows its {quoted(self.name)}, on which the pod depends"

    @property
    def is_passing(self) -> bool:
        return True

    @property
    def advice(self) -> str:
        return f"declare that in its {self.section}"


class Presumed(Unproven, frozen=True):
    """Every node has what the pod needs, so the tier probably has it too, and the pod should still prefer the tier."""

    doubt = True


class UnknownSize(Presumed, frozen=True):
    def __str__(self) -> str:
        return f"may have no node with as much {self.name} as the pod requests"

    @property
    def advice(self) -> str:
        return "if it can, declare its allocatable"


def check_evidence(demand: Demand, kind: NodeKind, index: NodeIndex, by_name: bool) -> Unproven | None:
    """Finds a device or a label that the pod needs, and that this kind of future node is not known to have.

    If every present node has it, that is a doubt and no proof, since the pools without it may be those at zero.
    """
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
    return (_doubt_about_labels(wanted, kind, index) if wanted else None) or presumed


def _doubt_about_labels(wanted: list[AnyOf], kind: NodeKind, index: NodeIndex) -> Unproven | None:
    def holds_everywhere(expression: Expression) -> bool:
        return index.labels.meeting(expression) == index.labels.all

    def is_sure(expression: Expression) -> bool:
        if not index.labels.all:
            return holds_if_absent(expression) or matches([[[expression]]], _ON_MOST_NODES)
        is_of_all = holds_if_absent(expression) or expression.key.endswith(_OF_THE_CLUSTER)
        return is_of_all and holds_everywhere(expression)

    if doubted := unmet(wanted, kind.labels, is_sure):
        fault = unmet(wanted, kind.labels, holds_everywhere)
        return Unproven(fault.key, "nodeLabels") if fault else Presumed(doubted.key, "nodeLabels")
    return None


def check_size_evidence(demand: Demand, nodes: TierNodes, index: NodeIndex, by_name: bool) -> Presumed | None:
    """Doubts a tier whose future nodes have an unknown size, unless one of its nodes or every node is large enough.

    A cluster without any node shows nothing. A pod that names a tier without nodes is believed. So is a rule that
    computes the name, as it goes by size.
    """
    tier = nodes.tier
    if nodes.pools:
        is_unknown = all(pool.names_types or pool.is_static for pool in nodes.pools)
    else:
        is_unknown = not (nodes.members or tier.elastic)
    if not is_unknown or demand.peer or (not nodes.members and (by_name or tier.computed)):
        return None
    for name in (CPU, MEMORY):
        if name not in tier.room and (amount := demand.size.get(name)):
            large_enough = index.with_room(name, amount)
            if not (large_enough & nodes.members or 0 < large_enough == index.labels.all):
                return UnknownSize(name, "allocatable")
    return None

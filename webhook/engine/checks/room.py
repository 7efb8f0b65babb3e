"""A pod must fit on one node."""

from msgspec import Struct

from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import listed
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.rejection import Rejection
from webhook.engine.nodes.node_kind import NodeKind
from webhook.engine.quantity import format_shortfall


class Shortfall(Struct, frozen=True, gc=False):
    resource: str
    requested: int
    available: int


class TooSmall(Rejection, frozen=True):
    shortfalls: list[Shortfall]
    reason = Reason.ALONE_SIZE

    def __str__(self) -> str:
        amounts = [
            (each.resource, *format_shortfall(each.resource, each.requested, each.available))
            for each in self.shortfalls
        ]
        offered = listed([f"{resource} {available}" for resource, _, available in amounts])
        return f"offers {offered} a node, and the pod requests {listed([requested for _, requested, _ in amounts])}"

    @property
    def advice(self) -> str:
        return "if it can have larger nodes, declare their allocatable, or elastic: true"


class NoNewNodes(Rejection, frozen=True):
    reason = Reason.ALONE_SIZE

    def __str__(self) -> str:
        return "has a NodePool whose limits or fixed replicas allow no new node"


def check_room(demand: Demand, kind: NodeKind) -> TooSmall | NoNewNodes | None:
    room, unlisted = kind.room, 0 if kind.complete else None
    if kind.complete and kind.elastic:
        room, unlisted = kind.ceiling, None
        if 0 in room.values():
            return NoNewNodes()
    short = []
    for resource, requested in demand.size.items():
        available = room.get(resource, unlisted)
        # A peer pod's requests are for its VM, and the peer-pods webhook takes them off the node.
        is_for_vm = kind.complete and demand.peer not in ("", resource)
        if available is not None and requested > available and not is_for_vm:
            short.append(Shortfall(resource, requested, available))
    return TooSmall(sorted(short, key=lambda each: each.resource)) if short else None

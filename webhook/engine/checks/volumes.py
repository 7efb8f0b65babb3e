"""A node must be where the pod's volumes can attach."""

from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import quoted
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.labels import WrongLabel, label_at_fault
from webhook.engine.checks.rejection import Rejection
from webhook.engine.nodes.node_kind import NodeKind


class OutOfReach(WrongLabel, frozen=True):
    claim: str
    reason = Reason.ALONE_VOLUME

    def __str__(self) -> str:
        if not self.key:
            return f"has no free volume for claim {quoted(self.claim)}"
        return f"has {self.found}, where the volume of claim {quoted(self.claim)} cannot attach"


class Contested(Rejection, frozen=True):
    claim: str
    has_some: bool
    doubt = True

    def __str__(self) -> str:
        if not self.has_some:
            return f"has no free volume for claim {quoted(self.claim)} yet, and one may appear elsewhere"
        return f"has free volumes for claim {quoted(self.claim)}, but other pods may take those first"


def check_volumes(demand: Demand, kind: NodeKind) -> OutOfReach | None:
    pinned = [reach for reach in demand.volumes if reach.nodes]
    # One node must suit the pod and all of its volumes.
    fault = pinned and label_at_fault([*demand.labels, *(each for reach in pinned for each in reach.nodes)], kind)
    if not fault:
        return None
    alone = (reach for reach in pinned[:-1] if label_at_fault(reach.nodes, kind))
    return OutOfReach(*fault, next(alone, pinned[-1]).claim)

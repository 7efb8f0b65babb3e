"""The pod and its tier together must tolerate a node's lasting taints."""

from webhook.engine.basics.reasons import Reason
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.rejection import Rejection
from webhook.engine.nodes.node_kind import NodeKind
from webhook.engine.nodes.taints import Taint


class Untolerated(Rejection, frozen=True):
    taint: Taint
    reason = Reason.ALONE_TAINT

    def __str__(self) -> str:
        return f"has the taint {self.taint}, which neither it nor the pod tolerates"

    @property
    def advice(self) -> str:
        return "declare a toleration for it in the tier"


def check_taints(demand: Demand, kind: NodeKind) -> Untolerated | None:
    for taint in kind.taints:
        if not taint.is_tolerated_by(demand.spec.tolerations or ()):
            return Untolerated(taint)
    return None

"""One cordoned node is a passing state. A pool whose nodes are all cordoned is being emptied."""

from webhook.engine.checks.demand import Demand
from webhook.engine.checks.rejection import Rejection
from webhook.engine.checks.sieve import Candidates
from webhook.engine.nodes.taints import CORDON


class Cordoned(Rejection, frozen=True):
    doubt = True

    def __str__(self) -> str:
        return "has only cordoned nodes"


def check_cordon(demand: Demand, usable: Candidates) -> Cordoned | None:
    """A pool whose nodes are made to measure passes while it can make a node for the pod."""
    nodes = usable.nodes
    if not nodes.members or nodes.members & ~usable.index.cordoned or nodes.elastic or usable.declared:
        return None
    return None if CORDON.is_tolerated_by(demand.spec.tolerations or ()) else Cordoned()

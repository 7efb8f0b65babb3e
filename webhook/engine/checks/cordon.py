"""A tier is in doubt if the pod would have to wait for a cordoned node, as when a pool or a zone is being emptied."""

from webhook.engine.basics.wording import listed
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.rejection import Rejection
from webhook.engine.checks.sieve import Candidates
from webhook.engine.nodes.taints import CORDON


class Cordoned(Rejection, frozen=True):
    where: str = ""
    doubt = True

    def __str__(self) -> str:
        return f"has only cordoned nodes{self.where}"


def check_cordon(demand: Demand, usable: Candidates) -> Cordoned | None:
    """A pool whose nodes are made to measure passes while it can make a node for the pod."""
    nodes, cordoned, labels = usable.nodes, usable.index.cordoned, usable.index.labels
    if not nodes.members & cordoned or nodes.elastic or usable.declared:
        return None
    if CORDON.is_tolerated_by(demand.spec.tolerations or ()):
        return None
    if not nodes.members & ~cordoned:
        return Cordoned()
    if not usable.now & cordoned:
        return None
    if not (others := (usable.now | usable.later) & ~cordoned):
        return Cordoned(" that would take the pod")
    for key in (each.key for each in demand.domains if each.key not in usable.index.host_keys):
        if closed := labels.values(key, usable.now) - labels.values(key, others):
            return Cordoned(f" in {listed([key])}={listed(sorted(closed), 4)}, which the pod may need")
    return None

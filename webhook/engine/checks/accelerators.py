"""Few nodes have accelerators, so a tier that lists none is taken to have none."""

from webhook.engine.basics.wording import quoted
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.rejection import Rejection
from webhook.engine.tiers.tier import Tier


class NoAccelerator(Rejection, frozen=True):
    resource: str
    requested: int

    def __str__(self) -> str:
        return f"lists no {quoted(self.resource)}, and the pod requests {self.requested}"


def check_accelerators(demand: Demand, tier: Tier, by_name: bool) -> NoAccelerator | None:
    """If a pod names a tier that lists no sizes at all, the tier is taken to have the pod's accelerators."""
    for resource in demand.accelerators:
        if resource not in tier.room and not tier.is_empty and (tier.room or not by_name):
            return NoAccelerator(resource, demand.size[resource])
    return None

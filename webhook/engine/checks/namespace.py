"""A tier may be kept for some namespaces."""

from webhook.engine.basics.wording import listed, quoted
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.rejection import Rejection
from webhook.engine.tiers.tier import Tier


class Forbidden(Rejection, frozen=True):
    namespace: str
    allowed: tuple[str, ...]

    def __str__(self) -> str:
        return f"is not open to namespace {quoted(self.namespace)} (only to {listed(self.allowed)})"


def check_namespace(demand: Demand, tier: Tier) -> Forbidden | None:
    for allowed in tier.guards if tier.namespaces is None else (tier.namespaces,):
        if demand.namespace not in allowed:
            return Forbidden(demand.namespace, allowed.patterns)
    return None

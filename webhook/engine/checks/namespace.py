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
    if tier.namespaces is None or demand.namespace in tier.namespaces:
        return None
    return Forbidden(demand.namespace, tier.namespaces.patterns)

"""A tier may say which pods it never takes."""

from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import listed
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.rejection import Rejection
from webhook.engine.tiers.tier import Tier


class Never(Rejection, frozen=True):
    number: int
    names: tuple[str, ...]
    reason = Reason.ALONE_NEVER
    firm = True

    def __str__(self) -> str:
        return f"never takes such a pod, by its {listed(self.names)} (entry {self.number} of never)"


def check_never(demand: Demand, tier: Tier) -> Never | None:
    for number, condition in enumerate(tier.never, 1):
        if condition.holds(demand.facts, demand.measures if condition.spans else {}):
            return Never(number, (*condition.matches, *condition.spans))
    return None

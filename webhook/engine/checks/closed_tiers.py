"""A toleration without a selector opens every pool with that taint, and one of those may be closed to the pod."""

from collections.abc import Iterable, Sequence

from webhook.engine.checks.demand import Demand
from webhook.engine.checks.namespace import check_namespace
from webhook.engine.checks.never import check_never
from webhook.engine.tiers.tier import Tier


def closed_tier_behind(demand: Demand, opened: Sequence[Tier], guarded: Iterable[Tier]) -> Tier | None:
    """Returns a tier that is closed to the pod, and that the tolerations of the `opened` tiers would let it enter."""
    own = demand.spec.tolerations or ()
    both = [*own, *(each for tier in opened for each in tier.tolerations)]
    for other in guarded:
        needed = [
            each for each in other.tolerations if each.effect != "PreferNoSchedule" and not each.is_covered_by(own)
        ]
        if not needed or any(other.selects == tier.selects for tier in opened):
            continue
        is_opened = all(any(ours.tolerates(t.key, t.value, t.effect or ours.effect) for ours in both) for t in needed)
        if is_opened and (check_namespace(demand, other) or check_never(demand, other)):
            return other
    return None

"""An image may be built for one architecture, and the scheduler would bind its pod to a node of any other."""

from functools import lru_cache

from msgspec.structs import replace

from webhook.engine.checks.demand import Demand
from webhook.engine.nodes.node_kind import ARCH
from webhook.engine.tiers.tier import Tier

_COMMONEST = "amd64"


def is_up_to_us(demand: Demand, tier: Tier) -> bool:
    """Whether the tier has tolerations, and neither it nor the pod names an architecture.

    An affinity names one only if each of its terms does, since a node need meet only one of them.
    """
    keys = [*tier.selects, *(each.key for each in tier.tolerations)]
    if not tier.tolerations or any(key.endswith(ARCH) for key in keys):
        return False
    return not any(all(any(each.key.endswith(ARCH) for each in term) for term in terms) for terms in demand.labels)


@lru_cache(maxsize=1024)
def kept_to(tier: Tier, offered: frozenset[str], usual: frozenset[str]) -> Tier:
    """Returns the part of a tier of several architectures that has those on which the pod would run anyway."""
    kept = offered & usual or frozenset([_COMMONEST if _COMMONEST in offered else min(offered)])
    if kept == offered:
        return tier
    labels = {key: values for key, values in tier.labels.items() if not key.endswith(ARCH)}
    return replace(tier, selects={**tier.selects, ARCH: tuple(sorted(kept))}, labels={**labels, ARCH: kept})

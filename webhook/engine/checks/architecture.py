"""An image may be built for one architecture, and the scheduler would bind its pod to a node of any other."""

from functools import lru_cache

from msgspec.structs import replace

from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import listed
from webhook.engine.checks.demand import Demand
from webhook.engine.checks.rejection import Rejection
from webhook.engine.nodes.arm import AMD64
from webhook.engine.nodes.node_kind import ARCH
from webhook.engine.tiers.tier import Tier

ONLY_AMD64 = frozenset((AMD64,))


class OtherArchitecture(Rejection, frozen=True):
    offered: frozenset[str]
    taken_for: frozenset[str]
    reason = Reason.ALONE_ARCHITECTURE

    def __str__(self) -> str:
        offered, taken_for = listed(sorted(self.offered)), listed(sorted(self.taken_for))
        return f"has {offered} nodes, and the pod names no architecture, so it is taken to be for {taken_for}"

    @property
    def advice(self) -> str:
        return "if every image runs there, write auto: true on the tier"


def names_architecture(demand: Demand) -> bool:
    """An affinity names one only if each of its terms does, since a node need meet only one of them."""
    return any(all(any(each.key.endswith(ARCH) for each in term) for term in terms) for terms in demand.labels)


def is_up_to_us(demand: Demand, tier: Tier) -> bool:
    """Whether the tier has tolerations, and neither it nor the pod names an architecture."""
    keys = [*tier.selects, *(each.key for each in tier.tolerations)]
    return bool(tier.tolerations) and not (any(key.endswith(ARCH) for key in keys) or names_architecture(demand))


def likeliest(architectures: frozenset[str]) -> frozenset[str]:
    """That a pod might land on either of two architectures does not show that its image is built for both."""
    return ONLY_AMD64 if AMD64 in architectures else architectures


@lru_cache(maxsize=1024)
def kept_to(tier: Tier, offered: frozenset[str], usual: frozenset[str]) -> Tier:
    """Returns the part of a tier of several architectures that has those on which the pod would run anyway."""
    kept = offered & usual or frozenset([AMD64 if AMD64 in offered else min(offered)])
    if kept == offered:
        return tier
    labels = {key: values for key, values in tier.labels.items() if not key.endswith(ARCH)}
    return replace(tier, selects={**tier.selects, ARCH: tuple(sorted(kept))}, labels={**labels, ARCH: kept})

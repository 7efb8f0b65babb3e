"""Arrivals: the owners whose next pod replaces one that is being moved, and so must go where room was found."""

from collections.abc import Mapping

from msgspec import Struct

from webhook.engine.pod import Pod
from webhook.engine.tiers.owners import owner_of
from webhook.engine.tiers.slots import ordinal_of
from webhook.engine.tiers.tier import Selects


class Arrival(Struct, frozen=True, omit_defaults=True):
    tier: str | None = None
    slot: int | None = None
    """Its slot in a split, or the ordinal of a StatefulSet's pod."""
    within: Selects = {}
    """The domains in which it keeps its workload's spread, once the old pod has gone."""


Arrivals = Mapping[tuple[str, str], Arrival]
"""By namespace and the owner's UID."""


def arrival_of(pod: Pod, namespace: str, arrivals: Arrivals) -> Arrival | None:
    if (owner := owner_of(pod)) and (arrival := arrivals.get((namespace, owner.uid))):
        return arrival if ordinal_of(pod, owner) in (None, arrival.slot) else None
    return None

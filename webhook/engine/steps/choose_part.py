"""Gives a pod of a split tier one of its parts, among those that the pod can use."""

from collections import Counter

from msgspec import Struct

from webhook.engine.pod import Pod
from webhook.engine.snapshot.snapshot import Taken
from webhook.engine.tiers.slots import Part, free_slot, ordinal_of, owner_of, part_at, shares
from webhook.engine.tiers.tier import Tier


class Division(Struct, frozen=True, gc=False):
    split: Tier
    parts: tuple[Part, ...]
    """Those that the pod can use. They have the shares of the others too."""
    tiers: tuple[Tier, ...]
    """For each, the tier that it comes to for this pod: itself, or its fallback."""
    slot: int | None
    owner: str | None
    """Its UID, if the slot is one that its other pods must know of."""

    @property
    def position(self) -> int:
        return 0 if self.slot is None else part_at(self.parts, self.slot)

    def of_replicas(self, replicas: int) -> Counter[Tier]:
        counts: Counter[Tier] = Counter(dict.fromkeys(self.tiers, 0))
        for position, count in shares(self.parts, replicas).items():
            counts[self.tiers[position]] += count
        return counts


def slot_of(pod: Pod, known: int | None, taken: Taken | None) -> tuple[int | None, str | None]:
    """And the owner among whose pods it counts. `known` is that of an earlier pass, or of a preview's replica."""
    owner = owner_of(pod)
    if owner is None:
        return known, None
    if (ordinal := ordinal_of(pod, owner)) is not None:
        return ordinal, None
    slot = free_slot(pod, taken(owner.uid) if taken and owner.uid else None) if known is None else known
    return slot, None if slot is None else owner.uid

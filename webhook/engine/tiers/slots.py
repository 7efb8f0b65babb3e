"""A split as a fixed sequence of slots, each for one of its parts. A pod that knows its slot needs no count."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from webhook.engine.pod import Owner, Pod

SLOT = "poolfit.dev/slot"
"""The label that holds a pod's slot. The server watches the pods that have it."""
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
MOST_SLOTS = 2**18  # No cluster holds this many pods.
POD_INDEX = "apps.kubernetes.io/pod-index"
_REVISION = "controller-revision-hash"
_JOB_INDEX = "batch.kubernetes.io/job-completion-index"


class Part(Struct, frozen=True):
    tier: str
    percent: int
    at_least: int = 0


class SlotGroup(NamedTuple):
    """The pods that share one sequence of slots. Anyone can name any owner, so the namespace is part of it."""

    namespace: str
    owner: str
    revision: str


def group_of(pod: Pod, namespace: str, owner: Owner) -> SlotGroup:
    return SlotGroup(namespace, owner.uid, pod.labels.get(_REVISION, ""))


def as_slot(text: str | None) -> int | None:
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 11 else None


def deletion_cost_of(slot: int | None) -> str:
    """A ReplicaSet removes the cheapest pods first: those without a slot, and then those with the highest."""
    return str(-MOST_SLOTS if slot is None else -min(slot, MOST_SLOTS))


def ordinal_of(pod: Pod, owner: Owner) -> int | None:
    if owner.kind != "StatefulSet":
        return None
    return as_slot(pod.labels.get(POD_INDEX) or (pod.meta.name or "").rpartition("-")[2])


def job_index_of(pod: Pod) -> int | None:
    return as_slot(pod.annotations.get(_JOB_INDEX))


def part_at(parts: tuple[Part, ...], slot: int) -> int:
    """Returns the index of the slot's part. The percentages need not add up to 100, as parts may be left out."""
    period = sum(part.percent for part in parts) or 1
    # Once the percentages have caught up with the floors, the sequence repeats.
    settled = period * (1 + sum(part.at_least for part in parts))
    if slot >= settled + period:
        slot = settled + (slot - settled) % period
    return _sequence(parts, 2 << slot.bit_length())[slot]


def shares(parts: tuple[Part, ...], replicas: int) -> Counter[int]:
    """Counts how many of the first `replicas` slots each part has, by the part's index."""
    period = sum(part.percent for part in parts) or 1
    rounds = max(replicas // period - 2 - sum(part.at_least for part in parts), 0)
    counts = Counter(part_at(parts, slot) for slot in range(replicas - rounds * period))
    counts.update({position: rounds * part.percent for position, part in enumerate(parts) if rounds})
    return counts + Counter({0: replicas - counts.total()})


@lru_cache(maxsize=256)
def _sequence(parts: tuple[Part, ...], length: int) -> Sequence[int]:
    """Puts the floors first. Tijdeman's chairman assignment rule then keeps each part within one pod of its share."""
    sequence = [position for position, part in enumerate(parts) for _ in range(part.at_least)]
    counts, whole = [part.at_least for part in parts], sum(part.percent for part in parts)
    grain = max(2 * len(parts) - 2, 1)
    while len(sequence) < length:
        size = len(sequence) + 1
        due = [
            (((count + 1) * grain - 1) / part.percent, position)
            for position, (part, count) in enumerate(zip(parts, counts, strict=True))
            if part.percent and (part.percent * size - count * whole) * grain >= whole
        ]
        sequence.append(min(due)[1] if due else 0)
        counts[sequence[-1]] += 1
    return sequence

"""The slots that are taken in each group of pods: those that a watch shows, and those that this process reserved."""

import threading
import time
from collections.abc import Callable, Container
from hashlib import blake2b
from itertools import count, filterfalse
from typing import Any

from webhook.cluster.api import UNFINISHED, Api
from webhook.cluster.informer import Informer
from webhook.cluster.resources import Resource
from webhook.engine.pod import Metadata, Pod, PodSpec, View
from webhook.engine.tiers.owners import owner_of
from webhook.engine.tiers.slots import SLOT, SlotGroup, as_slot, group_of

# Nothing tells a webhook that a pod was refused after it, as by a quota. But a controller sends its pods in close
# succession, and they appear as fast. So a reservation ends after a silence, or when a much later pod appears.
_SILENCE_SECONDS = 0.75
_OVERTAKEN_SECONDS = 1
_LONGEST_SECONDS = 10
_MOST_RESERVED = 20_000  # Reservations pile up while the watch is down. Beyond this, the idlest groups lose theirs.

Place = tuple[bytes, int]
"""The key of a pod's group, and the pod's slot."""


def _key(group: SlotGroup) -> bytes:
    """Returns a digest, because a pod's author can make the owner's UID as long as a whole pod."""
    return blake2b(ascii(group).encode(), digest_size=16).digest()


class _Shape(View, frozen=True):
    metadata: Metadata = Metadata()

    def keep(self) -> Place | None:
        pod = Pod(PodSpec(), self.metadata)
        owner, slot = owner_of(pod), as_slot(pod.labels.get(SLOT))
        if owner is None or slot is None or self.metadata.deletion_timestamp:
            return None
        return _key(group_of(pod, self.metadata.namespace or "", owner)), slot


SPLIT_PODS = Resource("Pod", "/api/v1/pods", _Shape, namespaced=True, fields=UNFINISHED, labels=SLOT, sparse=True)


class _Places(dict[str, Place | None]):
    """The informer's map of pods, which also counts the pods that hold each slot of each group."""

    def __init__(self, appeared: Callable[["_Places", Place], None]) -> None:
        self.held: dict[bytes, dict[int, int]] = {}
        self._appeared = appeared

    def __setitem__(self, key: str, place: Place | None) -> None:
        self.pop(key, None)
        super().__setitem__(key, place)
        if place:
            group, slot = place
            holders = self.held.setdefault(group, {})
            holders[slot] = holders.get(slot, 0) + 1  # Two replicas may have given out one slot.
            self._appeared(self, place)

    def pop(self, key: str, default: Any = None) -> Any:
        place = super().pop(key, default)
        if place:
            group, slot = place
            holders = self.held[group]
            holders[slot] -= 1
            if not holders[slot]:
                del holders[slot]
            if not holders:
                del self.held[group]
        return place


class _Reservations:
    """The slots of pods that have been answered and have not appeared yet. The caller holds the lock."""

    def __init__(self) -> None:
        self._groups: dict[bytes, tuple[float, dict[int, float]]] = {}
        """Each group's last sign of life, and when each slot was reserved. Both levels have the oldest first."""
        self._count = 0

    def of(self, group: bytes) -> Container[int]:
        return self._groups[group][1] if group in self._groups else ()

    def add(self, group: bytes, slot: int) -> None:
        slots = self._touch(group)
        self._count += slots.pop(slot, None) is None
        slots[slot] = time.monotonic()
        while self._count > _MOST_RESERVED:
            self._drop(next(iter(self._groups)))

    def confirm(self, group: bytes, slot: int) -> None:
        if group in self._groups and (reserved_at := self._touch(group).pop(slot, None)) is not None:
            self._count -= 1
            self._drop_before(group, reserved_at - _OVERTAKEN_SECONDS)

    def expire(self, group: bytes) -> None:
        """Frees the slots of all groups that have fallen silent, and this group's overdue ones."""
        now = time.monotonic()
        while self._groups and now - self._groups[idlest := next(iter(self._groups))][0] > _SILENCE_SECONDS:
            self._drop(idlest)
        if group in self._groups:
            self._drop_before(group, now - _LONGEST_SECONDS)

    def _touch(self, group: bytes) -> dict[int, float]:
        _, slots = self._groups.pop(group, (0.0, {}))
        self._groups[group] = time.monotonic(), slots
        return slots

    def _drop(self, group: bytes) -> None:
        self._count -= len(self._groups.pop(group)[1])

    def _drop_before(self, group: bytes, moment: float) -> None:
        slots = self._groups[group][1]
        while slots and slots[oldest := next(iter(slots))] < moment:
            del slots[oldest]
            self._count -= 1


class Siblings:
    def __init__(self, api: Api) -> None:
        self._lock = threading.Lock()
        self._reserved = _Reservations()
        self.informer = Informer(api, SPLIT_PODS, new_map=lambda: _Places(self._appeared))

    def peek(self, group: SlotGroup, known: int | None) -> int | None:
        """Returns the slot that `reserve` would, and leaves it free."""
        key = _key(group)
        with self._lock:
            return self._choose(key, known)

    def reserve(self, group: SlotGroup, known: int | None) -> int | None:
        """Chooses a slot and reserves it in one step, so that no two pods get the same one."""
        key = _key(group)
        with self._lock:
            if (slot := self._choose(key, known)) is not None:
                self._reserved.add(key, slot)
            return slot

    def _choose(self, group: bytes, known: int | None) -> int | None:
        informer = self.informer
        # While the watch is down no pod can appear, so a silence says nothing and every reservation stands.
        if informer.watching and time.monotonic() - informer.caught_up_at > _SILENCE_SECONDS:
            self._reserved.expire(group)
        places = informer.known
        if known is not None or not isinstance(places, _Places):
            return known
        unheld = filterfalse(places.held.get(group, {}).__contains__, count())
        return next(filterfalse(self._reserved.of(group).__contains__, unheld))

    def _appeared(self, places: _Places, place: Place) -> None:
        if places is self.informer.known:  # Decisions do not read a list that is still arriving.
            with self._lock:
                self._reserved.confirm(*place)

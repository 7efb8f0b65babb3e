"""The slots that each owner's pods have taken: as a watch on split pods shows them, and as this process gave them."""

import sys
import threading
import time
from collections import Counter
from typing import Any

from webhook.cluster.api import Api
from webhook.cluster.informer import Informer
from webhook.cluster.resources import Resource
from webhook.engine.pod import Metadata, Pod, PodSpec, View
from webhook.engine.tiers.slots import MOST_SLOTS, SLOT, as_slot, owner_of

# Nothing tells a webhook that a pod was refused after it, as by a quota. But a controller sends its pods in close
# succession, and they appear as fast. So a slot is given up after a silence, or once a much later pod has appeared.
_SILENCE_SECONDS = 0.75
_OVERTAKEN_SECONDS = 1
_LONGEST_SECONDS = 10

Place = tuple[str, int]
"""An owner's UID, and a slot."""


class _Metadata(Metadata, frozen=True):
    deletion_timestamp: str | None = None


class _Shape(View, frozen=True):
    metadata: _Metadata = _Metadata()

    def keep(self) -> Place | None:
        pod = Pod(PodSpec(), self.metadata)
        owner, slot = owner_of(pod), as_slot(pod.labels.get(SLOT))
        if owner is None or slot is None or slot >= MOST_SLOTS or self.metadata.deletion_timestamp:
            return None
        return sys.intern(owner.uid), slot


SPLIT_PODS = Resource(
    "Pod", "/api/v1/pods", _Shape, namespaced=True, fields="status.phase!=Succeeded,status.phase!=Failed", labels=SLOT
)


class _Places(dict[str, Place | None]):
    """The informer's map of pods, which also keeps each owner's slots as a set of bits."""

    def __init__(self, given: "_Given") -> None:
        self.masks: dict[str, int] = {}
        self._holders: Counter[Place] = Counter()  # Two replicas may have given out one slot.
        self._given = given

    def __setitem__(self, key: str, place: Place | None) -> None:
        self.pop(key, None)
        super().__setitem__(key, place)
        if place:
            self._holders[place] += 1
            self.masks[place[0]] = self.masks.get(place[0], 0) | 1 << place[1]
            self._given.confirm(*place)

    def pop(self, key: str, default: Any = None) -> Any:
        place = super().pop(key, default)
        if place:
            self._holders[place] -= 1
            if not self._holders[place]:
                del self._holders[place]
                self.masks[place[0]] &= ~(1 << place[1])
                if not self.masks[place[0]]:
                    del self.masks[place[0]]
        return place


class _Given:
    """Slots of pods that have been answered, and have not appeared yet."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._since: dict[str, dict[int, float]] = {}
        self._active: dict[str, float] = {}
        """For each owner its last sign of life, the oldest first."""

    def add(self, owner: str, slot: int) -> None:
        with self._lock:
            self._since.setdefault(owner, {})[slot] = self._touch(owner)

    def confirm(self, owner: str, slot: int) -> None:
        with self._lock:
            if owner in self._since:
                self._touch(owner)
                if (given := self._since[owner].pop(slot, None)) is not None:
                    self._since[owner] = {
                        n: at for n, at in self._since[owner].items() if at > given - _OVERTAKEN_SECONDS
                    }

    def mask(self, owner: str) -> int:
        now = time.monotonic()
        with self._lock:
            while self._active and now - self._active[oldest := next(iter(self._active))] > _SILENCE_SECONDS:
                del self._active[oldest], self._since[oldest]
            if owner not in self._since:
                return 0
            self._since[owner] = {n: at for n, at in self._since[owner].items() if now - at < _LONGEST_SECONDS}
            return sum(1 << slot for slot in self._since[owner])

    def _touch(self, owner: str) -> float:
        self._active.pop(owner, None)
        now = self._active[owner] = time.monotonic()
        return now


class Siblings:
    def __init__(self, api: Api) -> None:
        self._given = _Given()
        self.informer = Informer(api, SPLIT_PODS, new_map=lambda: _Places(self._given))

    def taken(self, owner: str) -> int | None:
        places = self.informer.known
        if not (self.informer.watching and isinstance(places, _Places)):
            return None
        # In this order, since a pod that appears meanwhile moves from the first to the second.
        return self._given.mask(owner) | places.masks.get(owner, 0)

    def give(self, owner: str, slot: int) -> None:
        if slot < MOST_SLOTS and self.informer.watching:
            self._given.add(owner, slot)

"""Has the waiting pods of one owner made again: one first, and the others only once that one has been replaced."""

import threading
import time
from collections import Counter

from webhook.cluster.api import Api
from webhook.controller.steps import Recreate
from webhook.controller.waiting import Waiting
from webhook.engine.snapshot.detours import Detour
from webhook.engine.tiers.owners import owner_of
from webhook.engine.tiers.slots import ordinal_of
from webhook.fleet.objection import Objection
from webhook.fleet.rehearse import UNREHEARSED, has_overdrawn_quota, rehearse
from webhook.fleet.replacing import harm_to, read_owner, why_not_at_once

IN_ALL = 40
FOR_AN_OWNER = 10
"""Both in pods a second, for one controller, so that a mistake is slow and the API server and the owners keep up."""


class Remaker:
    def __init__(self, api: Api) -> None:
        self._api, self._lock = api, threading.Lock()
        self._second, self._taken = 0, Counter[str]()
        self.tried: set[Detour] = set()
        """The detours by which a pod has been deleted. After a restart, one goes first again."""

    def objection(self, pod: Waiting, step: Recreate, waiting: int) -> Objection | None:
        """`waiting` counts the owner's pods that have no node. A detour needs fewer questions than a deletion."""
        reference = owner_of(pod.pod)
        assert reference
        if isinstance(owner := read_owner(self._api, pod.namespace, reference), Objection):
            return owner
        if (harm := harm_to(owner, waiting)) or not step.is_recorded:
            return harm
        if objection := why_not_at_once(self._api, owner, pod.pod, step.detour.at):
            return objection
        rehearsal = rehearse(self._api, owner, ordinal_of(pod.pod, reference))
        if rehearsal.lacks_only_share_of(pod.pod.spec) and not has_overdrawn_quota(self._api, pod.namespace):
            return None
        return rehearsal.objection(needs_decision=step.origin is not None) or (None if rehearsal.pod else UNREHEARSED)

    def take(self, detour: Detour, pods: list[Waiting]) -> list[Waiting]:
        """Returns those of the pods that the pace allows now, and counts them."""
        with self._lock:
            if (second := int(time.monotonic())) != self._second:
                self._second, self._taken = second, Counter()
            # A StatefulSet's pod may need the one before it, so each is asked about by itself.
            most = FOR_AN_OWNER if detour in self.tried and not detour.name.startswith("StatefulSet/") else 1
            taken = pods[: min(most, FOR_AN_OWNER - self._taken[detour.owner], IN_ALL - self._taken.total())]
            self._taken[detour.owner] += len(taken)
            return taken

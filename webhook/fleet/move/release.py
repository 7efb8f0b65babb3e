"""Releases a pod from its ReplicaSet, which then makes a replacement while the pod serves on, and gives it back."""

import logging
import time
from collections.abc import Iterable

from msgspec.structs import replace

from webhook.cluster.api import UNFINISHED, Api, ClusterError, Object
from webhook.cluster.complaints import Complaints
from webhook.cluster.replicas import LIVE_SECONDS
from webhook.cluster.resources import PODS, Resource
from webhook.cluster.shapes import Shape
from webhook.engine.pod import Pod
from webhook.engine.tiers.slots import DELETION_COST
from webhook.fleet.move.record import MoveRecord
from webhook.fleet.owners import MOVING, TEMPLATE_HASH

log = logging.getLogger(__name__)

_FIRST_TO_GO = str(-(2**31))
_complaints = Complaints()


class _Shape(Shape, frozen=True):
    def keep(self) -> bool:
        """Returns whether the pod runs on."""
        return self.metadata.deletion_timestamp is None


RELEASED = Resource("Pod", "/api/v1/pods", _Shape, True, UNFINISHED, MOVING, sparse=True)


def as_released(pod: Pod) -> Pod:
    labels = {key: value for key, value in pod.labels.items() if key != TEMPLATE_HASH}
    return replace(pod, metadata=replace(pod.meta, labels=labels))


def release(api: Api, pod: Object) -> bool:
    """Returns False if the pod has changed since it was read. Its owner stays one, so that it goes with that."""
    meta = pod["metadata"]
    change = {
        "resourceVersion": meta["resourceVersion"],
        "labels": {TEMPLATE_HASH: None, MOVING: meta["labels"][TEMPLATE_HASH]},
        "ownerReferences": [
            each | {"controller": False} if each.get("controller") else each for each in meta["ownerReferences"]
        ],
    }
    return api.change(PODS.path_of(f"{meta['namespace']}/{meta['name']}"), {"metadata": change}) is not None


def give_back(api: Api, key: str, replacement: str | None = None) -> bool:
    """The ReplicaSet adopts the pod, and removes one: an unready one, and else the replacement, which is marked so.

    Returns whether the pod was released, and is not stopping. Both arguments are `namespace/name`.
    """
    found = api.find(PODS.path_of(key))
    meta = found["metadata"] if found else {}
    if MOVING not in meta.get("labels", ()) or "deletionTimestamp" in meta:
        return False
    if replacement:
        try:
            api.change(PODS.path_of(replacement), {"metadata": {"annotations": {DELETION_COST: _FIRST_TO_GO}}})
        except ClusterError as error:  # The workload is whole all the same, whichever pod the ReplicaSet removes.
            log.warning("cannot mark pod %s as the one to remove: %s", replacement, error)
    change = {"uid": meta["uid"], "labels": {MOVING: None, TEMPLATE_HASH: meta["labels"][MOVING]}}
    return api.change(PODS.path_of(key), {"metadata": change}) is not None


def forgotten_among(released: Iterable[str], record: MoveRecord) -> list[str]:
    """Returns the pods whose move is lost, or has not been taken over. Read the record after the pods."""
    since = time.time() - LIVE_SECONDS
    tended = {f"{move.workload.namespace}/{move.pod}" for move in record.moves if move.until > since}
    return [key for key in released if key not in tended]


def give_back_all(api: Api, keys: Iterable[str]) -> None:
    """Anyone can put the label on a pod, so one that cannot be given back must not hold up the others."""
    for key in keys:
        try:
            if give_back(api, key):
                log.info("pod %s was left released, and is given back to its ReplicaSet", key)
        except ClusterError as error:
            if _complaints.is_due(key):
                log.error("cannot give pod %s back to its ReplicaSet: %s", key, error)

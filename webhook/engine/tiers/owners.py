"""What a pod's owner does when the pod is taken away."""

from webhook.engine.pod import Owner, Pod

_REPLACING = frozenset(("ReplicaSet", "StatefulSet", "ReplicationController"))
# OpenKruise has a StatefulSet too, and Volcano a Job. A pod in a file of tests may name no version.
_BUILT_IN = ("apps/v1", "batch/v1", "v1", "")
GANG_MARKS = {
    "leaderworkerset.sigs.k8s.io/name": "LeaderWorkerSet",
    "scheduling.x-k8s.io/pod-group": "scheduling group",
    "scheduling.k8s.io/group-name": "scheduling group",
    "kueue.x-k8s.io/pod-group-name": "scheduling group",
}


def owner_of(pod: Pod) -> Owner | None:
    owners = pod.meta.owner_references or ()
    return next((owner for owner in owners if owner.controller), owners[0] if owners else None)


def replaces_pods(owner: Owner | None, *, or_job: bool = False) -> bool:
    """A Job does so only at a price, since it counts a deleted pod as a failure."""
    if owner is None or owner.api_version not in _BUILT_IN or owner.controller is False:
        return False
    return owner.kind in _REPLACING or (or_job and owner.kind == "Job")


def gang_of(pod: Pod) -> str | None:
    """Names the kind of group, if the pod is in one whose other pods may all stop when it does."""
    if pod.spec.scheduling_group is not None or pod.spec.workload_ref is not None:
        return "scheduling group"
    return next((kind for mark, kind in GANG_MARKS.items() if mark in pod.labels or mark in pod.annotations), None)

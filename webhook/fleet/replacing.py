"""Asks a pod's owner whether it would replace the pod at once. A pod can name any owner, so only the owner can tell."""

import time
from datetime import datetime
from urllib.parse import quote

from webhook.cluster.api import UNFINISHED, Api, Object
from webhook.cluster.informer import list_all
from webhook.cluster.resources import Resource
from webhook.engine.pod import Metadata, Owner, Pod, PodSpec, View
from webhook.engine.tiers.owners import owner_of
from webhook.engine.tiers.slots import ordinal_of
from webhook.fleet.objection import Objection
from webhook.fleet.pod_status import PodStatus

_PATHS = {
    ("apps/v1", "Deployment"): "/apis/apps/v1/namespaces/{}/deployments/{}",
    ("apps/v1", "ReplicaSet"): "/apis/apps/v1/namespaces/{}/replicasets/{}",
    ("apps/v1", "StatefulSet"): "/apis/apps/v1/namespaces/{}/statefulsets/{}",
    ("v1", "ReplicationController"): "/api/v1/namespaces/{}/replicationcontrollers/{}",
    ("batch/v1", "Job"): "/apis/batch/v1/namespaces/{}/jobs/{}",
}
_JOB_CONTROLLER = "kubernetes.io/job-controller"
_FIRST_DELAY = 10
LONGEST_JOB_DELAY = 600
"""A Job delays new pods after a failure, twice as long after each further one, up to this many seconds."""


class _Dated(Metadata, frozen=True):
    creation_timestamp: datetime | None = None


class _Placed(View, frozen=True):
    node_name: str | None = None


class _Sibling(View, frozen=True):
    metadata: _Dated = _Dated()
    spec: _Placed = _Placed()
    status: PodStatus = PodStatus()

    def keep(self) -> "_Sibling":
        meta = self.metadata
        kept = _Dated(
            meta.name,
            owner_references=meta.owner_references,
            deletion_timestamp=meta.deletion_timestamp,
            creation_timestamp=meta.creation_timestamp,
        )
        return _Sibling(kept, self.spec, self.status)


def read_owner(api: Api, namespace: str, owner: Owner) -> Object | Objection:
    path = _PATHS.get((owner.api_version, owner.kind))
    if path is None:
        return Objection(unknown_to_replace(owner))
    found = api.find(path.format(namespace, quote(owner.name, safe="")), timeout=10)
    if found is None or found["metadata"]["uid"] != owner.uid or found["metadata"].get("deletionTimestamp"):
        return Objection(f"its {owner.kind} is gone, so nothing would replace it")
    return found


def unknown_to_replace(owner: Owner) -> str:
    return f"a {owner.kind} of {owner.api_version} is not known to replace its pods"


def failure_to_create(owner: Object) -> str | None:
    conditions = (owner.get("status") or {}).get("conditions") or ()
    failures = (each for each in conditions if (each["type"], each["status"]) == ("ReplicaFailure", "True"))
    return next((each.get("message", "") for each in failures), None)


def harm_to(owner: Object, waiting: int) -> Objection | None:
    """Says what it would cost the owner to lose its `waiting` pods that have no node, if that is too much."""
    spec, status = owner["spec"], owner.get("status") or {}
    if owner["kind"] == "StatefulSet":
        is_updating = status.get("updatedReplicas") != status.get("replicas")
        is_held_back = is_updating and spec["updateStrategy"]["type"] == "OnDelete"
        return Objection("its StatefulSet would update it, which is left to a person") if is_held_back else None
    if owner["kind"] != "Job":
        return None
    rules = (spec.get("podFailurePolicy") or {}).get("rules") or ()
    if any(rule.get("onPodConditions") and rule["action"] in ("FailJob", "FailIndex") for rule in rules):
        return Objection("its Job's podFailurePolicy could fail the Job for a deleted pod")
    if "backoffLimitPerIndex" in spec or spec.get("managedBy", _JOB_CONTROLLER) != _JOB_CONTROLLER:
        return Objection("its Job counts failures in a way that poolfit cannot foresee")
    if status.get("succeeded") and "completions" not in spec:
        return Objection("its Job makes no more pods, since one has succeeded")
    # A deleted pod counts as a failure even if it never ran. Half of the retries and time are kept for real ones.
    uncounted = len((status.get("uncountedTerminatedPods") or {}).get("failed") or ())
    failures = status.get("failed", 0) + uncounted + status.get("terminating", 0) + max(waiting, 1)
    if 2 * failures > spec["backoffLimit"]:
        return Objection(
            f"its Job would count that as a failure, and has too few retries (backoffLimit {spec['backoffLimit']})"
        )
    if "activeDeadlineSeconds" in spec:
        started = datetime.fromisoformat(status["startTime"]).timestamp() if "startTime" in status else time.time()
        delays = sum(
            min(_FIRST_DELAY << min(n, 10), LONGEST_JOB_DELAY) for n in range(failures - max(waiting, 1), failures)
        )
        if 2 * delays > started + spec["activeDeadlineSeconds"] - time.time():
            return Objection("its Job would then delay new pods for too much of its activeDeadlineSeconds")
    return None


def why_not_at_once(api: Api, owner: Object, pod: Pod, since: float) -> Objection | None:
    """Asks the owner's pods, since its status lags. `since` is when poolfit began to have them made again."""
    spec, kind, siblings = owner["spec"], owner["kind"], _siblings(api, owner)
    if kind == "StatefulSet" and spec.get("podManagementPolicy") != "Parallel":
        name, ready = owner["metadata"]["name"], {each.metadata.name for each in siblings if each.status.ready_since}
        lower = range((spec.get("ordinals") or {}).get("start", 0), ordinal_of(pod, Owner(kind)) or 0)
        unready = next((f"{name}-{ordinal}" for ordinal in lower if f"{name}-{ordinal}" not in ready), None)
        return Objection(f"its StatefulSet makes no pod while {unready} is not ready", True) if unready else None
    wanted = spec.get("replicas", 1)
    if kind == "Job":
        wanted = min(
            spec["parallelism"], spec.get("completions", 2**31) - (owner.get("status") or {}).get("succeeded", 0)
        )
        made = (each.metadata.creation_timestamp for each in siblings if not each.spec.node_name)
        if any(each and each.timestamp() > since for each in made):
            return Objection("the last pod that its Job made again has no node either", True)
    if len(siblings) < wanted:
        return Objection(
            f"its {kind} has not made all of its pods: {failure_to_create(owner) or 'one is still to come'}", True
        )
    return None


def _siblings(api: Api, owner: Object) -> list[_Sibling]:
    meta, selector = owner["metadata"], owner["spec"]["selector"]
    labels = selector if owner["kind"] == "ReplicationController" else selector.get("matchLabels", {})
    resource = Resource("Pod", "/api/v1/pods", _Sibling, True, UNFINISHED, ",".join(map("=".join, labels.items())))
    found = (
        (each, owner_of(Pod(PodSpec(), each.metadata)))
        for each in list_all(api, resource, {}, meta["namespace"])[0].values()
    )
    return [each for each, own in found if own and own.uid == meta["uid"] and not each.metadata.deletion_timestamp]

"""Asks a pod's owner whether deleting the pod is safe. A pod can name any owner, so only the owner itself can tell."""

import time
from functools import lru_cache
from urllib.parse import quote

from webhook.cluster.api import Api, Object
from webhook.engine.pod import Owner

_PATHS = {
    ("apps/v1", "ReplicaSet"): "/apis/apps/v1/namespaces/{}/replicasets/{}",
    ("apps/v1", "StatefulSet"): "/apis/apps/v1/namespaces/{}/statefulsets/{}",
    ("v1", "ReplicationController"): "/api/v1/namespaces/{}/replicationcontrollers/{}",
    ("batch/v1", "Job"): "/apis/batch/v1/namespaces/{}/jobs/{}",
}
_JOB_CONTROLLER = "kubernetes.io/job-controller"
_REMEMBERED_SECONDS = 5


class Owners:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._remembered = lru_cache(1024)(lambda namespace, owner, _period: self._objection(namespace, owner, 0))

    def objection(self, namespace: str, owner: Owner, waiting: int) -> str | None:
        """Says why the owner's pods must not be deleted. `waiting` is how many of them would be."""
        if owner.kind == "Job":  # Each deletion uses up some of its retries, so it is read anew for each.
            return self._objection(namespace, owner, waiting)
        return self._remembered(namespace, owner, time.monotonic() // _REMEMBERED_SECONDS)

    def _objection(self, namespace: str, owner: Owner, waiting: int) -> str | None:
        found = read_owner(self._api, namespace, owner)
        if isinstance(found, str):
            return found
        return _harm_to(found, waiting) if owner.kind == "Job" else None


def read_owner(api: Api, namespace: str, owner: Owner) -> Object | str:
    """Returns the owner, or else why it cannot be counted on to replace a pod."""
    path = _PATHS.get((owner.api_version, owner.kind))
    if path is None:
        return unknown_to_replace(owner)
    found = api.find(path.format(namespace, quote(owner.name, safe="")), timeout=10)
    if found is None or found["metadata"]["uid"] != owner.uid or found["metadata"].get("deletionTimestamp"):
        return f"its {owner.kind} is gone, so nothing would replace it"
    return found


def unknown_to_replace(owner: Owner) -> str:
    return f"a {owner.kind} of {owner.api_version} is not known to replace its pods"


def _harm_to(job: Object, waiting: int) -> str | None:
    """A deleted pod counts as a failure even if it never ran. Half of the retries are kept for real failures."""
    spec, status = job["spec"], job.get("status") or {}
    rules = (spec.get("podFailurePolicy") or {}).get("rules") or ()
    if any(rule.get("onPodConditions") and rule["action"] in ("FailJob", "FailIndex") for rule in rules):
        return "its Job's podFailurePolicy could fail the Job for a deleted pod"
    if "backoffLimitPerIndex" in spec or spec.get("managedBy", _JOB_CONTROLLER) != _JOB_CONTROLLER:
        return "its Job counts failures in a way that poolfit cannot foresee"
    uncounted = len((status.get("uncountedTerminatedPods") or {}).get("failed") or ())
    failed = status.get("failed", 0) + uncounted + status.get("terminating", 0)
    if 2 * (failed + max(waiting, 1)) > spec["backoffLimit"]:
        return f"its Job would count that as a failure, and has too few retries (backoffLimit {spec['backoffLimit']})"
    return None

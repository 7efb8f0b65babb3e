"""The one place that evicts a running pod, and the checks on its workload that come just before."""

from collections.abc import Sequence

from webhook.cluster.api import Api, ClusterError
from webhook.engine.pod import Owner
from webhook.fleet.replacing import read_owner
from webhook.fleet.running import Running, decoded

_REVISION = "controller-revision-hash"


def why_not_whole(pods: Sequence[Running]) -> str | None:
    """`pods` are all of a workload's that are not terminating."""
    if len({pod.template.owner for pod in pods}) > 1:
        return "its workload is being rolled out"
    return None if all(pod.ready for pod in pods) else "not all pods of its workload are ready"


def objection_to(api: Api, pod: Running, owner: Owner, ready: int) -> str | None:
    """Asks the owner itself, as the watch may be behind, and then the disruption budgets. `ready` is what it shows."""
    found = read_owner(api, pod.namespace, owner)
    if isinstance(found, str):
        return found
    spec, status = found["spec"], found.get("status") or {}
    is_current = status.get("observedGeneration") == found["metadata"].get("generation")
    if not is_current or not spec.get("replicas") == status.get("availableReplicas") == ready:
        return "not all pods of its workload are ready"
    revision = decoded(pod.template).given.labels.get(_REVISION)
    if owner.kind == "StatefulSet" and revision != status.get("updateRevision"):
        return "its workload is being rolled out"  # The replacement would be of another version.
    return evict(api, pod, dry_run=True)


def evict(api: Api, pod: Running, *, dry_run: bool = False) -> str | None:
    """Returns the refusal, if there is one. A refused eviction is never repeated here, as its checks would be stale."""
    options = {"preconditions": {"uid": pod.uid}, **({"dryRun": ["All"]} if dry_run else {})}
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}, "deleteOptions": options}
    try:
        api.call("POST", f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/eviction", body, tries=1)
    except ClusterError as error:
        if error.status is None:  # The eviction may have happened.
            raise
        return "its disruption budget allows no eviction now" if error.status == 429 else str(error)
    return None

"""The one place that evicts a running pod, and the checks on its workload that come just before."""

from webhook.cluster.api import MERGE_PATCH, Api, ClusterError
from webhook.cluster.resources import CLAIMS
from webhook.engine.pod import Owner
from webhook.engine.tiers.slots import LEAVING
from webhook.fleet.move.census import Census
from webhook.fleet.move.rehearse import why_irreplaceable
from webhook.fleet.owners import WorkloadName
from webhook.fleet.protection import is_being_emptied
from webhook.fleet.replacing import read_owner
from webhook.fleet.running import Running, decoded

NOT_READY = "not all pods of its workload are ready"
_ROLLING_OUT = "its workload is being rolled out"
_ON_MANY_NODES = frozenset(("ReadWriteMany", "ReadOnlyMany"))
_DEPLOYMENTS_REPLICAS = "deployment.kubernetes.io/desired-replicas"


def why_not_whole(workload: WorkloadName, census: Census) -> str | None:
    """Says why the workload cannot spare a pod now, as far as the watches show."""
    pods = census.live(workload)
    if len({pod.template.owner for pod in pods}) > 1:
        return _ROLLING_OUT
    if not all(pod.ready for pod in pods):
        return NOT_READY
    # The autoscaler may evict that pod at any moment, and the workload would then lack two.
    if any(is_being_emptied(census.nodes.get(pod.node or "")) for pod in pods):
        return "an autoscaler is emptying a node of its workload"
    return None


def objection_to(api: Api, pod: Running, owner: Owner, census: Census, *, rehearses: bool) -> str | None:
    """Asks the owner, since the watch may be behind, and then the disruption budgets and admission."""
    ready = len(census.live(pod.template.workload))
    found = read_owner(api, pod.namespace, owner)
    if isinstance(found, str):
        return found
    meta, status = found["metadata"], found.get("status") or {}
    is_current = status.get("observedGeneration") == meta.get("generation")
    if not is_current or not found["spec"].get("replicas") == status.get("availableReplicas") == ready:
        return NOT_READY
    # A rollout can have a moment in which all pods are ready, just before it takes the next one down.
    if owner.kind == "StatefulSet" and status.get("updatedReplicas") != ready:
        return _ROLLING_OUT
    # A ReplicaSet that is smaller than its Deployment has given up pods for a new revision, which may not have any.
    if (meta.get("annotations") or {}).get(_DEPLOYMENTS_REPLICAS, str(ready)) != str(ready):
        return _ROLLING_OUT
    return evict(api, pod, dry_run=True) or (why_irreplaceable(api, found) if rehearses else None)


def tied_by_neighbour(api: Api, pod: Running, census: Census) -> str | None:
    """The scheduler would bind the replacement to another node, where its volume could never attach."""
    if not (own := _claims_of(pod)):
        return None
    nearby = (each for name in census.workloads if name.namespace == pod.namespace for each in census.live(name))
    used = {name for each in nearby if each.node == pod.node and each is not pod for name in _claims_of(each)}
    for name in sorted(own & used):
        claim = api.find(CLAIMS.path_of(f"{pod.namespace}/{name}")) or {}
        if _ON_MANY_NODES.isdisjoint((claim.get("status") or {}).get("accessModes") or ()):
            return f"it shares the ReadWriteOnce claim {name} with another pod on its node"
    return None


def _claims_of(pod: Running) -> set[str]:
    return set(decoded(pod.template).given.spec.claim_names)


def evict(api: Api, pod: Running, *, dry_run: bool = False) -> str | None:
    """Returns the refusal, if there is one. A refused eviction is never repeated here, as its checks would be stale."""
    options = {"preconditions": {"uid": pod.uid}, **({"dryRun": ["All"]} if dry_run else {})}
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}, "deleteOptions": options}
    try:
        api.call("POST", f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/eviction", body, tries=1)
    except ClusterError as error:
        if error.status is None or (error.status >= 500 and not dry_run):  # The eviction may have happened.
            raise
        return "its disruption budget allows no eviction now" if error.status == 429 else str(error)
    return None


def mark_leaving(api: Api, pod: Running, *, leaving: bool) -> bool:
    """Frees the pod's slot in a split, or takes it back. Returns False if the pod is gone, or may not be changed.

    An owner replaces an evicted pod within milliseconds. A server that had not seen the eviction yet would give the
    replacement another slot, and perhaps another tier than the one in which room was found.
    """
    change = {"metadata": {"uid": pod.uid, "annotations": {LEAVING: str(leaving).lower()}}}
    path, headers = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}", {"Content-Type": MERGE_PATCH}
    try:
        api.call("PATCH", path, change, headers=headers)
    except ClusterError as error:
        if error.status not in (403, 404, 409, 422):
            raise
        return False
    return True

"""The one place that evicts a running pod, and the checks on its workload that come just before."""

from webhook.cluster.api import Api, ClusterError, Object
from webhook.fleet.census import Census
from webhook.fleet.objection import Objection
from webhook.fleet.owners import WorkloadName
from webhook.fleet.protection import is_being_emptied

NOT_READY = Objection("not all pods of its workload are ready", True)
ROLLING_OUT = Objection("its workload is being rolled out", True)
BUDGET_SPENT = Objection("its disruption budget allows no eviction now", True)
CHANGED = Objection("the pod has just changed", True)
_DEPLOYMENTS_REPLICAS = "deployment.kubernetes.io/desired-replicas"


def why_not_whole(workload: WorkloadName, census: Census) -> Objection | None:
    """Says why the workload cannot spare a pod now, as far as the watches show."""
    pods = census.live(workload)
    if len({pod.template.owner for pod in pods}) > 1:
        return ROLLING_OUT
    if any(pod.ready_after is None for pod in pods):
        return NOT_READY
    # The autoscaler may evict that pod at any moment, and the workload would then lack two.
    if any(is_being_emptied(census.nodes.get(pod.node or "")) for pod in pods):
        return Objection("an autoscaler is emptying a node of its workload", True)
    return None


def why_owner_disagrees(owner: Object, ready: int) -> Objection | None:
    """The watch may be behind, so the owner must count as many pods ready as that shows."""
    meta, status, wanted = owner["metadata"], owner.get("status") or {}, owner["spec"].get("replicas")
    # A ReplicaSet that is smaller than its Deployment has given up pods for a new revision, which may not have any.
    if (meta.get("annotations") or {}).get(_DEPLOYMENTS_REPLICAS, str(wanted)) != str(wanted):
        return ROLLING_OUT
    if (
        status.get("observedGeneration") != meta.get("generation")
        or not wanted == status.get("availableReplicas") == ready
    ):
        return NOT_READY
    # A rollout can have a moment in which all pods are ready, just before it takes the next one down.
    return ROLLING_OUT if owner["kind"] == "StatefulSet" and status.get("updatedReplicas") != ready else None


def evict(api: Api, pod: Object, *, dry_run: bool = False) -> Objection | None:
    """Evicts this very version of the pod, so that a mark against eviction cannot come after it was looked for."""
    meta = pod["metadata"]
    options = {"preconditions": {key: meta[key] for key in ("uid", "resourceVersion")}}
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": meta["name"]}, "deleteOptions": options}
    path = f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}/eviction"
    try:
        # With the dry run named only in the body, admission webhooks would take the eviction for a real one.
        api.call("POST", f"{path}?dryRun=All" if dry_run else path, body, tries=1)
    except ClusterError as error:
        if error.status is None or (error.status >= 500 and not dry_run):  # The eviction may have happened.
            raise
        if error.status == 429 and "disruption budget" in str(error):
            return BUDGET_SPENT
        return (
            CHANGED
            if error.status in (404, 409)
            else Objection(f"its eviction is refused: {str(error).partition(': ')[2]}")
        )
    return None

"""The running pods that are never evicted, each with the reason."""

from webhook.engine.nodes.node import Node
from webhook.engine.nodes.node_kind import HOSTNAME
from webhook.engine.nodes.selectors import NODE_NAME
from webhook.engine.pod import Pod
from webhook.engine.snapshot.snapshot import Snapshot
from webhook.engine.tiers.marks import mark_on
from webhook.engine.tiers.owners import gang_of, owner_of, replaces_pods
from webhook.fleet.replacing import unknown_to_replace

_CRITICAL = ("system-cluster-critical", "system-node-critical")
_BEING_EMPTIED = ("karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler")


def protection_of(pod: Pod, age: float, node: Node | None, snapshot: Snapshot) -> str | None:
    owner = owner_of(pod)
    if owner is None or not owner.controller:
        return "it has no owner to replace it"
    if owner.kind in ("Job", "DaemonSet"):
        return f"it belongs to a {owner.kind}"
    if not replaces_pods(owner):
        return unknown_to_replace(owner)
    if pod.spec.priority_class_name in _CRITICAL:
        return f"it is critical, by its priority class {pod.spec.priority_class_name}"
    if gang := gang_of(pod):
        return f"its whole {gang} could stop with it"
    if is_being_emptied(node):
        return "an autoscaler is emptying its node already"
    return mark_on(pod, age) or _tied_by_volume(pod, snapshot)


def has_local_data(pod: Pod) -> bool:
    """Whether it is a StatefulSet's, and seems to keep its data in a volume that is deleted with the pod."""
    owner, volumes = owner_of(pod), pod.spec.volumes or ()
    on_disk = not pod.spec.claim_names and any(each.empty_dir and not each.empty_dir.medium for each in volumes)
    return bool(owner and owner.kind == "StatefulSet") and (on_disk or any(each.ephemeral for each in volumes))


def is_being_emptied(node: Node | None) -> bool:
    return node is not None and any(taint.key in _BEING_EMPTIED for taint in node.taints)


def _tied_by_volume(pod: Pod, snapshot: Snapshot) -> str | None:
    if any(volume.host_path is not None for volume in pod.spec.volumes or ()):
        return "it has a hostPath volume"
    if not pod.spec.has_claims:
        return None
    if snapshot.storage is None:
        return "its volumes could not be read"
    hosts = {HOSTNAME, NODE_NAME, *(snapshot.nodes.host_keys if snapshot.nodes else ())}
    for reach in snapshot.storage.reaches(pod.spec, pod.meta.namespace or ""):
        keys = {each.key for any_of in reach.nodes for expressions in any_of for each in expressions}
        if not reach.known:
            return "its volumes could not be read"
        if keys & hosts:
            return "it has a local volume"
    return None

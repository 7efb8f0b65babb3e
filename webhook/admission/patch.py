"""Turns a decision into JSON Patch operations.

A patch that does not apply blocks the pod, whatever the failure policy. So a missing parent is created exactly
once, keys are escaped, and only what the pod is known to have is removed.
"""

from collections.abc import Mapping

from webhook.admission.operation import Operation
from webhook.admission.patch_affinity import edit_affinity
from webhook.engine.basics.tolerations import Toleration
from webhook.engine.decision import Decision
from webhook.engine.peerpods.choose_machine import MACHINE_TYPE
from webhook.engine.pod import Pod
from webhook.engine.record.record import RECORD
from webhook.engine.snapshot.detours import DETOUR
from webhook.engine.snapshot.retries import RETRY_OF
from webhook.engine.tiers.slots import DELETION_COST, SLOT

_TAINTS_POLICY = "/spec/topologySpreadConstraints/{}/nodeTaintsPolicy"
_AFFINITY_POLICY = "/spec/topologySpreadConstraints/{}/nodeAffinityPolicy"
_MIN_DOMAINS = "/spec/topologySpreadConstraints/{}/minDomains"


def patch_for(pod: Pod, decision: Decision) -> list[Operation]:
    """Returns the net change, so that whatever the decision undoes and adds again is left in place."""
    if not decision.allowed:
        return []
    undone, added = decision.undone, decision.added
    selector: Mapping[str, str | None] = added.node_selector
    if undone.node_selector:
        selector = {**dict.fromkeys(undone.node_selector), **selector}
    annotations = {RECORD: decision.record}
    if added.machine_type or undone.machine_type:
        annotations = {MACHINE_TYPE: added.machine_type, **annotations}
    if added.deletion_cost or undone.deletion_cost:
        annotations[DELETION_COST] = added.deletion_cost

    operations = _edit_map("/spec/nodeSelector", pod.spec.node_selector, selector)
    if added.tolerations or undone.tolerations:
        operations += edit_tolerations(pod.spec.tolerations, undone.tolerations, added.tolerations)
    if added.node_affinity != undone.node_affinity:
        operations += edit_affinity(pod.spec, undone.node_affinity, added.node_affinity)
    if added.honour_taints != undone.honour_taints:
        operations += [Operation("remove", _TAINTS_POLICY.format(index)) for index in undone.honour_taints]
        operations += [Operation("add", _TAINTS_POLICY.format(index), "Honor") for index in added.honour_taints]
    if added.ignore_affinity != undone.ignore_affinity:
        operations += [Operation("remove", _AFFINITY_POLICY.format(index)) for index in undone.ignore_affinity]
        operations += [Operation("add", _AFFINITY_POLICY.format(index), "Ignore") for index in added.ignore_affinity]
    if added.min_domains != undone.min_domains:
        operations += [Operation("remove", _MIN_DOMAINS.format(index)) for index in undone.min_domains]
        operations += [Operation("add", _MIN_DOMAINS.format(at), least) for at, least in added.min_domains.items()]
    retry_of = decision.placement.retry_of if decision.placement and not decision.audit else None
    if added.slot != undone.slot or added.detour != undone.detour or retry_of:
        labels = ((SLOT, added.slot, undone.slot), (DETOUR, added.detour, undone.detour), (RETRY_OF, retry_of, None))
        operations += _edit_map("/metadata/labels", pod.meta.labels, {k: new for k, new, old in labels if new != old})
    on_annotations = _edit_map("/metadata/annotations", pod.meta.annotations, annotations)
    if on_annotations and pod.metadata is None:
        operations.append(Operation("add", "/metadata", {}))
    return operations + on_annotations


def _edit_map(path: str, current: Mapping[str, str] | None, wanted: Mapping[str, str | None]) -> list[Operation]:
    """Returns the operations that set the `wanted` entries of a map. A value of None removes its key."""
    if current is None:
        entries = {key: value for key, value in wanted.items() if value is not None}
        return [Operation("add", path, entries)] if entries else []
    operations = []
    for key, value in wanted.items():
        if current.get(key) != value:
            entry = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
            operations.append(Operation("remove", entry) if value is None else Operation("add", entry, value))
    return operations


def edit_tolerations(
    current: list[Toleration] | None, undone: tuple[Toleration, ...], added: tuple[Toleration, ...]
) -> list[Operation]:
    if current is None:
        return [Operation("add", "/spec/tolerations", added)]
    # What is added again stays where it is, unless a later webhook has put a timed toleration before it.
    staying = [each for each in undone if each in added and each.is_covered_by(current)]
    # Tolerations are removed from the end, so that a removal does not shift the indexes of the others.
    stale = sorted((current.index(each) for each in undone if each not in staying), reverse=True)
    operations = [Operation("remove", f"/spec/tolerations/{index}") for index in stale]
    left = [each for index, each in enumerate(current) if index not in stale] if stale else list(current)
    for new in added:
        if new not in staying:
            position = _position_for(new, left)
            operations.append(Operation("add", f"/spec/tolerations/{'-' if position == len(left) else position}", new))
            left.insert(position, new)
    return operations


def _position_for(new: Toleration, tolerations: list[Toleration]) -> int:
    for position, toleration in enumerate(tolerations):
        if toleration.cuts_short(new):
            return position
    return len(tolerations)

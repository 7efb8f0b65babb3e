"""A pod as it was submitted: what every preview decides on."""

from typing import Any

from msgspec.structs import replace

from webhook.engine.peerpods.vm_size import with_vm_size_restored
from webhook.engine.pod import Pod, View
from webhook.engine.record.record import RECORD, record_of
from webhook.engine.record.undo import still_present, without, without_annotation


def is_read_back(manifest: dict[str, Any]) -> bool:
    """Whether the object came from a cluster, rather than from its author."""
    return bool(_part(manifest, "metadata").get("uid") or _part(manifest, "status").get("phase"))


def has_finished(manifest: dict[str, Any]) -> bool:
    """Whether a pod or a Job has run to its end, or any object is being deleted."""
    ended = _part(manifest, "status").get("phase") in ("Succeeded", "Failed") or _part(manifest, "metadata").get(
        "deletionTimestamp"
    )
    return bool(
        ended
        or (manifest.get("kind") == "Job" and (_condition(manifest, "Complete") or _condition(manifest, "Failed")))
    )


def as_submitted(pod: Pod, manifest: dict[str, Any]) -> Pod:
    """Returns the pod without what poolfit and the scheduler did to it.

    Unlike the webhook this believes the record, so that it works under a policy that no longer has the recorded tier.
    """
    if record := record_of(pod):
        pod = without_annotation(without(pod, still_present(pod, record)), RECORD)
        pod = with_vm_size_restored(pod, record.need) if record.need else pod
        if record.gated and not pod.spec.scheduling_gates:  # Its replacement would have the gate again.
            pod = replace(pod, spec=replace(pod.spec, scheduling_gates=[View()]))
    if pod.spec.node_name and (record or is_read_back(manifest)) and not _named_its_node(manifest):
        pod = replace(pod, spec=replace(pod.spec, node_name=None))
    return pod


def schedulers_complaint(manifest: dict[str, Any]) -> str | None:
    """Returns the scheduler's message if it has tried the pod and found no node."""
    found = _condition(manifest, "PodScheduled", "False")
    return complaint_in(str(found.get("message") or "")) if found else None


def complaint_in(message: str) -> str:
    return (message or "it finds no node").partition(" preemption: ")[0]


def _condition(manifest: dict[str, Any], name: str, status: str = "True") -> dict[str, Any] | None:
    conditions = _part(manifest, "status").get("conditions")
    found = [each for each in conditions if isinstance(each, dict)] if isinstance(conditions, list) else []
    return next((each for each in found if (each.get("type"), each.get("status")) == (name, status)), None)


def _named_its_node(manifest: dict[str, Any]) -> bool:
    """Whether the author set nodeName. The scheduler's binding adds a condition, and nothing to managedFields."""
    status, entries = _part(manifest, "status"), _part(manifest, "metadata").get("managedFields")
    if isinstance(entries, list):
        return any("f:nodeName" in _part(_part(entry, "fieldsV1"), "f:spec") for entry in entries)
    return status.get("phase") == "Pending" and not status.get("conditions")


def _part(data: Any, key: str) -> dict[str, Any]:
    part = data.get(key) if isinstance(data, dict) else None
    return part if isinstance(part, dict) else {}

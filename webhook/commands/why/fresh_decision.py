"""What a pod would get if it were created now: by the policy where that can be read, or else by asking the webhook."""

from typing import NamedTuple

import jsonpatch
import msgspec

from webhook.admission.patch import patch_for
from webhook.cluster.api import Api, Object
from webhook.cluster.dry_run import dry_run
from webhook.cluster.objects import Objects
from webhook.commands.explain.steps import explain_one
from webhook.commands.workloads import Workload
from webhook.engine.basics.reasons import Outcome, Reason
from webhook.engine.decision import Decision
from webhook.engine.record.record import NOTHING, Additions, record_of
from webhook.engine.record.undo import still_present
from webhook.engine.snapshot.snapshot import Snapshot
from webhook.engine.tiers.policy import Policy
from webhook.fleet.api_defaults import ApiDefaults

_KEPT_METADATA = ("labels", "ownerReferences")


class FreshDecision(NamedTuple):
    tier: str | None
    machine_type: str | None
    split: str | None
    reason: str
    message: str
    added: Additions
    source: str
    """`policy` or `webhook`."""
    audit: bool = False
    denied: bool = False


def by_policy(workload: Workload, policy: Policy, snapshot: Snapshot, objects: Objects) -> FreshDecision:
    explanation = explain_one(workload, snapshot.namespace(workload.namespace), policy, snapshot, ApiDefaults(objects))
    decision = explanation.decision
    return FreshDecision(
        decision.tier.name if decision.tier else None,
        decision.machine_type,
        decision.division.split.name if decision.division else None,
        decision.reason,
        decision.message,
        NOTHING if explanation.audit else decision.added,
        "policy",
        explanation.audit,
        not decision.allowed,
    )


def by_webhook(api: Api, workload: Workload) -> FreshDecision:
    """Raises ClusterError if the pod cannot be created, even as a dry run, for any cause but poolfit's denial."""
    record, denied = dry_run(api, workload.namespace, _as_new(workload))
    if record is None:
        message = "a dry run came back without a record: nothing names a tier, the pod is skipped, or poolfit is down"
        return FreshDecision(None, None, None, "", message, NOTHING, "webhook")
    told = (record.tier, record.machine_type, record.split, record.reason, record.message)
    return FreshDecision(*told, record.added or NOTHING, "webhook", not record.applied, denied)


def _as_new(workload: Workload) -> Object:
    """The manifest without what poolfit, the scheduler and the API server did to it."""
    given = workload.given
    undone = still_present(given, record) if (record := record_of(given)) else NOTHING
    patch = patch_for(given, Decision(Outcome.SKIPPED, Reason.NO_TIER, "", undone=undone))
    manifest = jsonpatch.apply_patch(workload.manifest, msgspec.to_builtins(patch))
    metadata = {key: value for key, value in manifest["metadata"].items() if key in _KEPT_METADATA}
    # To block an owner's deletion takes a right of its own, and a template's owner does not exist yet.
    for owner in metadata.get("ownerReferences", ()):
        owner |= {"apiVersion": "v1", "uid": "dry-run"} | owner | {"blockOwnerDeletion": False}
    spec = manifest["spec"] | {"nodeName": workload.pod.spec.node_name, "ephemeralContainers": None}
    metadata |= {"generateName": "poolfit-why-", "annotations": workload.pod.annotations}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

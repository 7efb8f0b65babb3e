"""Asks the running webhook what a pod would get now, for a user who cannot read the policy or the cluster."""

import jsonpatch
import msgspec

from webhook.admission.patch import patch_for
from webhook.cluster.api import Api, Object
from webhook.cluster.dry_run import dry_run
from webhook.commands.workloads import Workload
from webhook.engine.basics.reasons import Outcome, Reason
from webhook.engine.decision import Decision
from webhook.engine.record.record import Record
from webhook.fleet.location import Location
from webhook.fleet.verdict import Target

_KEPT_METADATA = ("labels", "ownerReferences")
_NO_RECORD = "a dry run came back without a record: nothing names a tier, the pod is skipped, or poolfit is down"


def ask_webhook(api: Api, workload: Workload) -> Target:
    """Raises ClusterError if the pod cannot be created, even as a dry run, for any cause but poolfit's denial."""
    record, denied = dry_run(api, workload.namespace, _as_new(workload))
    return Target(record or Record(v=1, message=_NO_RECORD), denied, steered=record is not None)


def _as_new(workload: Workload) -> Object:
    """Returns the manifest without what poolfit, the scheduler and the API server did to it."""
    given = workload.given
    patch = patch_for(given, Decision(Outcome.SKIPPED, Reason.NO_TIER, "", undone=Location.of(given).added))
    manifest = jsonpatch.apply_patch(workload.manifest, msgspec.to_builtins(patch))
    metadata = {key: value for key, value in manifest["metadata"].items() if key in _KEPT_METADATA}
    # To block an owner's deletion takes a right of its own, and a template's owner does not exist yet.
    for owner in metadata.get("ownerReferences", ()):
        owner |= {"apiVersion": "v1", "uid": "dry-run"} | owner | {"blockOwnerDeletion": False}
    spec = manifest["spec"] | {"nodeName": workload.pod.spec.node_name, "ephemeralContainers": None}
    metadata |= {"generateName": "poolfit-why-", "annotations": workload.pod.annotations}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

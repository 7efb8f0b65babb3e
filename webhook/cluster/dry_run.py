"""Asks the running webhook about a pod, through the API server, and creates nothing."""

import re

import msgspec

from webhook.cluster.api import Api, ClusterError, Object
from webhook.engine.pod import Pod
from webhook.engine.record.record import Record, record_of
from webhook.engine.steps.name_tier import TIER

PROBE: Object = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"generateName": "poolfit-probe-", "annotations": {TIER: "poolfit probe"}},
    "spec": {
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [
            {
                "name": "probe",
                "image": "never-pulled:1",
                "resources": {"limits": {"cpu": "10m", "memory": "16Mi"}},
                "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            }
        ],
    },
}
"""No tier can have the name that this pod asks for, and that leaves a record or a denial under every policy."""
_OUR_DENIAL = re.compile(r"denied the request: (.*) \(policy (\w+)\)(?: \(unseen: ([a-z, ]+)\))?")


def dry_run(api: Api, namespace: str, pod: Object) -> tuple[Record | None, bool]:
    """Returns the pod's record and whether poolfit denied the pod. A denied pod's record is made from the message."""
    try:
        created = api.call("POST", f"/api/v1/namespaces/{namespace}/pods", pod, dryRun="All")
    except ClusterError as error:
        if denial := _OUR_DENIAL.search(str(error)):
            unseen = tuple(denial[3].split(", ")) if denial[3] else ()
            return Record(v=1, message=denial[1], policy=denial[2], unseen=unseen), True
        raise
    return record_of(msgspec.convert(created, Pod)), False

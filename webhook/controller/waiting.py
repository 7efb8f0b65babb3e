"""Pods that have no node yet, as the controller follows them."""

import re
from datetime import datetime

from msgspec import Struct

from webhook.cluster.resources import Resource
from webhook.engine.pod import Metadata, Pod, PodSpec, View
from webhook.engine.record.record import Record, record_of

_FOR_A_CLAIM = re.compile(
    r'persistentvolumeclaim "|unbound immediate|non-existent pv|ReadWriteOncePod|waiting for ephemeral'
)


class Waiting(Struct, frozen=True):
    """A pod that poolfit steered, by its record, and for which the scheduler finds no node."""

    pod: Pod
    record: Record
    uid: str
    version: str
    since: float
    awaits_claim: bool
    """Whether the scheduler has not looked at any node yet, because a claim is missing or unbound."""


class _Metadata(Metadata, frozen=True):
    uid: str = ""
    resource_version: str = ""
    deletion_timestamp: str | None = None


class _Condition(View, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class _Status(View, frozen=True):
    conditions: list[_Condition] | None = None


class _Shape(View, frozen=True):
    metadata: _Metadata = _Metadata()
    spec: PodSpec = PodSpec()
    status: _Status = _Status()

    def keep(self) -> Waiting | None:
        meta = self.metadata
        pod = Pod(self.spec, meta)
        record = record_of(pod)
        if not (record and record.applied and record.tier) or meta.deletion_timestamp:
            return None
        for each in self.status.conditions or ():
            if (each.type, each.status, each.reason) == ("PodScheduled", "False", "Unschedulable"):
                # The time is cut to whole seconds, and a wait must not come out short.
                since = each.last_transition_time.timestamp() + 1 if each.last_transition_time else None
                since = record.ungated_at.timestamp() if record.ungated_at else since
                return (
                    Waiting(
                        pod, record, meta.uid, meta.resource_version, since, bool(_FOR_A_CLAIM.search(each.message))
                    )
                    if since
                    else None
                )
        return None


UNSCHEDULED = Resource("Pod", "/api/v1/pods", _Shape, namespaced=True, fields="spec.nodeName=,status.phase=Pending")

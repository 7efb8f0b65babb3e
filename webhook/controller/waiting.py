"""Pods that have no node yet, as the controller follows them."""

import re
from datetime import datetime

from msgspec import Struct

from webhook.cluster.resources import Resource
from webhook.engine.basics.reasons import Reason
from webhook.engine.pod import Metadata, Pod, PodSpec, View
from webhook.engine.record.record import Record, record_of

_FOR_A_CLAIM = re.compile(
    r'persistentvolumeclaim "|unbound immediate|non-existent pv|ReadWriteOncePod|waiting for ephemeral'
)
_NO_DECISION = Record(v=1, applied=False)


class Waiting(Struct, frozen=True):
    """A pod for which the scheduler finds no node."""

    pod: Pod
    record: Record
    """One that is not `applied` if the pod was admitted without a decision."""
    uid: str
    version: str
    created: float
    since: float
    awaits_claim: bool
    """Whether the scheduler has not looked at any node yet, because a claim is missing or unbound."""
    nominated: bool
    """Whether the scheduler is making room for it on a node, by preempting other pods."""

    @property
    def namespace(self) -> str:
        return self.pod.meta.namespace or ""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.pod.meta.name}"

    @property
    def last_step_at(self) -> float:
        """When the pod was last given a toleration, or 0."""
        return self.record.opened_at.timestamp() if self.record.opened_at else 0


class _Metadata(Metadata, frozen=True):
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: datetime | None = None


class _Condition(View, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class _Status(View, frozen=True):
    conditions: list[_Condition] | None = None
    nominated_node_name: str = ""


class _Shape(View, frozen=True):
    metadata: _Metadata = _Metadata()
    spec: PodSpec = PodSpec()
    status: _Status = _Status()

    def keep(self) -> Waiting | None:
        meta = self.metadata
        conditions = ((each.type, each.status, each.reason, each) for each in self.status.conditions or ())
        found = next((each for *words, each in conditions if words == ["PodScheduled", "False", "Unschedulable"]), None)
        if not (found and found.last_transition_time and meta.creation_timestamp) or meta.deletion_timestamp:
            return None
        pod = Pod(self.spec, meta)
        record = record_of(pod)
        if record is None or not record.applied or record.reason == Reason.UNREADABLE_NAMESPACE:
            record = _NO_DECISION
        # The time is cut to whole seconds, and a wait must not come out short.
        since = record.ungated_at.timestamp() if record.ungated_at else found.last_transition_time.timestamp() + 1
        return Waiting(
            pod,
            record,
            meta.uid,
            meta.resource_version,
            meta.creation_timestamp.timestamp(),
            since,
            awaits_claim=bool(_FOR_A_CLAIM.search(found.message)),
            nominated=bool(self.status.nominated_node_name),
        )


UNSCHEDULED = Resource(
    "Pod", "/api/v1/pods", _Shape, namespaced=True, fields="spec.nodeName=,status.phase=Pending", sparse=True
)

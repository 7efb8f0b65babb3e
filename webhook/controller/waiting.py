"""Pods that have no node yet, as the controller follows them."""

import re
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from webhook.cluster.resources import Resource
from webhook.engine.basics.reasons import Reason
from webhook.engine.pod import Metadata, Pod, PodSpec, View
from webhook.engine.record.record import RECORD, Record, record_of
from webhook.fleet.pod_status import PodStatus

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


class _Shape(View, frozen=True):
    metadata: _Metadata = _Metadata()
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    def keep(self) -> Waiting | None:
        meta, found = self.metadata, self.status.condition("PodScheduled", "False")
        if not (found and found.last_transition_time and meta.creation_timestamp):
            return None
        if meta.deletion_timestamp or found.reason != "Unschedulable":
            return None
        notes = meta.annotations and {
            key: text if key == RECORD else text[:1024] for key, text in meta.annotations.items()
        }
        pod = Pod(self.spec, replace(meta, annotations=notes))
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

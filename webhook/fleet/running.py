"""All pods of a cluster, in little memory: replicas share what they have in common, and that is kept encoded."""

import sys
from collections.abc import Collection
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from webhook.cluster.api import UNFINISHED
from webhook.cluster.resources import Resource
from webhook.engine.peerpods.vm_size import HYPERVISOR
from webhook.engine.pod import Metadata, Pod, PodSpec, View
from webhook.engine.steps.skip import MIRROR
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.slots import DELETION_COST, owner_of
from webhook.fleet.location import Location
from webhook.fleet.owners import WorkloadName, edited_owner
from webhook.fleet.protection import MARKS
from webhook.fleet.submitted import as_submitted

_READ = ("poolfit.dev/", HYPERVISOR, MIRROR, DELETION_COST, *MARKS)
_decode = msgspec.msgpack.Decoder(Pod).decode


class Template(Struct, frozen=True, eq=False, weakref=True):
    """A pod without its node, its name and the annotations that no decision reads."""

    encoded: bytes
    workload: WorkloadName
    owner: str


class Decoded(NamedTuple):
    given: Pod
    submitted: Pod
    location: Location


@lru_cache(maxsize=256)
def decoded(template: Template) -> Decoded:
    pod = _decode(template.encoded)
    return Decoded(pod, as_submitted(pod, {}) if not pod.spec.node_name else pod, Location.of(pod))


class Running(Struct, frozen=True, gc=False):
    template: Template
    name: str
    uid: str
    node: str | None
    created: int
    ready: bool
    stops_by: int
    """When the grace period of a terminating pod ends. 0 for any other pod."""

    @property
    def namespace(self) -> str:
        return self.template.workload.namespace


class _Metadata(Metadata, frozen=True):
    uid: str = ""
    creation_timestamp: datetime | None = None
    managed_fields: msgspec.Raw = msgspec.Raw()


class _Condition(View, frozen=True):
    type: str = ""
    status: str = ""


class _Status(View, frozen=True):
    conditions: list[_Condition] | None = None


_READY = _Condition("Ready", "True")
_templates: WeakValueDictionary[bytes, Template] = WeakValueDictionary()


def annotations_read_by(policy: Policy) -> frozenset[str]:
    return frozenset(attribute.key for attribute in policy.rules.attributes.values())


def running_pods(annotations: Collection[str]) -> Resource[Running]:
    """`annotations` are the keys to keep beside poolfit's own. A network plugin's differ on every pod."""

    class Shape(View, frozen=True):
        metadata: _Metadata = _Metadata()
        spec: PodSpec = PodSpec()
        status: _Status = _Status()

        def keep(self) -> Running:
            meta, node = self.metadata, self.spec.node_name
            kept = {k: v for k, v in (meta.annotations or {}).items() if k in annotations or k.startswith(_READ)}
            # The scheduler's binding leaves nothing in managedFields, so an entry there is the author's own nodeName.
            spec = self.spec if b'"f:nodeName"' in bytes(meta.managed_fields) else replace(self.spec, node_name=None)
            created = int(meta.creation_timestamp.timestamp()) if meta.creation_timestamp else 0
            return Running(
                _template(spec, meta, kept),
                meta.name or "",
                meta.uid,
                node and sys.intern(node),
                created,
                _READY in (self.status.conditions or ()),
                int(datetime.fromisoformat(meta.deletion_timestamp).timestamp()) if meta.deletion_timestamp else 0,
            )

    return Resource("Pod", "/api/v1/pods", Shape, True, UNFINISHED)


def _template(spec: PodSpec, meta: Metadata, annotations: dict[str, str]) -> Template:
    owner, namespace = owner_of(Pod(spec, meta)), sys.intern(meta.namespace or "")
    name = meta.name if owner is None or owner.kind == "StatefulSet" else None  # Such a name holds the ordinal.
    shared = Metadata(name, None, namespace, meta.labels, annotations, meta.owner_references)
    encoded = msgspec.msgpack.encode(_without_nulls(msgspec.to_builtins(Pod(spec, shared))))
    if (template := _templates.get(encoded)) is None:
        workload = edited_owner(WorkloadName("Pod", namespace, meta.name or ""), meta)
        template = _templates[encoded] = Template(encoded, workload, sys.intern(owner.uid) if owner else "")
    return template


def _without_nulls(data: object) -> object:
    if isinstance(data, dict):
        return {key: _without_nulls(value) for key, value in data.items() if value is not None}
    return [_without_nulls(each) for each in data] if isinstance(data, list) else data

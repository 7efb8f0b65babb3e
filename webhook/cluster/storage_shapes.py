"""The fields that are decoded of claims, volumes and storage classes, and what is kept of them."""

from collections.abc import Iterable
from functools import lru_cache

import msgspec

from webhook.cluster.shapes import Shape
from webhook.engine.nodes.node_kind import ZONE
from webhook.engine.nodes.selectors import AnyOf, of_terms
from webhook.engine.nodes.storage import Claim, StorageClass
from webhook.engine.nodes.volumes import Vacancy, Volume
from webhook.engine.pod import ClaimSpec, ClaimTemplate, Expression, Metadata, Terms, View
from webhook.engine.quantity import Quantity

_REGION = "topology.kubernetes.io/region"
# Old volumes have the beta labels, which the scheduler also takes for the stable ones that newer nodes have.
_STABLE = {"failure-domain.beta.kubernetes.io/zone": ZONE, "failure-domain.beta.kubernetes.io/region": _REGION}
_DEFAULT_MARKS = tuple(f"storageclass.{beta}kubernetes.io/is-default-class" for beta in ("", "beta."))


def _stable(expressions: Iterable[Expression]) -> list[Expression]:
    return [Expression(_STABLE.get(each.key, each.key), each.operator or "In", each.values) for each in expressions]


@lru_cache(maxsize=256)
def _shared(encoded: bytes) -> list[AnyOf]:
    """Returns one shared object for equal topologies, since thousands of volumes are in the same few zones."""
    return msgspec.msgpack.decode(encoded, type=list[AnyOf])


class ClaimShape(Shape, frozen=True):
    spec: ClaimSpec = ClaimSpec()

    def keep(self) -> Claim:
        return Claim.of(ClaimTemplate(self.metadata, self.spec))


class _VolumeAffinity(View, frozen=True):
    required: Terms = Terms()


class _ClaimRef(View, frozen=True):
    namespace: str = ""
    name: str = ""


class _VolumeSpec(View, frozen=True):
    node_affinity: _VolumeAffinity = _VolumeAffinity()
    storage_class_name: str = ""
    capacity: dict[str, Quantity] = {}
    access_modes: frozenset[str] = frozenset()
    volume_mode: str = "Filesystem"
    claim_ref: _ClaimRef | None = None


class _VolumeStatus(View, frozen=True):
    phase: str = ""


class VolumeShape(Shape, frozen=True):
    spec: _VolumeSpec = _VolumeSpec()
    status: _VolumeStatus = _VolumeStatus()

    def keep(self) -> Volume:
        spec, labels, claim = self.spec, self.metadata.labels or {}, self.spec.claim_ref
        nodes: list[AnyOf] = []
        if terms := spec.node_affinity.required.node_selector_terms:
            nodes.append([_stable(expressions) for expressions in of_terms(terms)])
        if keys := [key for key in (ZONE, _REGION, *_STABLE) if key in labels]:
            nodes.append([_stable(Expression(key, "In", labels[key].split("__")) for key in keys)])
        nodes = _shared(msgspec.msgpack.encode(nodes))
        if self.status.phase in ("Bound", "Released", "Failed"):
            return Volume(nodes)
        size, kept_for = spec.capacity.get("storage", 0), f"{claim.namespace}/{claim.name}" if claim else ""
        return Volume(
            nodes, Vacancy(spec.storage_class_name, size, labels, spec.access_modes, spec.volume_mode, kept_for)
        )


class _Topology(View, frozen=True):
    match_label_expressions: list[Expression] = []


class _Dated(Metadata, frozen=True):
    creation_timestamp: str | None = None


class ClassShape(View, frozen=True):
    metadata: _Dated = _Dated()
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: list[_Topology] | None = None

    def keep(self) -> StorageClass:
        allowed = [_stable(topology.match_label_expressions) for topology in self.allowed_topologies or ()]
        is_default = any((self.metadata.annotations or {}).get(mark) == "true" for mark in _DEFAULT_MARKS)
        return StorageClass(
            [allowed] if allowed else [],
            binds_at_once=self.volume_binding_mode != "WaitForFirstConsumer",
            provisions=self.provisioner != "kubernetes.io/no-provisioner",
            default_since=(self.metadata.creation_timestamp or "") if is_default else None,
        )

"""The fields that are decoded of claims, volumes and storage classes, and what is kept of them."""

import sys
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache

import msgspec

from webhook.cluster.shapes import Shape
from webhook.engine.nodes.node import Drivers
from webhook.engine.nodes.node_kind import ZONE
from webhook.engine.nodes.selectors import AnyOf, of_terms
from webhook.engine.nodes.storage import Claim, StorageClass
from webhook.engine.nodes.volumes import Vacancy, Volume
from webhook.engine.pod import ClaimSpec, ClaimTemplate, CsiSource, Expression, Metadata, Terms, View
from webhook.engine.quantity import Quantity

_REGION = "topology.kubernetes.io/region"
# The scheduler reads these beta keys as the stable ones, but only in labels and for built-in volume types.
_STABLE = {"failure-domain.beta.kubernetes.io/zone": ZONE, "failure-domain.beta.kubernetes.io/region": _REGION}
_DEFAULT_MARKS = tuple(f"storageclass.{beta}kubernetes.io/is-default-class" for beta in ("", "beta."))


def _read(expressions: Iterable[Expression], *, as_stable: bool) -> list[Expression]:
    keys = _STABLE if as_stable else {}
    return [Expression(keys.get(each.key, each.key), each.operator or "In", each.values) for each in expressions]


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
    csi: CsiSource | None = None
    aws_elastic_block_store: View | None = None
    gce_persistent_disk: View | None = None
    azure_disk: View | None = None
    cinder: View | None = None
    vsphere_volume: View | None = None

    @property
    def is_built_in(self) -> bool:
        disks = (
            self.aws_elastic_block_store,
            self.gce_persistent_disk,
            self.azure_disk,
            self.cinder,
            self.vsphere_volume,
        )
        return any(each is not None for each in disks)


class _VolumeStatus(View, frozen=True):
    phase: str = ""


class VolumeShape(Shape, frozen=True):
    spec: _VolumeSpec = _VolumeSpec()
    status: _VolumeStatus = _VolumeStatus()

    def keep(self) -> Volume:
        spec, labels, claim = self.spec, self.metadata.labels or {}, self.spec.claim_ref
        nodes: list[AnyOf] = []
        if terms := spec.node_affinity.required.node_selector_terms:
            nodes.append([_read(expressions, as_stable=spec.is_built_in) for expressions in of_terms(terms)])
        if keys := [key for key in (ZONE, _REGION, *_STABLE) if key in labels]:
            nodes.append([_read((Expression(key, "In", labels[key].split("__")) for key in keys), as_stable=True)])
        nodes, driver = _shared(msgspec.msgpack.encode(nodes)), sys.intern(spec.csi.driver) if spec.csi else ""
        if self.status.phase in ("Bound", "Released", "Failed"):
            return Volume(nodes, driver=driver)
        size, kept_for = spec.capacity.get("storage", 0), f"{claim.namespace}/{claim.name}" if claim else ""
        return Volume(
            nodes, Vacancy(spec.storage_class_name, size, labels, spec.access_modes, spec.volume_mode, kept_for), driver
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
        is_built_in = self.provisioner.startswith("kubernetes.io/")
        allowed = [_read(each.match_label_expressions, as_stable=is_built_in) for each in self.allowed_topologies or ()]
        is_default = any((self.metadata.annotations or {}).get(mark) == "true" for mark in _DEFAULT_MARKS)
        return StorageClass(
            [allowed] if allowed else [],
            binds_at_once=self.volume_binding_mode != "WaitForFirstConsumer",
            provisions=self.provisioner != "kubernetes.io/no-provisioner",
            default_since=(self.metadata.creation_timestamp or "") if is_default else None,
            provisioner=self.provisioner,
        )


class _Driver(View, frozen=True):
    name: str = ""


class _CsiNodeSpec(View, frozen=True):
    drivers: list[_Driver] | None = None


class CsiNodeShape(View, frozen=True):
    metadata: _Dated = _Dated()
    spec: _CsiNodeSpec = _CsiNodeSpec()

    def keep(self) -> Drivers:
        made = self.metadata.creation_timestamp
        names = frozenset(sys.intern(each.name) for each in self.spec.drivers or ())
        return Drivers(names, datetime.fromisoformat(made).timestamp() if made else 0)

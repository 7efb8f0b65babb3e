"""The fields that are decoded of each kind of object, and what is kept of them."""

import sys
from collections.abc import Mapping

from msgspec.structs import replace

from webhook.cluster.api import LAST_APPLIED
from webhook.engine.nodes.node import Node
from webhook.engine.nodes.selectors import of_selector
from webhook.engine.nodes.taints import CORDON, Taint
from webhook.engine.pod import LabelSelector, Metadata, Namespace, Pod, PodSpec, View
from webhook.engine.quantity import Quantity, Resources, parse_resources
from webhook.engine.size import pod_size
from webhook.engine.snapshot.snapshot import Scope
from webhook.engine.steps.skip import MIRROR

_NO_FEATURES: frozenset[str] = frozenset()


class Shape(View, frozen=True):
    metadata: Metadata = Metadata()


def _shared(entries: Mapping[str, str] | None) -> dict[str, str]:
    """Interns the entries, since thousands of objects repeat the same few keys and values."""
    return {sys.intern(key): sys.intern(value) for key, value in (entries or {}).items() if key != LAST_APPLIED}


class NamespaceShape(Shape, frozen=True):
    def keep(self) -> Namespace:
        meta = self.metadata
        return Namespace.of(sys.intern(meta.name or ""), _shared(meta.labels), _shared(meta.annotations))


class _NodeSpec(View, frozen=True):
    taints: list[Taint] | None = None
    unschedulable: bool = False


class _NodeStatus(View, frozen=True):
    allocatable: dict[str, Quantity] | None = None
    declared_features: frozenset[str] | None = None


class NodeShape(Shape, frozen=True):
    spec: _NodeSpec = _NodeSpec()
    status: _NodeStatus = _NodeStatus()

    def keep(self) -> Node:
        room, taints = parse_resources(self.status.allocatable or {}), tuple(self.spec.taints or ())
        if self.spec.unschedulable and CORDON not in taints:  # The scheduler takes a cordon for this taint.
            taints += (CORDON,)
        features = self.status.declared_features or _NO_FEATURES
        return Node(self.metadata.name or "", _shared(self.metadata.labels), taints, room, features)


class _DeviceClassSpec(View, frozen=True):
    extended_resource_name: str | None = None


class DeviceClassShape(Shape, frozen=True):
    spec: _DeviceClassSpec = _DeviceClassSpec()

    def keep(self) -> str | None:
        return self.spec.extended_resource_name


class _Templated(View, frozen=True):
    template: Pod


class DaemonSetShape(Shape, frozen=True, kw_only=True):
    spec: _Templated

    def keep(self) -> Pod:
        pod_size(self.spec.template.spec)  # Raises ValueError for a bad quantity.
        return self.spec.template


class PodShape(Shape, frozen=True):
    spec: PodSpec = PodSpec()

    def keep(self) -> tuple[str, Resources] | None:
        """Returns the node and the size of a static pod, which takes room as a DaemonSet's pod does, or else None."""
        is_static = MIRROR in (self.metadata.annotations or ())
        return (self.spec.node_name or "", pod_size(self.spec)) if is_static else None


class _LimitItem(View, frozen=True):
    type: str = ""
    default_request: dict[str, Quantity] = {}
    default: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    min: dict[str, Quantity] = {}


class _Limits(View, frozen=True):
    limits: list[_LimitItem] = []


class LimitRangeShape(Shape, frozen=True):
    spec: _Limits = _Limits()

    def keep(self) -> dict[str, Quantity]:
        """The requests that a container gets where it has none, as the API server fills them in."""
        requests: dict[str, Quantity] = {}
        for item in self.spec.limits:
            if item.type == "Container":
                requests |= item.min | item.max | item.default | item.default_request
        parse_resources(requests)  # Raises ValueError for a bad quantity.
        return requests


class _Overhead(View, frozen=True):
    pod_fixed: dict[str, Quantity] | None = None


class RuntimeClassShape(Shape, frozen=True):
    overhead: _Overhead = _Overhead()
    scheduling: PodSpec = PodSpec()

    def keep(self) -> PodSpec:
        """Returns what the RuntimeClass adds to a pod."""
        parse_resources(self.overhead.pod_fixed or {})  # Raises ValueError for a bad quantity.
        return replace(self.scheduling, overhead=self.overhead.pod_fixed)


class _Webhook(View, frozen=True):
    name: str = ""
    namespace_selector: LabelSelector = LabelSelector()
    object_selector: LabelSelector = LabelSelector()


class WebhookConfigurationShape(Shape, frozen=True):
    webhooks: list[_Webhook] | None = None

    def keep(self) -> Scope:
        webhook = (self.webhooks or [_Webhook()])[0]
        pods = of_selector(webhook.object_selector)
        return Scope([of_selector(webhook.namespace_selector)], [pods] if any(pods) else [], webhook.name)

"""The kinds of object that poolfit reads: where each is listed, and into what it is decoded."""

from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from webhook.cluster import node_pool_shape, shapes, storage_shapes
from webhook.engine.pod import Metadata

Kept = TypeVar("Kept", covariant=True)
MOST_KEPT_BYTES = 64 * 1024
"""Of one object that a team can write, so that no team can fill poolfit's memory with a few."""


class Listed(Protocol[Kept]):
    @property
    def metadata(self) -> Metadata: ...

    def keep(self) -> Kept:
        """Raises ValueError for an object that makes no sense, such as one of an absurd size."""


@dataclass(frozen=True, eq=False)
class Resource(Generic[Kept]):
    kind: str
    path: str
    shape: type[Listed[Kept]]
    namespaced: bool = False
    fields: str = ""
    labels: str = ""
    """`fields` and `labels` are selectors that limit which objects are listed and watched."""
    sparse: bool = False
    """Whether the selectors pick few of very many objects, so that to fill one page etcd must read them all."""
    optional: bool = False
    """Whether decisions do without it, and raise no doubt, if the cluster has no such kind or refuses to list it."""

    @property
    def plural(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def group(self) -> str:
        return self.path.split("/")[2] if self.path.startswith("/apis/") else ""

    @property
    def query(self) -> dict[str, str]:
        return {"fieldSelector": self.fields, "labelSelector": self.labels}

    def path_in(self, namespace: str) -> str:
        scope = f"/namespaces/{namespace}" if self.namespaced and namespace else ""
        return f"{self.path.rpartition('/')[0]}{scope}/{self.plural}"

    def path_of(self, key: str) -> str:
        namespace, _, name = key.rpartition("/")
        return f"{self.path_in(namespace)}/{name}"

    def key(self, metadata: Metadata, default_namespace: str = "") -> str:
        name = metadata.name or ""
        return f"{metadata.namespace or default_namespace}/{name}" if self.namespaced else name


NAMESPACES = Resource("Namespace", "/api/v1/namespaces", shapes.NamespaceShape)
NODES = Resource("Node", "/api/v1/nodes", shapes.NodeShape)
DAEMONSETS = Resource("DaemonSet", "/apis/apps/v1/daemonsets", shapes.DaemonSetShape, namespaced=True)
WEBHOOKS = Resource(
    "MutatingWebhookConfiguration",
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
    shapes.WebhookConfigurationShape,
)
PODS = Resource("Pod", "/api/v1/pods", shapes.PodShape, namespaced=True)
LIMIT_RANGES = Resource("LimitRange", "/api/v1/limitranges", shapes.LimitRangeShape, namespaced=True)
RUNTIME_CLASSES = Resource("RuntimeClass", "/apis/node.k8s.io/v1/runtimeclasses", shapes.RuntimeClassShape)
CLAIMS = Resource("PersistentVolumeClaim", "/api/v1/persistentvolumeclaims", storage_shapes.ClaimShape, namespaced=True)
VOLUMES = Resource("PersistentVolume", "/api/v1/persistentvolumes", storage_shapes.VolumeShape)
STORAGE_CLASSES = Resource("StorageClass", "/apis/storage.k8s.io/v1/storageclasses", storage_shapes.ClassShape)
CSI_NODES = Resource("CSINode", "/apis/storage.k8s.io/v1/csinodes", storage_shapes.CsiNodeShape, optional=True)
NODE_POOLS = Resource("NodePool", "/apis/karpenter.sh/v1/nodepools", node_pool_shape.NodePoolShape, optional=True)
DEVICE_CLASSES = Resource(
    "DeviceClass", "/apis/resource.k8s.io/v1/deviceclasses", shapes.DeviceClassShape, optional=True
)

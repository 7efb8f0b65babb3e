"""A cluster's objects, whether from informers, from one listing or from files, and the snapshot that they make."""

from collections.abc import Collection
from copy import copy
from typing import Any

from webhook.cluster.api import Api, ClusterError
from webhook.cluster.informer import list_all
from webhook.cluster.installation import WEBHOOK, Installation
from webhook.cluster.resources import (
    CLAIMS,
    CSI_NODES,
    DEVICE_CLASSES,
    LIMIT_RANGES,
    NAMESPACES,
    NODE_POOLS,
    NODES,
    RUNTIME_CLASSES,
    STORAGE_CLASSES,
    VOLUMES,
    WEBHOOKS,
    Kept,
    Resource,
)
from webhook.documents.objects import Found
from webhook.engine.nodes.node import Node
from webhook.engine.nodes.node_pool import NodePool
from webhook.engine.nodes.storage import Storage
from webhook.engine.nodes.volumes import FreeVolumes
from webhook.engine.snapshot.node_index import NodeIndex
from webhook.engine.snapshot.snapshot import Help, Snapshot

STORAGE: tuple[Resource[Any], ...] = (CLAIMS, VOLUMES, STORAGE_CLASSES)
FOR_DECISIONS: tuple[Resource[Any], ...] = (NAMESPACES, NODES, *STORAGE, CSI_NODES, NODE_POOLS, DEVICE_CLASSES)
FOR_PREVIEWS: tuple[Resource[Any], ...] = (*FOR_DECISIONS, LIMIT_RANGES, RUNTIME_CLASSES, WEBHOOKS)
"""A preview must also do what the API server does before it calls the webhook."""


class Objects:
    def __init__(self, resources: Collection[Resource[Any]] = FOR_PREVIEWS, default_namespace: str = "default") -> None:
        self._resources = {resource.kind: resource for resource in resources}
        self.default_namespace = default_namespace
        self.known: dict[Resource[Any], dict[str, Any]] = {}
        self.unseen: list[Resource[Any]] = []
        """The resources that the cluster refused to list."""
        self._refused_optional: list[Resource[Any]] = []

    def __getitem__(self, resource: Resource[Kept]) -> dict[str, Kept]:
        """Returns the objects of a resource by name, or by `namespace/name`. It is empty if none is known."""
        return self.known.get(resource, {})

    def copy(self) -> "Objects":
        other = copy(self)
        other.known = {resource: dict(known) for resource, known in self.known.items()}
        return other

    def read(self, api: Api, required: Collection[Resource[Any]] = (), namespace: str = "") -> None:
        """Whatever is not required stays unknown if the user may not list it. With a namespace, others are left out."""
        for resource in self._resources.values():
            try:
                if namespace and resource is NAMESPACES:  # A role in a namespace can allow this, and never a list.
                    self.add(Found(api.get(resource.path_of(namespace)), api.host))
                else:
                    self.known[resource] = list_all(api, resource, {}, namespace)[0]
            except ClusterError as error:
                if resource.optional and error.status in (403, 404):
                    # A kind that the cluster does not have is refused too, but its group is not in discovery.
                    if error.status == 403 and api.find(resource.path.rpartition("/")[0]):
                        self._refused_optional.append(resource)
                    continue
                if resource in required or error.status != 403:
                    raise
                self.unseen.append(resource)

    def add(self, found: Found) -> bool:
        """Keeps the object in place of any earlier one of its name, and returns whether its kind is wanted."""
        resource = self._resources.get(found.kind)
        # The group matters, as Longhorn has a kind Node too. Old manifests have DaemonSets in the group `extensions`.
        if resource is None or found.group not in (None, resource.group, "extensions"):
            return False
        shape = found.read(resource.shape)
        try:
            kept = shape.keep()
            if isinstance(kept, Node | NodePool):
                kept.check()
        except ValueError as error:
            raise found.error(str(error)) from None
        self.known.setdefault(resource, {})[resource.key(shape.metadata, self.default_namespace)] = kept
        return True

    def notes(self) -> list[str]:
        unseen = ", ".join(resource.plural for resource in (*self.unseen, *self._refused_optional))
        return [f"Left out of account, for lack of the right to list them: {unseen}."] if unseen else []

    def node_index(self, earlier: NodeIndex | None = None) -> NodeIndex | None:
        if NODES not in self.known and not self[NODE_POOLS]:
            return None
        nodes, pools = list(self[NODES].values()), list(self[NODE_POOLS].values())
        return None if NODES in self.unseen else NodeIndex(nodes, earlier, pools, self[CSI_NODES])

    def _free_volumes(self) -> FreeVolumes:
        named = {claim.volume for claim in list(self[CLAIMS].values())}
        return FreeVolumes(volume for name, volume in list(self[VOLUMES].items()) if name not in named)

    def snapshot(
        self, installation: Installation | None = None, nodes: NodeIndex | None = None, free: FreeVolumes | None = None
    ) -> Snapshot:
        """Without the installation's own configuration, the webhook is taken to be registered as it is shipped."""
        scope = None
        if installation:
            renamed = (each for each in self[WEBHOOKS].values() if each.webhook == WEBHOOK)
            scope = self[WEBHOOKS].get(installation.webhook_config) or next(renamed, installation.shipped_scope)
        unseen = [resource for resource in FOR_DECISIONS if resource in self.unseen]
        # Among files that describe a cluster, a claim that is missing is one that does not exist yet.
        has_storage = not self.known.keys().isdisjoint((NODES, *STORAGE)) and set(unseen).isdisjoint(STORAGE)
        return Snapshot(
            self[NAMESPACES],
            scope,
            nodes or self.node_index(),
            Storage(self[CLAIMS], self[VOLUMES], self[STORAGE_CLASSES], free or self._free_volumes())
            if has_storage
            else None,
            unseen=tuple(resource.plural for resource in unseen),
            help=Help.REMAKING,  # A preview assumes that the controller runs.
            device_resources=frozenset(filter(None, list(self[DEVICE_CLASSES].values()))),
        )

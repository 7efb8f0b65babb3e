"""What is known of a cluster. cluster/objects.py builds it, alike from watches, from one listing and from files."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from webhook.engine.nodes.selectors import AnyOf, matches
from webhook.engine.nodes.storage import Storage
from webhook.engine.pod import Namespace
from webhook.engine.snapshot.arrivals import Arrivals
from webhook.engine.snapshot.detours import Detour, Key
from webhook.engine.snapshot.node_index import NodeIndex
from webhook.engine.snapshot.retries import ChooseRetry
from webhook.engine.tiers.slots import SlotGroup

ChooseSlot = Callable[[SlotGroup, int | None], int | None]
"""Returns the slot that a pod already has, else its group's lowest free one, or None if the group cannot be seen."""

PAUSED = "poolfit.dev/paused"


class Help(Enum):
    """What a controller can do for a pod that waits."""

    NONE = auto()
    PAUSED = auto()
    TOLERATIONS = auto()
    REMAKING = auto()
    """It can also have the pod made again by its owner."""


def is_paused(namespace: Namespace | None) -> bool:
    return namespace is not None and namespace.annotations.get(PAUSED, "").strip().lower() == "true"


class Scope(Struct, frozen=True):
    """The webhook's selectors, for namespaces and for pods."""

    namespaces: Sequence[AnyOf] = ()
    pods: Sequence[AnyOf] = ()
    webhook: str = ""


class Snapshot(Struct, frozen=True):
    namespaces: Mapping[str, Namespace] = {}
    scope: Scope | None = None
    """None means that every pod is in scope, as in the server, which sees only the pods that it is called for."""
    nodes: NodeIndex | None = None
    storage: Storage | None = None
    choose_slot: ChooseSlot | None = None
    """`nodes`, `storage` and `choose_slot` are each None when that part of the cluster is unknown."""
    unseen: tuple[str, ...] = ()
    """The kinds of object that could not be listed. It is empty when there is no cluster to ask."""
    help: Help = Help.TOLERATIONS
    """Without a cluster no detour could be followed, but a controller may still add tolerations."""
    detours: Mapping[Key, Detour] = {}
    short: Mapping[str, int] = {}
    """The tiers that cannot get another node, each with the time since which that is so."""
    arrivals: Arrivals = {}
    choose_retry: ChooseRetry | None = None
    device_resources: frozenset[str] = frozenset()
    """The extended resources that a DeviceClass serves through dynamic resource allocation."""

    def namespace(self, name: str) -> Namespace:
        return self.namespaces.get(name) or Namespace.of(name)

    def as_usual(self) -> "Snapshot":
        """Detours and shortages say where a pod may go meanwhile, and not where it belongs."""
        return replace(self, detours={}, short={})

    def help_in(self, namespace: str) -> Help:
        return Help.PAUSED if is_paused(self.namespaces.get(namespace)) else self.help

    def within(self, name: str) -> tuple[Namespace, "Snapshot"]:
        """Returns the namespace and a snapshot for its pods, so that the namespace selector is matched only once."""
        namespace, scope = self.namespace(name), self.scope
        if scope and matches(scope.namespaces, namespace.labels):
            return namespace, replace(self, scope=Scope(pods=scope.pods) if scope.pods else None)
        return namespace, self

    def calls_webhook(self, namespace: Namespace, pod_labels: Mapping[str, str]) -> bool:
        scope = self.scope
        return scope is None or (matches(scope.namespaces, namespace.labels) and matches(scope.pods, pod_labels))


NO_CLUSTER = Snapshot()

"""Keeps what a census needs current, by watches."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from webhook.cluster.api import Api
from webhook.cluster.informer import Informer
from webhook.cluster.live import LiveCluster
from webhook.cluster.objects import Objects
from webhook.cluster.resources import LIMIT_RANGES, NAMESPACES, NODES, RUNTIME_CLASSES, Resource
from webhook.engine.snapshot.snapshot import Snapshot
from webhook.engine.tiers.policy import Policy
from webhook.fleet.census import Census
from webhook.fleet.running import annotations_read_by, running_pods


class LiveCensus:
    def __init__(self, api: Api, cluster: LiveCluster, policy: Policy) -> None:
        self.annotations = annotations_read_by(policy)
        """Pods are kept without other annotations, so a policy that reads others needs a new census."""
        self._pods = Informer(api, running_pods(self.annotations))
        self._own: dict[Resource[Any], Informer[Any]] = {
            each: Informer(api, each) for each in (LIMIT_RANGES, RUNTIME_CLASSES)
        }
        self._cluster = cluster

    def start(self, start: Callable[[str, Callable[[], None]], None], stop: threading.Event) -> None:
        start("running pods", partial(self._pods.run, stop))
        for resource, informer in self._own.items():
            start(resource.plural, partial(informer.run, stop))

    @property
    def needed(self) -> list[Informer[Any]]:
        """Namespaces are among these, as a pause must not go unseen."""
        return [self._pods, self._cluster.informers[NODES], self._cluster.informers[NAMESPACES]]

    @property
    def is_current(self) -> bool:
        has_tried = all(each.lists or each.fault for each in self._own.values())
        return has_tried and all(each.watching for each in self.needed) and not self._cluster.awaited()

    def take(self, snapshot: Snapshot, policy: Policy) -> Census:
        objects, informers = Objects(), self._own | {NODES: self._cluster.informers[NODES]}
        objects.known = {resource: dict(each.known or {}) for resource, each in informers.items()}
        return Census(list((self._pods.known or {}).values()), objects, snapshot, policy)

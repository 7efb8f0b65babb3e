"""The server's snapshot: kept current by informers, and completed by a look-up where a watch is behind."""

import asyncio
import logging
import re
import threading
import time
from collections import ChainMap
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from webhook.cluster.api import Api, ClusterError
from webhook.cluster.informer import Informer
from webhook.cluster.objects import FOR_DECISIONS, Objects
from webhook.cluster.resources import CLAIMS, NAMESPACES, NODES, VOLUMES, Resource
from webhook.cluster.siblings import SPLIT_PODS, Siblings
from webhook.engine.nodes.storage import MOST_CLAIMS
from webhook.engine.pod import Namespace
from webhook.engine.snapshot.node_index import NodeIndex
from webhook.engine.snapshot.snapshot import Snapshot

log = logging.getLogger(__name__)

LOOKUP_SECONDS = 1.0  # All the look-ups for one pod share this limit, which is well inside the webhook's timeout.
_MOST_LOOKUPS = 256
_PATIENCE_SECONDS = 5  # A new replica waits this long for a failing API server, and then serves without it.
_REST = 30  # After grouping the nodes, the thread rests this many times as long, to leave the CPU to reviews.
_KEY = re.compile(r"([a-z0-9-]{1,63}/)?[a-z0-9][a-z0-9.-]{0,252}")

_Found = dict[Resource[Any], dict[str, Any]]
_Start = Callable[[str, Callable[[], None]], None]


class LiveCluster:
    def __init__(self, api: Api, has_splits: Callable[[], bool]) -> None:
        self.siblings: Siblings | None = None
        """None unless the policy has a split."""
        self._has_splits = has_splits
        self._siblings_stop = threading.Event()
        self.informers: dict[Resource[Any], Informer[Any]] = {
            resource: Informer(api, resource) for resource in FOR_DECISIONS
        }
        self.snapshot = Snapshot(unseen=tuple(resource.plural for resource in FOR_DECISIONS))
        self._api = api
        self._started = time.monotonic()
        self._lookups: dict[str, Future[_Found]] = {}
        self._threads = ThreadPoolExecutor(4, "lookup")

    def run(self, stop: threading.Event, start: _Start) -> None:
        """Keeps the snapshot current. `start` runs a named job on a thread, and reports it if it dies."""
        for resource, informer in self.informers.items():
            start(resource.plural, partial(informer.run, stop))
        built_from, kinds, pause = None, None, 0.0
        while not stop.wait(max(pause, 0.02)):
            self._follow_siblings(start)
            # A snapshot shares the informers' own maps, so only a new list or a changed node calls for a new one.
            state = (self.informers[NODES].changes, [(each, each.lists) for each in self.informers.values()])
            started, pause = time.thread_time(), 0.0
            if state != built_from:
                objects = Objects(FOR_DECISIONS)
                objects.known = {r: known for r, each in self.informers.items() if (known := each.known) is not None}
                objects.unseen = [resource for resource in self.informers if resource not in objects.known]
                kinds = NodeIndex(list(objects[NODES].values()), kinds)
                unseen = tuple(resource.plural for resource in objects.unseen)
                peek = self.siblings.peek if self.siblings else None
                self.snapshot = replace(objects.snapshot(nodes=kinds), unseen=unseen, choose_slot=peek)
                built_from = state
                pause = min((time.thread_time() - started) * _REST, 2)

    def _follow_siblings(self, start: _Start) -> None:
        if self._has_splits() and self.siblings is None:
            self.siblings, self._siblings_stop = Siblings(self._api), threading.Event()
            start(SPLIT_PODS.plural, partial(self.siblings.informer.run, self._siblings_stop))
            self.informers = {**self.informers, SPLIT_PODS: self.siblings.informer}
        elif self.siblings and not self._has_splits():
            self._siblings_stop.set()
            self.siblings, self.informers = None, {resource: self.informers[resource] for resource in FOR_DECISIONS}

    def awaited(self) -> str | None:
        """Names a kind whose first list is still worth waiting for. A partial view is better than no service."""
        patient = time.monotonic() - self._started < _PATIENCE_SECONDS
        namespaces = self.informers[NAMESPACES]
        for resource, informer in self.informers.items():
            if resource.plural in self.snapshot.unseen:
                # A starting API server refuses everything, so a refusal counts only once namespaces can be read.
                # An install that may never read them is broken, and must not replace replicas that work.
                lacks_right = namespaces.known is not None and informer.failed_at > namespaces.caught_up_at
                given_up = lacks_right if informer.refused else informer.fault and not patient
                if not given_up:
                    return resource.plural
        return None

    async def completed(self, namespace: str, claims: Sequence[str]) -> Snapshot:
        """Returns the snapshot with this namespace and these claims looked up. Concurrent pods share a call."""
        wanted: list[tuple[Resource[Any], str]] = [(CLAIMS, key) for key in claims[:MOST_CLAIMS]]
        if namespace not in self.snapshot.namespaces:
            wanted.insert(0, (NAMESPACES, namespace))
        lookups = [asyncio.wrap_future(lookup) for each in wanted if (lookup := self._look_up(*each))]
        done = (await asyncio.wait(lookups, timeout=LOOKUP_SECONDS))[0] if lookups else ()
        snapshot, results = self.snapshot, [lookup.result() for lookup in done]

        def over(resource: Resource[Any], known: Any) -> ChainMap[str, Any]:
            # Only the watch writes to the cache, so that a late look-up can never replace a newer object.
            return ChainMap(known, *(found[resource] for found in results if resource in found))

        namespaces, storage = over(NAMESPACES, snapshot.namespaces), snapshot.storage
        return replace(
            snapshot,
            namespaces={namespace: namespaces.get(namespace) or Namespace(namespace, readable=False)},
            storage=storage
            and replace(storage, claims=over(CLAIMS, storage.claims), volumes=over(VOLUMES, storage.volumes)),
        )

    def _look_up(self, resource: Resource[Any], key: str) -> Future[_Found] | None:
        lookup = self._lookups.get(key)
        if lookup is None and len(self._lookups) < _MOST_LOOKUPS and _KEY.fullmatch(key):
            lookup = self._lookups[key] = self._threads.submit(self._fetch, resource, key)
            lookup.add_done_callback(lambda _: self._lookups.pop(key, None))
        return lookup

    def _fetch(self, resource: Resource[Any], key: str) -> _Found:
        try:
            kept = (self.informers[resource].known or {}).get(key) or self._get(resource, key)
        except (ClusterError, ValueError) as error:
            log.warning("cannot read a %s: %s", resource.kind, error)
            return {}
        found = {resource: {key: kept}}
        return found | self._fetch(VOLUMES, kept.volume) if resource is CLAIMS and kept.volume else found

    def _get(self, resource: Resource[Any], key: str) -> Any:
        data = self._api.get(resource.path_of(key), timeout=LOOKUP_SECONDS)
        return msgspec.convert(data, resource.shape).keep()

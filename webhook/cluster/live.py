"""A snapshot that informers keep current, and that a look-up completes where a watch is behind."""

import asyncio
import logging
import re
import threading
import time
from collections import ChainMap
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from webhook.cluster import announcements, detours, replicas
from webhook.cluster.api import Api, ClusterError
from webhook.cluster.informer import Informer
from webhook.cluster.installation import Installation
from webhook.cluster.interruptions import JOB_PODS, Interruptions
from webhook.cluster.objects import FOR_DECISIONS, Objects
from webhook.cluster.resources import (
    CLAIMS,
    CSI_NODES,
    DEVICE_CLASSES,
    NAMESPACES,
    NODE_POOLS,
    NODES,
    VOLUMES,
    Resource,
)
from webhook.cluster.siblings import SPLIT_PODS, Siblings
from webhook.engine.nodes.storage import MOST_CLAIMS
from webhook.engine.pod import Namespace
from webhook.engine.snapshot.snapshot import Help, Snapshot, is_paused
from webhook.engine.tiers.policy import Policy

log = logging.getLogger(__name__)

LOOKUP_SECONDS = 1.0  # All the look-ups for one pod share this limit, which is well inside the webhook's timeout.
_MOST_LOOKUPS = 256
_PATIENCE_SECONDS = 5  # A new replica waits this long for a failing API server, and then serves without it.
_REST = 30  # After grouping the nodes, the thread rests this many times as long, to leave the CPU to reviews.
_KEY = re.compile(r"([a-z0-9-]{1,63}/)?[a-z0-9][a-z0-9.-]{0,252}")

_Found = dict[Resource[Any], dict[str, Any]]
_Follower = TypeVar("_Follower", Siblings, Interruptions)
_Start = Callable[[str, Callable[[], None]], None]


class LiveCluster:
    def __init__(
        self, api: Api, installation: Installation, policy: Callable[[], Policy], *, admits: bool = True
    ) -> None:
        """Only what `admits` pods needs to follow the pods of splits and of Jobs, and the moves."""
        self.siblings: Siblings | None = None
        self.interruptions: Interruptions | None = None
        """Each is None unless the policy has a split, or `retryOn`."""
        self.informers: dict[Resource[Any], Informer[Any]] = {
            resource: Informer(api, resource) for resource in FOR_DECISIONS
        }
        self.detours = Informer(api, stored := detours.detours_in(installation))
        self.snapshot = Snapshot(unseen=tuple(each.plural for each in FOR_DECISIONS if not each.optional))
        self.seen: tuple[int, tuple[str, ...]] = (0, ())
        """The version of the detours that the snapshot has, and the moves whose arrivals it has."""
        self._for_rescue: dict[Resource[Any], Informer[Any]] = {stored: self.detours}
        self._replicas = Informer(api, lease := replicas.replicas_in(installation))
        self._moves = Informer(api, moves := announcements.announcements_in(installation))
        self.informers[lease] = self._replicas
        if admits:
            self.informers[moves] = self._moves
        self._policy, self._admits, self._home = policy, admits, installation.namespace
        self._stops: dict[Resource[Any], threading.Event] = {}
        self._api = api
        self._started = time.monotonic()
        self._tried: set[Resource[Any]] = set()
        """The optional resources whose first list, whatever it gave, is in the snapshot."""
        self._built_from: dict[str, object] = {}
        self._lookups: dict[str, Future[_Found]] = {}
        self._threads = ThreadPoolExecutor(4, "lookup")

    def run(self, stop: threading.Event, start: _Start) -> None:
        """Keeps the snapshot current. `start` runs a named job on a thread, and reports it if it dies."""
        for resource, informer in self.informers.items():
            start(resource.plural, partial(informer.run, stop))
        resting_until, last = 0.0, None
        while not stop.wait(0.02):
            # Some of what a snapshot says depends on the time, so it is looked at once a second in any case.
            news = [(each.lists, each.changes, each.fault) for each in self.informers.values()]
            if (state := (news, self._policy(), int(time.monotonic()))) == last:
                continue
            if self._admits:
                self._follow_pods(start)
            if self._for_rescue and self._policy().rescue_after is not None:
                for resource, informer in self._for_rescue.items():
                    start(resource.plural, partial(informer.run, stop))
                self.informers, self._for_rescue = self.informers | self._for_rescue, {}
            snapshot, tried = self.snapshot, self._tried
            if time.monotonic() >= resting_until:
                started = time.thread_time()
                tried = {resource for resource, each in self.informers.items() if each.lists or each.fault}
                snapshot, last = self._rebuilt(snapshot), state
                resting_until = time.monotonic() + min((time.thread_time() - started) * _REST, 2)
            peek = self.siblings.peek if self.siblings else None
            unseen = tuple(each for each in snapshot.unseen if each != SPLIT_PODS.plural)
            unseen += (SPLIT_PODS.plural,) if self.siblings and self.siblings.informer.known is None else ()
            self._show(replace(snapshot, choose_slot=peek, unseen=unseen))
            self._tried = tried

    @property
    def replicas(self) -> replicas.Replicas:
        return (self._replicas.known or {}).get(replicas.NAME, replicas.Replicas())

    def reserving(self, snapshot: Snapshot) -> Snapshot:
        siblings, interruptions = self.siblings, self.interruptions
        return replace(
            snapshot,
            choose_slot=siblings.reserve if siblings else None,
            choose_retry=interruptions.reserve if interruptions else None,
        )

    def _show(self, snapshot: Snapshot) -> None:
        """Adds what poolfit's own processes tell each other."""
        stored, now = (self.detours.known or {}).get(detours.NAME, detours.Stored()), time.time()
        moves = [each for each in (self._moves.known or {}).get(announcements.NAME, ()) if now < each.until]
        help = Help.PAUSED if is_paused(snapshot.namespaces.get(self._home)) else self.replicas.help
        if help is Help.REMAKING and self.detours.known is None:  # No pod may count on a detour that goes unseen.
            help = Help.TOLERATIONS
        arrivals = {(each.workload[1], each.owner.uid): each.arrival for each in moves}
        short = self.replicas.short_under(self._policy().digest)
        self.snapshot = replace(snapshot, help=help, detours=stored.by_key, short=short, arrivals=arrivals)
        self.seen = int(stored.version or 0), tuple(each.id for each in moves)

    def watches(self) -> dict[str, tuple[int, bool]]:
        """Returns the size of each cache and whether its watch is up. An optional kind counts once it was listed."""
        followed = [(r, each) for r, each in self.informers.items() if each.known is not None or not r.optional]
        followed.sort(key=lambda pair: not pair[1].watching)  # Of two watches on one kind, one that is down counts.
        return {resource.plural: (len(each.known or ()), each.watching) for resource, each in followed}

    def _rebuilt(self, last: Snapshot) -> Snapshot:
        """A snapshot shares the informers' own maps, so only a new list or a change to an index needs a new one."""

        def state(*resources: Resource[Any]) -> object:
            return [(self.informers[each].lists, self.informers[each].changes) for each in resources]

        now = {
            "lists": ([self.informers[each].lists for each in FOR_DECISIONS], state(DEVICE_CLASSES)),
            # A new node is given some minutes to start its drivers, so time alone changes what the index says.
            "nodes": (state(NODES, CSI_NODES, NODE_POOLS), time.monotonic() // 60),
            "volumes": state(VOLUMES),
        }
        changed, self._built_from = {name for name in now if now[name] != self._built_from.get(name)}, now
        if not changed:
            return last
        objects = Objects(FOR_DECISIONS)
        objects.known = {r: known for r in FOR_DECISIONS if (known := self.informers[r].known) is not None}
        objects.unseen = [each for each in FOR_DECISIONS if not (each.optional or each in objects.known)]
        nodes = objects.node_index(last.nodes) if "nodes" in changed else last.nodes
        free = last.storage.free if last.storage and "volumes" not in changed else None
        return objects.snapshot(nodes=nodes, free=free)

    def _follow_pods(self, start: _Start) -> None:
        policy = self._policy()
        self.siblings = self._following(SPLIT_PODS, self.siblings, Siblings, policy.has_splits, start)
        self.interruptions = self._following(JOB_PODS, self.interruptions, Interruptions, policy.has_retries, start)

    def _following(
        self,
        pods: Resource[Any],
        now: _Follower | None,
        new: Callable[[Api], _Follower],
        is_needed: bool,
        start: _Start,
    ) -> _Follower | None:
        """Watches these pods only while the policy has a use for them."""
        if is_needed and now is None:
            now, self._stops[pods] = new(self._api), threading.Event()
            start(pods.labels, partial(now.informer.run, self._stops[pods]))
            self.informers = {**self.informers, pods: now.informer}
        elif now and not is_needed:
            self._stops.pop(pods).set()
            now, self.informers = None, {r: each for r, each in self.informers.items() if r is not pods}
        return now

    def awaited(self) -> str | None:
        """Names a kind whose first list is still worth waiting for. A partial view is better than no service."""
        patient = time.monotonic() - self._started < _PATIENCE_SECONDS
        namespaces = self.informers[NAMESPACES]
        for resource, informer in self.informers.items():
            if resource.optional and resource not in self._tried and patient:
                return resource.plural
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

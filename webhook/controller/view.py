"""What the controller knows of the cluster: what the webhook knows, the pods that wait, and what autoscalers say."""

import threading
from collections.abc import Callable
from dataclasses import replace as replace_field
from functools import partial
from typing import Any

from msgspec.structs import replace

from webhook.cluster.api import Api
from webhook.cluster.autoscalers import EVENTS, Word, last_words
from webhook.cluster.informer import Informer
from webhook.cluster.installation import Installation
from webhook.cluster.live import LiveCluster
from webhook.cluster.resources import NAMESPACES, WEBHOOKS
from webhook.controller.waiting import UNSCHEDULED
from webhook.engine.snapshot.snapshot import Help, Scope, Snapshot
from webhook.engine.tiers.policy import Policy
from webhook.runtime.jobs import Jobs

_NO_POD = Scope(namespaces=[[]])


class ClusterView:
    def __init__(self, api: Api, installation: Installation, policy: Callable[[], Policy]) -> None:
        self.pods = Informer(api, UNSCHEDULED)
        self.cluster = LiveCluster(api, installation, policy, admits=False)
        own = replace_field(WEBHOOKS, fields=f"metadata.name={installation.webhook_config}", optional=True)
        self._webhook = Informer(api, own)
        self._events = [Informer(api, each) for each in EVENTS]
        self._installation = installation
        self._words: tuple[object, dict[tuple[str, str], dict[str, Word]]] = (None, {})

    def start(self, jobs: Jobs, stop: threading.Event) -> None:
        jobs.start("snapshot", partial(self.cluster.run, stop, jobs.start))
        informers: list[Informer[Any]] = [self.pods, self._webhook, *self._events]
        for name, informer in zip(("pods", "webhook", *["events"] * len(EVENTS)), informers, strict=True):
            jobs.start(name, partial(informer.run, stop))

    def unready(self) -> str | None:
        if not self.pods.watching or not (self._webhook.lists or self._webhook.fault):
            return f"not following the cluster: {self.pods.fault or 'starting'}"
        return f"waiting for the list of {awaited}" if (awaited := self.cluster.awaited()) else None

    @property
    def sees_all(self) -> bool:
        """Whether it sees what the webhook does, and so can tell what a new pod would get. It would see a pause too."""
        return self.cluster.informers[NAMESPACES].watching and not (self.unready() or self.cluster.snapshot.unseen)

    def snapshot(self) -> Snapshot:
        installation, known = self._installation, self._webhook.known
        scope = installation.shipped_scope if known is None else known.get(installation.webhook_config, _NO_POD)
        seen = self.cluster.snapshot  # A controller that may not publish itself can still add tolerations.
        return replace(seen, scope=scope, help=Help.TOLERATIONS if seen.help is Help.NONE else seen.help)

    def last_words(self) -> dict[tuple[str, str], dict[str, Word]]:
        if (state := [(each.lists, each.changes) for each in self._events]) != self._words[0]:
            self._words = state, last_words(word for each in self._events for word in list((each.known or {}).values()))
        return self._words[1]

    def watches(self) -> dict[str, tuple[int, bool]]:
        return self.cluster.watches() | {"pods": (len(self.pods.known or ()), self.pods.watching)}

"""What the controller knows of the cluster. It follows nodes and volumes only for a policy that needs them."""

import threading
from collections.abc import Callable
from dataclasses import replace as replace_field
from functools import partial
from typing import Any

from msgspec.structs import replace

from webhook.cluster.api import Api
from webhook.cluster.autoscalers import EVENTS, Word, refusals
from webhook.cluster.informer import Informer
from webhook.cluster.installation import Installation
from webhook.cluster.live import LiveCluster
from webhook.cluster.resources import NAMESPACES, WEBHOOKS
from webhook.controller.waiting import UNSCHEDULED
from webhook.engine.snapshot.snapshot import Scope, Snapshot
from webhook.engine.tiers.policy import Policy
from webhook.runtime.jobs import Jobs

_NO_POD = Scope(namespaces=[[]])


class ClusterView:
    def __init__(self, api: Api, installation: Installation, policy: Callable[[], Policy]) -> None:
        self.pods = Informer(api, UNSCHEDULED)
        self.cluster = LiveCluster(api, installation, policy, slots=False)
        self._namespaces = Informer(api, NAMESPACES)
        own = replace_field(WEBHOOKS, fields=f"metadata.name={installation.webhook_config}", optional=True)
        self._webhook = Informer(api, own)
        self._events = [Informer(api, each) for each in EVENTS]
        self._installation, self._policy = installation, policy
        self._refusals: tuple[object, dict[tuple[str, str], Word]] = (None, {})

    def start(self, jobs: Jobs, stop: threading.Event) -> None:
        informers: list[Informer[Any]] = [self.pods, self._namespaces, self._webhook, *self._events]
        for name, informer in zip(("pods", "namespaces", "webhook", *["events"] * len(EVENTS)), informers, strict=True):
            jobs.start(name, partial(informer.run, stop))

    def unready(self) -> str | None:
        if not self.pods.watching or self._namespaces.known is None or not (self._webhook.lists or self._webhook.fault):
            return f"not following the cluster: {self.pods.fault or self._namespaces.fault or 'starting'}"
        return None

    @property
    def sees_all(self) -> bool:
        """Whether it sees what the webhook does, and so can tell what a new pod would get."""
        cluster = self.cluster
        knows_detours = cluster.detours.watching or self._policy().rescue_after is None
        return knows_detours and not (self.unready() or cluster.snapshot.unseen or cluster.awaited())

    def snapshot(self) -> Snapshot:
        installation, known = self._installation, self._webhook.known
        scope = installation.shipped_scope if known is None else known.get(installation.webhook_config, _NO_POD)
        return replace(self.cluster.snapshot, namespaces=self._namespaces.known or {}, scope=scope)

    def refusals(self) -> dict[tuple[str, str], Word]:
        if (state := [(each.lists, each.changes) for each in self._events]) != self._refusals[0]:
            self._refusals = (
                state,
                refusals(word for each in self._events for word in list((each.known or {}).values())),
            )
        return self._refusals[1]

    def watches(self) -> dict[str, tuple[int, bool]]:
        own: dict[str, Informer[Any]] = {"pods": self.pods, "namespaces": self._namespaces}
        return {name: (len(each.known or ()), each.watching) for name, each in own.items()}

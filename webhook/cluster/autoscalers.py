"""What autoscalers say of a waiting pod, in Events. Users can write Events too, so each is only a hint."""

import re
import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from webhook.cluster.resources import Resource
from webhook.engine.basics.wording import shorten
from webhook.engine.nodes.node import NODE_POOL
from webhook.engine.pod import Metadata, View
from webhook.engine.snapshot.node_index import NodeIndex
from webhook.engine.tiers.tier import Tier

CLUSTER_AUTOSCALER, KARPENTER = "cluster-autoscaler", "karpenter"
_SENDERS = {CLUSTER_AUTOSCALER: CLUSTER_AUTOSCALER, KARPENTER: KARPENTER, "eks-auto-mode/compute": KARPENTER}
# For each autoscaler: the reason with which it refuses a pod, and the one with which it promises a node.
_REASONS = {CLUSTER_AUTOSCALER: ("NotTriggerScaleUp", "TriggeredScaleUp"), KARPENTER: ("FailedScheduling", "Nominated")}
# In a stock-out Karpenter leaves the pool out, and reports only that the other pools are incompatible.
_NO_CAPACITY = re.compile(
    r"backoff after failed scale-up|max node group size reached|max cluster .{1,60} limit reached|exceeded quota"
    r"|exceed limits for nodepool|limits have been exhausted|required offering|filtered out all available"
    r"|incompatible requirements"
)
# A refusal lists a cause for each pool. These come from a pool that the pod selects and that can grow.
_OTHER_CAUSE = re.compile(
    r"affinity rules|topology spread|topology constraint|uninitialized|volume|\bpvc\b|unbound", re.IGNORECASE
)


class Word(NamedTuple):
    pod: tuple[str, str]
    """The Event's own namespace and the pod's UID, so that an Event counts only for its namespace's pods."""
    at: float
    autoscaler: str
    refusal: str
    """Empty for a promise."""
    lacks_capacity: bool
    could_grow: bool = False
    """Whether the refusal shows that a pool which the pod selects could have grown, for another pod."""


class _Dated(Metadata, frozen=True):
    creation_timestamp: datetime | None = None


class _Subject(View, frozen=True):
    uid: str = ""


class _Source(View, frozen=True):
    component: str = ""


class _Shape(View, frozen=True):
    metadata: _Dated = _Dated()
    involved_object: _Subject = _Subject()
    source: _Source = _Source()
    reporting_component: str = ""
    reason: str = ""
    message: str = ""
    last_timestamp: datetime | None = None

    def keep(self) -> Word | None:
        sender, when = _SENDERS.get(self.source.component or self.reporting_component, ""), self.last_timestamp
        if self.reason not in _REASONS.get(sender, ()) or not (when := when or self.metadata.creation_timestamp):
            return None
        pod = (self.metadata.namespace or "", self.involved_object.uid[:64])
        refusal = self.message or self.reason if self.reason == _REASONS[sender][0] else ""
        lacks_capacity = bool(_NO_CAPACITY.search(refusal)) and not _OTHER_CAUSE.search(refusal)
        could_grow = bool(_OTHER_CAUSE.search(refusal)) or "Insufficient " in refusal
        return Word(pod, min(when.timestamp(), time.time()), sender, shorten(refusal, 300), lacks_capacity, could_grow)


EVENTS = [
    Resource("Event", "/api/v1/events", _Shape, True, f"involvedObject.kind=Pod,source={name}", optional=True)
    for name in _SENDERS
]


def last_words(words: Iterable[Word | None]) -> dict[tuple[str, str], dict[str, Word]]:
    """By pod, and then by autoscaler. Of two in one second, the one that ends no wait counts."""
    found: dict[tuple[str, str], dict[str, Word]] = {}
    for word in sorted(filter(None, words), key=lambda word: (word.at, not word.lacks_capacity, not word.refusal)):
        found.setdefault(word.pod, {})[word.autoscaler] = word
    return found


def managers_of(tier: Tier, index: NodeIndex | None) -> set[str]:
    """Each autoscaler also refuses the pods of pools that it does not manage, while the other may start their node."""
    nodes = index.of(tier) if index else None
    of_karpenter = nodes.members & index.labels.with_key(NODE_POOL) if index and nodes else 0
    if not (of_karpenter or (nodes and nodes.pools) or NODE_POOL in tier.selects):
        return {CLUSTER_AUTOSCALER}
    return {KARPENTER, CLUSTER_AUTOSCALER} if nodes and nodes.members & ~of_karpenter else {KARPENTER}


def shortage_since(words: Mapping[str, Word], tiers: Iterable[Tier], index: NodeIndex | None) -> float | None:
    """Returns since when all the autoscalers of these tiers have said that they lack the capacity for the pod."""
    own = [words.get(name) for name in {name for tier in tiers for name in managers_of(tier, index)}]
    times = [word.at for word in own if word and word.lacks_capacity]
    return min(times) if times and len(times) == len(own) else None

"""What autoscalers say of a waiting pod, in Events. Users can write Events too, so each is only a hint."""

import time
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from webhook.cluster.resources import Resource
from webhook.engine.basics.wording import shorten
from webhook.engine.pod import Metadata, View

# For each autoscaler: the reason with which it refuses a pod, and the one with which it promises a node.
_REASONS = {
    "cluster-autoscaler": ("NotTriggerScaleUp", "TriggeredScaleUp"),
    "karpenter": ("FailedScheduling", "Nominated"),
}


class Word(NamedTuple):
    pod: tuple[str, str]
    """The Event's own namespace and the pod's UID, so that an Event counts only for its namespace's pods."""
    at: float
    refuses: bool
    autoscaler: str
    message: str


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
        sender, when = self.source.component or self.reporting_component, self.last_timestamp
        if self.reason not in _REASONS.get(sender, ()) or not (when := when or self.metadata.creation_timestamp):
            return None
        pod = (self.metadata.namespace or "", self.involved_object.uid[:64])
        refuses = self.reason == _REASONS[sender][0]
        return Word(pod, min(when.timestamp(), time.time()), refuses, sender, shorten(self.message, 300) * refuses)


EVENTS = [
    Resource("Event", "/api/v1/events", _Shape, True, f"involvedObject.kind=Pod,source={name}", optional=True)
    for name in _REASONS
]


def refusals(words: Iterable[Word | None]) -> dict[tuple[str, str], Word]:
    """Returns the latest refusal of each pod, unless some autoscaler's last word on it is a promise.

    Each autoscaler refuses the pods of pools that it does not manage, while the other may be starting their node.
    """
    last = {(word.pod, word.autoscaler): word for word in sorted(filter(None, words))}
    promised = {word.pod for word in last.values() if not word.refuses}
    return {word.pod: word for word in sorted(last.values()) if word.pod not in promised}

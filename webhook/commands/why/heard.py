"""What autoscalers and poolfit's controller have said of a namespace's waiting pods, in Events."""

from typing import NamedTuple

from webhook.cluster.api import Api, Object
from webhook.cluster.autoscalers import EVENTS, last_words
from webhook.cluster.informer import list_all


class Heard(NamedTuple):
    refusals: dict[str, str]
    advice: dict[str, str]
    """Both by the pod's UID."""


def hear(api: Api, namespace: str) -> Heard:
    words = [word for resource in EVENTS for word in list_all(api, resource, {}, namespace)[0].values()]
    pages = api.pages(EVENTS[0].path_in(namespace), Object, fieldSelector="source=poolfit-controller,reason=Stranded")
    events = sorted(
        (each for page in pages for each in page.items or ()), key=lambda each: each.get("lastTimestamp") or ""
    )
    unpromised = (each.values() for each in last_words(words).values() if all(w.refusal for w in each.values()))
    return Heard(
        {word.pod[1]: f"{word.autoscaler}: {word.refusal}" for word in map(max, unpromised)},
        {each["involvedObject"].get("uid", ""): each.get("message", "") for each in events},
    )

"""The limits on a pod's lists. They bound the time of a decision, which checks each list against each tier."""

from collections.abc import Iterator
from itertools import chain

from webhook.engine.pod import PodSpec
from webhook.engine.size import requests_of

LIMITS = {
    "containers": 1024,
    "requests": 4096,
    "tolerations": 2048,
    "volumes": 1024,
    "node affinity terms": 512,
    "node selector expressions": 2048,
    "values in those expressions": 32768,
    "pod affinity terms and spreads": 128,
}


def excess_of(spec: PodSpec) -> str | None:
    """Says which limit the pod exceeds, if it exceeds any."""
    for name, count in _counts(spec):
        if count > LIMITS[name]:
            return f"it has {count:,} {name}, and poolfit takes at most {LIMITS[name]:,}"
    return None


def _counts(spec: PodSpec) -> Iterator[tuple[str, int]]:
    """Each list is counted before its contents, so that a list which is too long is never walked through."""
    containers = [*(spec.containers or ()), *(spec.init_containers or ())]
    yield "containers", len(containers)
    own = len(spec.resources.requests or ()) + len(spec.resources.limits or ()) if spec.resources else 0
    yield "requests", sum(map(len, map(requests_of, containers))) + len(spec.overhead or ()) + own
    yield "tolerations", len(spec.tolerations or ())
    yield "volumes", len(spec.volumes or ())
    yield "node selector expressions", len(spec.node_selector or ())
    if spec.affinity or spec.topology_spread_constraints:
        terms = [*spec.required_terms, *(each.preference for each in spec.preferred_terms)]
        yield "node affinity terms", len(terms)
        ties = [*spec.affinity_terms, *spec.anti_affinity_terms]
        yield "pod affinity terms and spreads", len(ties) + len(spec.topology_spread_constraints or ())
        expressions = [each for term in terms for each in chain(term.match_expressions or (), term.match_fields or ())]
        expressions += [
            each for tie in ties if tie.label_selector for each in tie.label_selector.match_expressions or ()
        ]
        yield "node selector expressions", len(spec.node_selector or ()) + len(expressions)
        yield "values in those expressions", sum(len(each.values or ()) for each in expressions)

"""How much of each thing a pod may have. The work of a decision is some of these times the number of tiers."""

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
_USUAL = 1 / 32  # Of each limit.


def counts_of(spec: PodSpec) -> dict[str, int]:
    containers = [*(spec.containers or ()), *(spec.init_containers or ())]
    counts = {
        "containers": len(containers),
        "requests": sum(map(len, map(requests_of, containers))) + len(spec.overhead or ()),
        "tolerations": len(spec.tolerations or ()),
        "volumes": len(spec.volumes or ()),
        "node selector expressions": len(spec.node_selector or ()),
    }
    if spec.resources:
        counts["requests"] += len(spec.resources.requests or ()) + len(spec.resources.limits or ())
    if spec.affinity or spec.topology_spread_constraints:
        terms = [*spec.required_terms, *(each.preference for each in spec.preferred_terms)]
        ties = [*spec.affinity_terms, *spec.anti_affinity_terms]
        selectors = [tie.label_selector for tie in ties if tie.label_selector]
        expressions = [each for term in terms for each in chain(term.match_expressions or (), term.match_fields or ())]
        expressions += [each for selector in selectors for each in selector.match_expressions or ()]
        counts["node affinity terms"] = len(terms)
        counts["node selector expressions"] += len(expressions)
        counts["values in those expressions"] = sum(len(each.values or ()) for each in expressions)
        counts["pod affinity terms and spreads"] = len(ties) + len(spec.topology_spread_constraints or ())
    return counts


def is_quick(spec: PodSpec) -> bool:
    """Whether its decision takes no time to speak of, being that of a usual pod or a refusal."""
    largest = max([count / LIMITS[name] for name, count in counts_of(spec).items()])
    return not _USUAL < largest <= 1


def excess_of(spec: PodSpec) -> str | None:
    """What it has too much of."""
    for name, count in counts_of(spec).items():
        if count > LIMITS[name]:
            return f"it has {count:,} {name}, and poolfit takes at most {LIMITS[name]:,}"
    return None

"""A hard spread counts only the domains that have a node. On a tier with one node, all replicas would land there."""

import math
from collections.abc import Callable

from webhook.engine.basics.wording import listed
from webhook.engine.checks.rejection import Rejection
from webhook.engine.checks.sieve import Candidates
from webhook.engine.pod import PodSpec

_LEAST_HOSTS = 2  # No tier has every host, but a spread over hosts is meant to outlive the loss of one.


class TooFewDomains(Rejection, frozen=True):
    key: str
    needed: int
    doubt = True

    def __str__(self) -> str:
        return f"may not reach {self.needed} values of {listed([self.key])}, which the pod's topology spread needs"


def min_domains(spec: PodSpec, usable: Candidates, unsteered: Callable[[], int]) -> dict[int, int] | TooFewDomains:
    """Returns the `minDomains` that each spread needs, by its index, to make an autoscaler bring the missing nodes.

    `usable` are the tier's nodes that take the pod, and `unsteered` gives those that take it without a tier.
    """
    index, nodes, found = usable.index, usable.nodes, {}
    for position, spread in enumerate(spec.topology_spread_constraints or ()):
        if not spread.is_required or spread.node_affinity_policy == "Ignore":
            continue
        key, own = spread.topology_key, spread.min_domains or 1
        if key in index.host_keys:
            now = usable.now.bit_count()
            possible = math.inf if usable.declared or usable.later or nodes.elastic else now
            needed = now if now >= _LEAST_HOSTS else min(unsteered().bit_count(), _LEAST_HOSTS)
        else:
            now, possible = len(index.labels.values(key, usable.now)), len(usable.values(key))
            needed = now if now == len(index.labels.by_value(key)) else len(index.labels.values(key, unsteered()))
        is_short = needed > max(now, own)
        if max(own, needed) > max(possible, 1) or (is_short and spread.min_domains):
            return TooFewDomains(key, max(own, needed))
        if is_short:
            found[position] = needed
    return found

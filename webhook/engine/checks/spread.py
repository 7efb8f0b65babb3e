"""A hard spread counts only the domains that have a node. On a tier with one node, all replicas would land there."""

import sys
from collections.abc import Callable
from functools import partial

from webhook.engine.basics.wording import listed
from webhook.engine.checks.demand import Demand, Tie
from webhook.engine.checks.rejection import Rejection
from webhook.engine.checks.sieve import Candidates, Stages
from webhook.engine.nodes.selectors import unmet
from webhook.engine.pod import PodSpec
from webhook.engine.snapshot.node_index import ANY_NODE, NodeIndex

_LEAST_HOSTS = 2  # No tier has every host, but a spread over hosts is meant to outlive the loss of one.


class TooFewDomains(Rejection, frozen=True):
    key: str
    needed: int
    doubt = True

    def __str__(self) -> str:
        return f"may not reach {self.needed} values of {listed([self.key])}, which the pod's topology spread needs"


class CountedByKarpenter(Rejection, frozen=True):
    key: str
    lacking: frozenset[str]
    doubt = True

    def __str__(self) -> str:
        lacks = f"lacks {listed([self.key])}={listed(sorted(self.lacking), 4)}"
        return f"{lacks}, which Karpenter counts in the pod's topology spread because another NodePool has it"

    @property
    def advice(self) -> str:
        return f"if it can have nodes there, declare {listed([self.key])} in its nodeLabels"


def check_node_pools(demand: Demand, usable: Candidates) -> CountedByKarpenter | None:
    """Karpenter starts no node that would leave a spread uneven over the domains of all NodePools that are not static.

    It counts a NodePool that has no node, and one that the pod does not select. Only the pod's word on the spread's own
    key leaves a domain out, or with `nodeTaintsPolicy: Honor` a taint.
    """
    tier = usable.nodes.tier
    if all(pool.is_static for pool in usable.nodes.pools):
        return None
    every, wanted = usable.index.of(ANY_NODE), [*demand.labels, *tier.wanted]
    tolerations = [*(demand.spec.tolerations or ()), *tier.tolerations]
    for spread in (
        each for each in demand.domains if each.tie is Tie.SPREAD and each.key not in usable.index.host_keys
    ):
        counted = {
            value
            for pool, kind in zip(every.pools, every.declared, strict=True)
            if not pool.is_static
            and not (spread.honours_taints and not all(taint.is_tolerated_by(tolerations) for taint in kind.taints))
            for value in kind.labels.get(spread.key, ())
        }
        others = counted - usable.values(spread.key)
        if lacking := [each for each in others if not unmet(wanted, {spread.key: frozenset([each])}, lambda _: True)]:
            return CountedByKarpenter(spread.key, frozenset(lacking))
    return None


def min_domains(spec: PodSpec, usable: Candidates, unsteered: Callable[[], Stages]) -> dict[int, int] | TooFewDomains:
    """Returns the `minDomains` that each spread needs, by its index, to make an autoscaler bring the missing nodes.

    `usable` are the tier's nodes that take the pod, and `unsteered` gives the cluster's, sifted without a tier.
    The spread must keep the domains that would take the pod. Where the tier can, it also keeps those that the scheduler
    would only count, since an empty one makes an autoscaler bring a node.
    """
    index, nodes, found = usable.index, usable.nodes, {}
    for position, spread in enumerate(spec.topology_spread_constraints or ()):
        if not spread.is_required or spread.node_affinity_policy == "Ignore":
            continue
        key, own = spread.topology_key, spread.min_domains or 1
        count = partial(_count, index, key)
        now, possible = count(usable.now), len(usable.values(key))
        if key in index.host_keys:
            possible = sys.maxsize if usable.declared or usable.later or nodes.elastic else usable.now.bit_count()
        needed = now
        if now < count(index.labels.all):
            stages = unsteered()
            needed = max(count(stages.usable), min(count(stages.labels), possible))
        is_short = needed > max(now, own)
        if max(own, needed) > max(possible, 1) or (is_short and spread.min_domains):
            return TooFewDomains(key, max(own, needed))
        if is_short:
            found[position] = needed
    return found


def across_parts(spec: PodSpec, usable: Candidates, unsteered: Callable[[], Candidates]) -> tuple[int, ...] | str:
    """A spread counts only the pods on nodes that the pod selects, so each part of a split would be spread by itself.

    Returns the spreads that need `nodeAffinityPolicy: Ignore`, by their index, or else a doubt. That policy also counts
    every domain of the cluster, so the tier must be able to reach them all.
    """
    index, found = usable.index, []
    for position, spread in enumerate(spec.topology_spread_constraints or ()):
        key = spread.topology_key
        if not spread.is_required or spread.node_affinity_policy == "Ignore" or key in index.host_keys:
            continue
        if spread.node_affinity_policy is None and index.labels.by_value(key).keys() <= usable.values(key):
            found.append(position)
        elif len(unsteered().values(key)) > 1:
            return f"its spread over {listed([key])} would not count the pods of the other parts"
    return tuple(found)


def _count(index: NodeIndex, key: str, nodes: int) -> int:
    return min(nodes.bit_count(), _LEAST_HOSTS) if key in index.host_keys else len(index.labels.values(key, nodes))

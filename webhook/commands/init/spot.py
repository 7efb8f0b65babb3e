"""Finds the spot and on-demand capacity that any pod can use, for `init --spot`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from webhook.cluster.resources import NODE_POOLS
from webhook.commands.init.caution import reasons_to_avoid, usual_architecture
from webhook.commands.init.pools import Pool
from webhook.commands.init.survey import Survey
from webhook.documents.text import InputError
from webhook.engine.basics.wording import listed
from webhook.engine.nodes.node import NODE_POOL
from webhook.engine.nodes.node_kind import ARCH, OS, ZONE
from webhook.engine.nodes.node_pool import NodePool
from webhook.engine.nodes.spot import CAPACITY_TYPE, is_spot
from webhook.engine.nodes.taints import Taint
from webhook.engine.quantity import CPU, MEMORY

OVERFLOW = "poolfit.dev/overflow"
"""The label and the taint of the on-demand pool to which batch work overflows."""
SPARE_TAINT = Taint(OVERFLOW, "true", "NoSchedule")
_SAYS_SPOT = re.compile(r"(?<![a-z])(spot|preemptible)(?![a-z])", re.IGNORECASE)
_NEITHER = "it is static, or mixes spot and on-demand nodes"
_CREATE_SPOT = {
    True: f"allow spot in the requirement {CAPACITY_TYPE} of a NodePool",
    False: "create one with an autoscaler, and let it have a node, since a pool at zero cannot be seen "
    "(GKE: gcloud container node-pools create --spot; EKS: eksctl create nodegroup --spot; "
    "AKS: az aks nodepool add --priority Spot)",
}


@dataclass
class Capacity:
    """All the pools of one kind, as one tier."""

    selector: dict[str, list[str]]
    pools: list[str]
    taints: list[Taint]
    labels: dict[str, list[str]]
    allocatable: dict[str, int] = field(default_factory=dict)
    reserved: dict[str, int] = field(default_factory=dict)


@dataclass
class Offer:
    spot: Capacity
    on_demand: Capacity
    has_spare: bool
    is_karpenter: bool
    remarks: list[str]


def find_offer(survey: Survey, pools: Sequence[Pool], *, has_spare: bool) -> Offer:
    """`has_spare` says that the pool for overflow exists, though it may have no node to show that."""
    arch, declared, remarks = usual_architecture(survey.nodes), survey.objects[NODE_POOLS], []
    spare = [pool for pool in pools if SPARE_TAINT in pool.taints]
    has_spare = has_spare or any(
        _has_overflow_label(pool, declared.get(pool.selector.get(NODE_POOL, ""))) for pool in spare
    )
    usable: dict[str, list[Pool]] = {"spot": [], "on-demand": []}
    for pool in (each for each in pools if not (each in spare and has_spare)):
        kinds = _kinds_of(pool, declared.get(pool.selector.get(NODE_POOL, "")))
        expected = [each for each in pool.taints if kinds == {"spot"} and _SAYS_SPOT.search(f"{each.key} {each.value}")]
        reasons = [*reasons_to_avoid(pool, arch, expected), *([] if kinds else [_NEITHER])]
        if reasons:
            remarks.append(f"Pool {pool.name} is left out: {'; '.join(reasons)}.")
            continue
        for kind in kinds & usable.keys():
            usable[kind].append(pool)
    is_karpenter = any(NODE_POOL in pool.selector for pool in usable["spot"] or pools)
    left_out = f". {' '.join(remarks)}" if remarks else ""
    if not usable["spot"]:
        raise InputError(f"{survey.origin}: there is no spot pool for any pod; {_CREATE_SPOT[is_karpenter]}{left_out}")
    if not usable["on-demand"]:
        remedy = f"allow on-demand in the requirement {CAPACITY_TYPE} of a NodePool" if is_karpenter else "create one"
        raise InputError(f"{survey.origin}: there is no untainted on-demand pool for the floor; {remedy}{left_out}")
    spot, on_demand = (_as_one(kind, own, remarks) for kind, own in usable.items())
    if lacking := sorted(set(on_demand.labels.get(ZONE, ())) - set(spot.labels.get(ZONE, ()))):
        remarks.append(f"Spot has no node in zone {listed(lacking)} just now. If it can, add that to its nodeLabels.")
    return Offer(spot, on_demand, has_spare, is_karpenter, remarks)


def _has_overflow_label(pool: Pool, declared: NodePool | None) -> bool:
    if declared:
        return "true" in declared.labels(lambda _: ()).get(OVERFLOW, ())
    return all(node.labels.get(OVERFLOW) == "true" for node in pool.nodes)


def _kinds_of(pool: Pool, declared: NodePool | None) -> set[str]:
    if declared:
        # Where a NodePool does not say, it is up to the cloud's provider whether spot is ever used.
        is_stated = any(each.key == CAPACITY_TYPE for each in declared.requirements)
        kinds = set(declared.labels(lambda _: ()).get(CAPACITY_TYPE, ())) if is_stated else {"on-demand"}
        return set() if declared.is_static else kinds
    is_named_so = _SAYS_SPOT.search(pool.name) and not any(is_spot(node.labels) for node in pool.nodes)
    kinds = {"spot" if is_named_so or is_spot(node.labels) else "on-demand" for node in pool.nodes}
    return kinds if NODE_POOL in pool.selector or len(kinds) == 1 else set()


def _as_one(kind: str, pools: list[Pool], remarks: list[str]) -> Capacity:
    """One tier has one pool label, so that it becomes one term of an affinity. Karpenter's is the first choice."""
    by_key: dict[str, list[Pool]] = {}
    for pool in pools:
        by_key.setdefault(next(iter(pool.selector)), []).append(pool)
    key = max(by_key, key=lambda key: (key == NODE_POOL, sum(len(pool.nodes) for pool in by_key[key])))
    own = by_key.pop(key)
    remarks += [
        f"Pool {pool.name} is left out: its nodes lack the label {key}." for each in by_key.values() for pool in each
    ]
    taints, names = sorted({taint for pool in own for taint in pool.taints}), [pool.name for pool in own]
    if key == NODE_POOL:  # A NodePool says itself what its nodes are like.
        return Capacity({CAPACITY_TYPE: [kind]}, names, taints, {})
    nodes = [node for pool in own for node in pool.nodes]
    shared = (each for each in (OS, ARCH, ZONE) if all(each in node.labels for node in nodes))
    labels = {each: sorted({node.labels[each] for node in nodes}) for each in shared}
    largest = max(own, key=lambda pool: (pool.allocatable.get(CPU, 0), pool.allocatable.get(MEMORY, 0)))
    is_largest = all(pool.allocatable.get(MEMORY, 0) <= largest.allocatable.get(MEMORY, 0) for pool in own)
    sizes = (
        {name: amounts[name] for name in (CPU, MEMORY) if name in amounts and is_largest}
        for amounts in (largest.allocatable, largest.reserved)
    )
    return Capacity({key: [pool.selector[key] for pool in own]}, names, taints, labels, *sizes)

"""Finds where a tier does not match the cluster's nodes."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from webhook.commands.tier_match.hints import Hints
from webhook.commands.tier_match.node_types import usable
from webhook.engine.basics.bit_sets import union
from webhook.engine.basics.tolerations import Toleration
from webhook.engine.basics.wording import listed
from webhook.engine.nodes.node import NODE_POOL, Node, is_made_to_measure
from webhook.engine.nodes.node_kind import ZONE
from webhook.engine.nodes.taints import Taint
from webhook.engine.quantity import PODS, format_amount
from webhook.engine.snapshot.node_index import NodeIndex
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier
from webhook.fleet.daemon_overhead import DaemonOverhead
from webhook.fleet.location import spelled

_WORTH_A_NOTE = 0.75  # Below this ratio of declared and real size, pods are turned away or `plan` is misled.


class Mismatch(NamedTuple):
    code: str
    message: str
    remedy: str = ""
    is_fault: bool = True


class TierMatch:
    def __init__(self, policy: Policy, nodes: Collection[Node], index: NodeIndex | None = None) -> None:
        """An `index` of the same nodes adds what the NodePools say of future ones."""
        self._policy, self._nodes, self._index = policy, nodes, index
        self._hints = Hints(policy, nodes)
        self._members: dict[Tier, list[Node]] = {}

    def members(self, tier: Tier) -> list[Node]:
        if tier not in self._members:
            self._members[tier] = [node for node in self._nodes if node.matches(tier.wanted)]
        return self._members[tier]

    def mismatches(self, tier: Tier, strays: Sequence[Node], overhead: DaemonOverhead) -> list[Mismatch]:
        """Returns all that is amiss with a tier, whichever pods it gets. `strays` are the nodes that are in no tier."""
        usual = usable(self.members(tier), tier)
        found = [
            *_check_strays(tier, strays, self._policy),
            *self._check_taints(tier, usual),
            *_check_labels(tier, usual),
            *_check_room(tier, usual, overhead),
        ]
        if found or usual:
            return found
        remedy = "nothing, if its pool has scaled to zero; else make the pool's labels and the selector agree"
        message = f"tier {tier.name} has no node with {spelled(tier.selects)} just now"
        return [Mismatch("tier-empty", message, remedy + self._hints.of(tier).text, is_fault=False)]

    def never_has_nodes(self, tier: Tier) -> Mismatch | None:
        """A pool may be at zero if its tier describes its nodes, unless a pool in no tier has nearly its name."""
        if self._index is None or (known := self._index.of(tier)).members or known.pools:
            return None
        hint = self._hints.of(tier)
        if hint.is_slip:
            advice = f"{hint.text} If both pools exist, give each a tier"
        elif self._index.has_pools and NODE_POOL in tier.selects:
            advice = f", and no NodePool makes{hint.text}"
        elif tier.room or tier.labels.keys() - tier.selects.keys():
            return None
        else:
            advice = f"{hint.text or '.'} If its pool is at zero, declare its allocatable or nodeLabels"
        message = f"tier {tier.name} selects {spelled(tier.selects)}, which no node has{advice}"
        return Mismatch("tier-without-nodes", message)

    def repels(self, tier: Tier, own: tuple[Toleration, ...]) -> Mismatch | None:
        """Finds whether every node of the tier, present or future, repels a pod with these tolerations of its own."""
        if self._index is None:
            return None
        known = self._index.of(tier)
        present = self._repelling(tier, known.taints, own)
        future = [self._repelling(tier, kind.taints, own) for kind in known.declared]
        if known.members & ~union(known.taints[each] for each in present) or not all(future):
            return None
        taints = listed([*map(str, sorted(set(present).union(*future)))], 3)
        message = f"tier {tier.name} does not tolerate {taints} on its nodes; it tolerates {_tolerated(tier)}"
        return Mismatch("tier-taint", message)

    def _check_taints(self, tier: Tier, usual: Sequence[Node]) -> Iterator[Mismatch]:
        """A taint that no usual node has is no fault."""
        holders: dict[Taint, list[Node]] = {}
        for node in self.members(tier):
            for taint in self._repelling(tier, node.untolerated(tier.tolerations)):
                holders.setdefault(taint, []).append(node)
        remedy = f"add a toleration for it (the tier has: {_tolerated(tier)}), or correct the taint"
        for taint, nodes in holders.items():
            message = f"tier {tier.name} does not tolerate the taint {taint} on {_names(nodes)}"
            is_fault = any(taint in node.taints for node in usual)
            excuse = "" if is_fault else "nothing, if those nodes are kept for other pods; else "
            yield Mismatch("tier-taint", message, excuse + remedy, is_fault)

    def _repelling(self, tier: Tier, taints: Iterable[Taint], own: Sequence[Toleration] = ()) -> list[Taint]:
        return [each for each in taints if not (each.is_tolerated_by(own) or self._marks_device(each, tier))]

    def _marks_device(self, taint: Taint, tier: Tier) -> bool:
        """ExtendedResourceToleration gives each pod that requests a device the toleration for that device's taint."""
        is_offered = "/" in taint.key and (tier.room.get(taint.key) or taint.key in self._resources)
        return taint.effect == "NoSchedule" and bool(is_offered or taint.key in self._policy.accelerators)

    @cached_property
    def _resources(self) -> set[str]:
        return {name for node in self._nodes for name, amount in node.allocatable.items() if amount}


def _tolerated(tier: Tier) -> str:
    return listed([*map(str, tier.tolerations)])


def _names(nodes: Sequence[Node]) -> str:
    return listed([node.name for node in nodes], 3)


def _check_strays(tier: Tier, strays: Sequence[Node], policy: Policy) -> Iterator[Mismatch]:
    """Finds nodes that are in no tier, though they have a taint that only this tier tolerates."""
    shared = [t for other in policy.tiers.values() if other.name != tier.name for t in other.tolerations]
    selected = {value for values in tier.selects.values() for value in values}
    marks = [t for t in tier.tolerations if t.value and t not in shared and t.value in selected]
    meant = [node for node in strays if any(taint.is_tolerated_by(marks) for taint in node.lasting_taints)]
    if meant:
        message = f"tier {tier.name}: {_names(meant)} has its taint, but not its labels {spelled(tier.selects)}"
        yield Mismatch("tier-labels", message, "correct the pool's labels or the tier's nodeSelector")


def _check_labels(tier: Tier, nodes: Sequence[Node]) -> Iterator[Mismatch]:
    for key, values in tier.labels.items():
        # Nodes without a zone, as on a laptop, do not make a tier's zones wrong.
        unlabelled = min(values) if key == ZONE else None
        if wrong := [node for node in nodes if node.labels.get(key, unlabelled) not in values]:
            found = listed(sorted({node.labels.get(key, "no such label") for node in wrong}))
            message = f"tier {tier.name} claims {key}={listed(sorted(values))}, and {_names(wrong)} has {found}"
            yield Mismatch("tier-node-labels", message, "correct the tier's nodeLabels")


def _check_room(tier: Tier, nodes: Sequence[Node], overhead: DaemonOverhead) -> Iterator[Mismatch]:
    # A node that is still starting may not have announced its GPUs yet.
    settled = [node for node in nodes if node.taints == node.lasting_taints] or nodes
    sized_on_demand = tier.elastic or any(is_made_to_measure(node.labels) for node in nodes)
    taken = [(node, overhead.of(node)) for node in settled] if tier.room else []
    for resource, claimed in tier.room.items() if taken else ():
        sizes = [(node.allocatable.get(resource, 0), reserve.get(resource, 0), node.name) for node, reserve in taken]
        allocatable, reserved, name = min(sizes, key=lambda size: size[0] - size[1])
        real = max(allocatable - reserved, 0)
        # Each pod counts as one of a node's `pods`, so too high a claim is harmless unless the node has none.
        strands = claimed > real and (resource != PODS or real == 0) and not sized_on_demand
        if strands or min(claimed, real) < max(claimed, real) * _WORTH_A_NOTE:
            said = [format_amount(resource, amount) for amount in (claimed, real, allocatable, reserved)]
            message = (
                f"tier {tier.name} claims room for {resource} {said[0]}, and {name} has {said[1]} after DaemonSets"
            )
            remedy = f"set its allocatable {resource} to {said[2]} and its reserved {resource} to {said[3]}"
            yield Mismatch("tier-too-large" if strands else "tier-size-differs", message, remedy, strands)

"""Whether each tier says the truth about its nodes."""

from collections.abc import Iterator, Mapping, Sequence

from webhook.commands.doctor.finding import Finding, fault, note, ok
from webhook.commands.tier_match import TierMatch, usable
from webhook.engine.basics.wording import counted, listed
from webhook.engine.nodes.node import Node, is_made_to_measure
from webhook.engine.nodes.node_kind import ZONE
from webhook.engine.nodes.taints import Taint
from webhook.engine.quantity import PODS, format_amount
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier
from webhook.fleet.daemon_overhead import DaemonOverhead
from webhook.fleet.location import spelled

_WORTH_A_NOTE = 0.75  # Below this ratio of declared and real size, pods are turned away or `plan` is misled.


def check_tiers(
    tiers: Sequence[Tier], nodes: Sequence[Node], overhead: DaemonOverhead, policy: Policy
) -> Iterator[Finding]:
    tiers = [tier for tier in tiers if tier.selects]
    members = [[node for node in nodes if node.matches(tier.wanted)] for tier in tiers]
    in_a_tier = {node.name for own in members for node in own}
    strays = [node for node in nodes if node.name not in in_a_tier]
    match = TierMatch(policy, nodes)
    for tier, own in zip(tiers, members, strict=True):
        taints = {
            node.name: [each for each in node.untolerated(tier.tolerations) if not match.marks_device(each, tier)]
            for node in own
        }
        usual = usable(own, tier)
        findings = [
            *_check_strays(tier, strays, policy),
            *_check_taints(tier, taints, usual),
            *_check_labels(tier, usual),
            *_check_room(tier, usual, overhead),
        ]
        if findings:
            yield from findings
        elif own:
            yield ok("tier-matches", f"tier {tier.name} matches its {counted(len(own), 'node')}")
        else:
            remedy = "nothing, if its pool has scaled to zero; else make the pool's labels and the selector agree"
            message = f"tier {tier.name} has no node with {spelled(tier.selects)} just now"
            yield note("tier-empty", message, remedy + match.hint(tier).text)


def _names(nodes: Sequence[Node]) -> str:
    return listed([node.name for node in nodes], 3)


def _check_strays(tier: Tier, strays: Sequence[Node], policy: Policy) -> Iterator[Finding]:
    """Finds nodes that are in no tier, though they have a taint that only this tier tolerates."""
    shared = [t for other in policy.tiers.values() if other.name != tier.name for t in other.tolerations]
    selected = {value for values in tier.selects.values() for value in values}
    marks = [t for t in tier.tolerations if t.value and t not in shared and t.value in selected]
    meant = [node for node in strays if any(taint.is_tolerated_by(marks) for taint in node.lasting_taints)]
    if meant:
        message = f"tier {tier.name}: {_names(meant)} has its taint, but not its labels {spelled(tier.selects)}"
        yield fault("tier-labels", message, "correct the pool's labels or the tier's nodeSelector")


def _check_taints(tier: Tier, taints: Mapping[str, Sequence[Taint]], usual: Sequence[Node]) -> Iterator[Finding]:
    """`taints` are the untolerated ones of each node. One that no usual node has is no fault."""
    repelling: dict[Taint, list[str]] = {}
    for name, own in taints.items():
        for taint in own:
            repelling.setdefault(taint, []).append(name)
    remedy = f"add a toleration for it (the tier has: {listed([*map(str, tier.tolerations)])}), or correct the taint"
    for taint, names in repelling.items():
        message = f"tier {tier.name} does not tolerate the taint {taint} on {listed(names, 3)}"
        if any(taint in taints[node.name] for node in usual):
            yield fault("tier-taint", message, remedy)
        else:
            yield note("tier-taint", message, f"nothing, if those nodes are kept for other pods; else {remedy}")


def _check_labels(tier: Tier, nodes: Sequence[Node]) -> Iterator[Finding]:
    for key, values in tier.labels.items():
        # Nodes without a zone, as on a laptop, do not make a tier's zones wrong.
        unlabelled = min(values) if key == ZONE else None
        if wrong := [node for node in nodes if node.labels.get(key, unlabelled) not in values]:
            found = listed(sorted({node.labels.get(key, "no such label") for node in wrong}))
            message = f"tier {tier.name} claims {key}={listed(sorted(values))}, and {_names(wrong)} has {found}"
            yield fault("tier-node-labels", message, "correct the tier's nodeLabels")


def _check_room(tier: Tier, nodes: Sequence[Node], overhead: DaemonOverhead) -> Iterator[Finding]:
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
            yield fault("tier-too-large", message, remedy) if strands else note("tier-size-differs", message, remedy)

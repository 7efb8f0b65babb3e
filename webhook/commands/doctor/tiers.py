"""Whether each tier says the truth about its nodes."""

from collections.abc import Iterator, Sequence

from webhook.commands.doctor.finding import Finding, fault, note, ok
from webhook.engine.basics.wording import counted, listed, suggestion
from webhook.engine.nodes.node import Node, is_made_to_measure
from webhook.engine.nodes.node_kind import ZONE
from webhook.engine.nodes.taints import Taint
from webhook.engine.quantity import PODS, format_amount
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier
from webhook.fleet.daemon_overhead import DaemonOverhead

_WORTH_A_NOTE = 0.75  # Below this ratio of declared and real size, pods are turned away or `plan` is misled.


def check_tiers(
    tiers: Sequence[Tier], nodes: Sequence[Node], overhead: DaemonOverhead, policy: Policy
) -> Iterator[Finding]:
    tiers = [tier for tier in tiers if tier.selects]
    members = [[node for node in nodes if node.matches(tier.wanted)] for tier in tiers]
    in_a_tier = {node.name for own in members for node in own}
    strays = [node for node in nodes if node.name not in in_a_tier]
    for tier, own in zip(tiers, members, strict=True):
        findings = [
            *_check_strays(tier, strays, policy),
            *_check_taints(tier, own),
            *_check_labels(tier, own),
            *_check_room(tier, own, overhead),
        ]
        if findings:
            yield from findings
        elif own:
            yield ok("tier-matches", f"tier {tier.name} matches its {counted(len(own), 'node')}")
        else:
            yield _empty(tier, strays)


def _selector(tier: Tier) -> str:
    return ",".join(f"{key}={'|'.join(values)}" for key, values in tier.selects.items())


def _names(nodes: Sequence[Node]) -> str:
    return listed([node.name for node in nodes], 3)


def _empty(tier: Tier, strays: Sequence[Node]) -> Finding:
    key, (value, *_) = next(iter(tier.selects.items()))
    hint = suggestion(value, {node.labels[key] for node in strays if key in node.labels} - {value})
    remedy = f"nothing, if its pool has scaled to zero; else make the pool's labels and the selector agree{hint}"
    return note("tier-empty", f"tier {tier.name} has no node with {_selector(tier)} just now", remedy)


def _check_strays(tier: Tier, strays: Sequence[Node], policy: Policy) -> Iterator[Finding]:
    """Finds nodes that are in no tier, though they have a taint that only this tier tolerates."""
    shared = [t for other in policy.tiers.values() if other.name != tier.name for t in other.tolerations]
    selected = {value for values in tier.selects.values() for value in values}
    marks = [t for t in tier.tolerations if t.value and t not in shared and t.value in selected]
    meant = [node for node in strays if any(taint.is_tolerated_by(marks) for taint in node.lasting_taints)]
    if meant:
        message = f"tier {tier.name}: {_names(meant)} has its taint, but not its labels {_selector(tier)}"
        yield fault("tier-labels", message, "correct the pool's labels or the tier's nodeSelector")


def _check_taints(tier: Tier, nodes: Sequence[Node]) -> Iterator[Finding]:
    repelling: dict[Taint, list[Node]] = {}
    for node in nodes:
        for taint in node.untolerated(tier.tolerations):
            # ExtendedResourceToleration gives the pods that request a device their toleration for its taint.
            if not (taint.effect == "NoSchedule" and "/" in taint.key and node.allocatable.get(taint.key)):
                repelling.setdefault(taint, []).append(node)
    for taint, tainted in repelling.items():
        message = f"tier {tier.name} does not tolerate the taint {taint} on {_names(tainted)}"
        has = listed([str(toleration) for toleration in tier.tolerations])
        yield fault("tier-taint", message, f"add a toleration for it (the tier has: {has}), or correct the taint")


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

"""Whether pods would find a node if they were made anew, which doctor must know before it advises that."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from webhook.engine.basics.wording import counted
from webhook.engine.checks.demand import Demand
from webhook.engine.decision import Decision
from webhook.engine.nodes.node import Node
from webhook.engine.nodes.node_kind import HOSTNAME
from webhook.engine.pod import Pod
from webhook.engine.quantity import PODS, QuantityError
from webhook.engine.size import pod_size
from webhook.engine.snapshot.snapshot import Snapshot
from webhook.engine.tiers.tier import Tier

Moving = Sequence[tuple[Pod, Decision]]
"""The pods of one workload as they run, each with what it would get now."""


class Restarts:
    def __init__(self, snapshot: Snapshot, nodes: Sequence[Node], *, webhook_is_blind: bool) -> None:
        self._snapshot = snapshot
        self._nodes = nodes
        self._webhook_is_blind = webhook_is_blind
        self._taken: dict[str, Counter[str]] = {node.name: Counter() for node in nodes}
        self._members: dict[Tier, list[Node]] = {}

    def count(self, pod: Pod, sign: int = 1) -> None:
        """What it takes of its node."""
        if (taken := self._taken.get(pod.spec.node_name or "")) is not None:
            with suppress(QuantityError):
                taken.update({name: sign * amount for name, amount in {**pod_size(pod.spec), PODS: 1}.items()})

    def risk(self, moving: Moving) -> str | None:
        """Why not to re-create them now. Room that is found for them is not offered to other workloads again."""
        if self._webhook_is_blind:
            return "the webhook cannot see all of the cluster, and might send them where they cannot run"
        for _, decision in moving:
            tier, placement = decision.tier, decision.placement
            judgement = placement.judgements.get(tier.name) if placement and tier else None
            if judgement and not (judgement.kind and judgement.kind.exists):
                return "no node of their tier takes them now, so they would wait for an autoscaler to bring one"
            if judgement and decision.demand and decision.demand.spec.has_claims and self._snapshot.storage is None:
                return "doctor could not read where their volumes are"
        hosts: set[str] = set()
        homeless = sum(not self._move(pod, decision, hosts) for pod, decision in moving)
        return f"their tier has no room just now for {counted(homeless, 'pod')} of them" if homeless else None

    def _move(self, pod: Pod, decision: Decision, hosts: set[str]) -> bool:
        tier, demand = decision.tier, decision.demand
        if not (tier and tier.selects and demand):
            return True
        size = {**demand.size, PODS: 1}
        apart = any(term.topology_key == HOSTNAME for term in demand.spec.anti_affinity_terms)
        self.count(pod, -1)
        for node in self._open_to(demand, tier):
            taken = self._taken[node.name]
            fits = all(taken[name] + amount <= node.allocatable.get(name, 0) for name, amount in size.items())
            if fits and not (apart and node.name in hosts):
                taken.update(size)
                hosts.add(node.name)
                return True
        self.count(pod)
        return False

    def _open_to(self, demand: Demand, tier: Tier) -> Iterator[Node]:
        if tier not in self._members:
            self._members[tier] = [node for node in self._nodes if node.matches(tier.wanted)]
        wanted = [*demand.labels, *(each for reach in demand.volumes for each in reach.nodes)]
        tolerations = [*tier.tolerations, *(demand.spec.tolerations or ())]
        for node in self._members[tier]:
            repelled = any(taint.repels and not taint.is_tolerated_by(tolerations) for taint in node.taints)
            if not repelled and (not wanted or node.matches(wanted)):
                yield node

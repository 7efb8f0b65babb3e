"""A cluster's pods by workload, with the verdict on each and whether it may be moved."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from webhook.engine.decide import decide
from webhook.engine.decision import Decision
from webhook.engine.nodes.node import Node
from webhook.engine.nodes.selectors import AnyOf
from webhook.engine.snapshot.snapshot import Snapshot
from webhook.engine.tiers.policy import Policy
from webhook.fleet.fit import Occupancy
from webhook.fleet.location import required_by
from webhook.fleet.move.placeholders import PLACEHOLDER
from webhook.fleet.owners import WorkloadName
from webhook.fleet.protection import protection_of
from webhook.fleet.running import Running, Template, decoded
from webhook.fleet.verdict import State, Verdict, verdicts

ONLY_REPLICA = "it is its workload's only replica"


class Judged(NamedTuple):
    running: Running
    verdict: Verdict

    @property
    def is_astray(self) -> bool:
        return self.verdict.state not in (State.IN_PLACE, State.LEFT_ALONE)

    @property
    def is_under_floor(self) -> bool:
        return self.verdict.state is State.OFF_SPLIT and bool(self.verdict.balance and self.verdict.balance.under_floor)


class Replacement(NamedTuple):
    decision: Decision
    """What the webhook would give it."""
    target: list[AnyOf]
    """The nodes where it belongs. It may be open to others too."""


class Census:
    """Holds one moment of the cluster. Make a new one to see changes."""

    def __init__(self, pods: Iterable[Running], nodes: Mapping[str, Node], snapshot: Snapshot, policy: Policy) -> None:
        self.nodes, self.snapshot, self.policy = nodes, snapshot, policy
        self.workloads: dict[WorkloadName, list[Running]] = defaultdict(list)
        for pod in pods:
            self.workloads[pod.template.workload].append(pod)
        self.workloads = dict(self.workloads)

    def live(self, workload: WorkloadName) -> list[Running]:
        return [pod for pod in self.workloads.get(workload, ()) if not pod.terminating]

    def judged(self, workload: WorkloadName) -> list[Judged]:
        """Returns the workload's pods that have a node. Those that wait count only for the balance of a split."""
        pods = sorted(self.live(workload), key=lambda pod: id(pod.template))
        located = {replace(decoded(pod.template).location, node_name=pod.node): pod for pod in pods}
        submitted = ((decoded(pod.template).submitted, location) for location, pod in located.items())
        found = verdicts(submitted, self.policy, self.snapshot, self.nodes)
        return sorted((Judged(located[each.location], each) for each in found if each.location.node_name), key=_turn)

    def why_it_stays(self, pod: Judged, *, include_single: bool = False) -> str | None:
        running, now = pod.running, pod.verdict.decision
        given, node = decoded(running.template).given, self.nodes.get(running.node or "")
        if protection := protection_of(given, time.time() - running.created, node, self.snapshot):
            return protection
        if not include_single and len(self.live(running.template.workload)) < 2:
            return ONLY_REPLICA
        if now.placement and now.placement.doubt:
            return f"its tier may not take it: {now.placement.doubt}"
        return None

    def replacement(self, pod: Judged) -> Replacement | None:
        """Returns None if evicting the pod would bring it no nearer to where it belongs."""
        verdict, location = pod.verdict, pod.verdict.location
        decision, is_lower = verdict.decision, False
        if decision.division and not location.has_ordinal:  # The webhook gives out the lowest slot that is free.
            siblings = (each for each in self.live(pod.running.template.workload) if each is not pod.running)
            held = {decoded(each.template).location.slot for each in siblings}
            slot = next(slot for slot in count() if slot not in held)
            is_lower = verdict.state is State.OFF_SPLIT and (location.slot is None or slot < location.slot)
            namespace = self.snapshot.namespace(pod.running.namespace)
            snapshot = replace(self.snapshot, detours=replace(self.snapshot.detours, by_key={}), choose_slot=None)
            decision = decide(verdict.pod, namespace, self.policy.enforcing(), snapshot, slot=slot)
        target = [*required_by(decision.added), [decision.added.node_affinity.preferred]]
        node = self.nodes.get(location.node_name or "")
        # A pod that takes a lower slot of the same part makes way for the next one to take a slot of another part.
        is_useless = decision.division and node and node.matches(target) and not is_lower
        return None if is_useless or not decision.allowed else Replacement(decision, target)

    @cached_property
    def occupancy(self) -> Occupancy:
        """Without the placeholders, which give way."""
        occupancy = Occupancy(self.nodes, self.snapshot)
        for pods in self.workloads.values():
            by_template: defaultdict[Template, Counter[str | None]] = defaultdict(Counter)
            for pod in pods:
                by_template[pod.template][pod.node] += 1
            for template, hosts in by_template.items():
                if PLACEHOLDER not in (given := decoded(template).given).labels:
                    occupancy.add_all(given, hosts)
        return occupancy


def _turn(pod: Judged) -> tuple[int, str]:
    """The highest slot goes first, as it frees the slot that is least likely to be given out again."""
    slot = pod.verdict.location.slot
    return (-(2**40) if slot is None else -slot), pod.running.name

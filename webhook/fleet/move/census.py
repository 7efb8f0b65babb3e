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
from webhook.engine.tiers.slots import is_leaving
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


class Destination(NamedTuple):
    decision: Decision

    @property
    def nodes(self) -> list[AnyOf]:
        """Where a pod with this decision belongs. It may be open to other nodes too."""
        return [*required_by(self.decision.added), [self.decision.added.node_affinity.preferred]]


class Census:
    """Holds one moment of the cluster. Make a new one to see changes."""

    def __init__(self, pods: Iterable[Running], nodes: Mapping[str, Node], snapshot: Snapshot, policy: Policy) -> None:
        self.nodes, self.snapshot, self.policy = nodes, snapshot, policy
        self.workloads: dict[WorkloadName, list[Running]] = defaultdict(list)
        for pod in pods:
            self.workloads[pod.template.workload].append(pod)
        self.workloads = dict(self.workloads)

    def live(self, workload: WorkloadName) -> list[Running]:
        return [pod for pod in self.workloads.get(workload, ()) if not pod.stops_by]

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

    def destinations(self, pod: Judged) -> list[Destination]:
        """Returns where there must be room before the pod is evicted. Its replacement goes to the last of these.

        The list is empty if an eviction would change nothing.
        """
        verdict, location = pod.verdict, pod.verdict.location
        if not verdict.decision.division or location.has_ordinal:
            return [Destination(verdict.decision)]
        # In a split, the webhook gives the replacement the lowest free slot, whichever part that is for.
        siblings = (each for each in self.live(pod.running.template.workload) if each is not pod.running)
        held = {_held_slot(each) for each in siblings}
        slot = next(slot for slot in count() if slot not in held)
        namespace = self.snapshot.namespace(pod.running.namespace)
        snapshot = replace(self.snapshot, detours=replace(self.snapshot.detours, by_key={}), choose_slot=None)
        actual = Destination(decide(verdict.pod, namespace, self.policy.enforcing(), snapshot, slot=slot))
        node = self.nodes.get(location.node_name or "")
        if not actual.decision.allowed:
            return []
        if not (node and node.matches(actual.nodes)):
            return [actual]
        # The replacement stays on this part. That is worth it only if it fills a gap among the slots, so that the
        # next pod can go where this one was meant to.
        return [] if slot == location.slot else [Destination(verdict.decision), actual]

    @cached_property
    def occupancy(self) -> Occupancy:
        """Placeholders are left out, since they give way to any pod."""
        occupancy = Occupancy(self.nodes, self.snapshot)
        for pods in self.workloads.values():
            alike: defaultdict[tuple[Template, bool], Counter[str | None]] = defaultdict(Counter)
            for pod in pods:
                alike[pod.template, pod.stops_by > 0][pod.node] += 1
            for (template, is_terminating), hosts in alike.items():
                given = decoded(template).given
                if is_terminating:  # It still takes room, but a spread does not count it.
                    given = replace(given, metadata=replace(given.meta, deletion_timestamp=""))
                if PLACEHOLDER not in given.labels:
                    occupancy.add_all(given, hosts)
        return occupancy


def _held_slot(pod: Running) -> int | None:
    """A mover that is killed just before an eviction leaves a running pod whose slot the webhook takes for free."""
    given, _, location = decoded(pod.template)
    return None if is_leaving(given) else location.slot


def _turn(pod: Judged) -> tuple[int, str]:
    """Sorts pods without a slot first and then the highest slots, so that each move fills the lowest gap."""
    slot = pod.verdict.location.slot
    return (-(2**40) if slot is None else -slot), pod.running.name

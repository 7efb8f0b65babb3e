"""Runs the checks of one pod on all nodes of a tier at once, through the index.

The other files of this folder judge one kind of node, and say what is wrong with it. A test holds both to one answer.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from webhook.engine.basics.bit_sets import union
from webhook.engine.checks.demand import Demand, Domains, Tie
from webhook.engine.checks.system import check_system
from webhook.engine.nodes.node_kind import OS, NodeKind
from webhook.engine.nodes.selectors import AnyOf, Labels
from webhook.engine.quantity import is_extended
from webhook.engine.snapshot.node_index import NodeIndex, TierNodes

_UNLABELLED = "(none)"


class Stages(NamedTuple):
    """The nodes that are left after each check, in the order in which the checks run."""

    members: int = 0
    system: int = 0
    labels: int = 0
    taints: int = 0
    room: int = 0
    volumes: int = 0
    usable: int = 0
    wrong_system: int = 0
    """Not a stage: the nodes of another system that the pod's labels and tolerations would let it bind to."""

    @property
    def depth(self) -> int:
        """The position of the last stage that has a node."""
        return sum(map(bool, self[:-1])) - 1


_NO_STAGES = Stages()


class Candidates(Struct, frozen=True, gc=False):
    """Some of a tier's nodes: those that exist, future ones that are like those, and future ones that are declared."""

    index: NodeIndex
    nodes: TierNodes
    now: int = 0
    later: int = 0
    declared: Sequence[NodeKind] = ()

    def __bool__(self) -> bool:
        return bool(self.now or self.later or self.declared)

    def values(self, key: str) -> frozenset[str]:
        found = self.index.labels.values(key, self.now | (0 if key in self.index.host_keys else self.later))
        more = [self.nodes.more_labels.get(key, ())] if self.later else []
        return found.union(*more, *(kind.labels.get(key, ()) for kind in self.declared))

    def domains(self, domains: Domains) -> frozenset[str]:
        """Returns the key's values. To an anti-affinity the nodes without the key are one more, as it allows them."""
        key, found = domains.key, self.values(domains.key)
        if domains.tie is not Tie.ANTI_AFFINITY:
            return found
        bare = (self.now | (0 if key in self.nodes.more_labels else self.later)) & ~self.index.labels.with_key(key)
        return found | {_UNLABELLED} if bare or any(key not in kind.labels for kind in self.declared) else found


class Sieve:
    __slots__ = ("_demand", "_index", "_matched", "_with_volumes")

    def __init__(self, demand: Demand, index: NodeIndex) -> None:
        self._demand = demand
        self._index = index
        self._with_volumes = demand.labels_with_volumes
        self._matched: dict[object, int] = {}

    def sift(self, nodes: TierNodes, trusted: bool, *, future: bool = False) -> Stages:
        """With `future`, each member stands for the future nodes that are like it.

        `trusted` says that the pod named the tier, and so is believed about the tier's system and devices.
        """
        if not nodes.members or (future and not nodes.more_labels):
            return _NO_STAGES
        demand, index, tier = self._demand, self._index, nodes.tier
        also, wrong = nodes.more_labels if future else {}, 0
        for name, mask in index.labels.by_value(OS).items():
            if mask & nodes.members and check_system(demand, also.get(OS, frozenset()) | {name}, trusted):
                wrong |= mask
        labels = nodes.members & self._matching(demand.labels, also) if demand.labels else nodes.members
        own = demand.spec.tolerations or ()
        taints = labels & ~union([mask for taint, mask in nodes.taints.items() if not taint.is_tolerated_by(own)])
        room = proven = taints & ~wrong
        for resource, amount in demand.size.items():
            if not amount or demand.peer not in ("", resource) or (future and resource in nodes.more_room):
                continue
            reserved, elastic = tier.reserved.get(resource, 0), nodes.elastic
            room &= elastic | index.with_room(resource, amount + reserved)
            needs_proof = is_extended(resource) and not (trusted or demand.peer)
            if needs_proof and index.with_room(resource, amount) != index.labels.all:
                proven &= ~elastic | index.with_room(resource, reserved + 1)
            if not (room & proven or room & ~elastic):
                break  # No further resource could change a stage, and a pod may have thousands.
        volumes = room & self._matching(self._with_volumes, also) if room and demand.volumes else room
        system = nodes.members & ~wrong
        return Stages(
            nodes.members, system, labels & system, taints & system, room, volumes, volumes & proven, taints & wrong
        )

    def _matching(self, wanted: Sequence[AnyOf], also: Labels) -> int:
        """Cached, as most tiers declare the same zones. The pod's two lists of selectors differ in length."""
        if (key := (len(wanted), *also.items())) not in self._matched:
            self._matched[key] = self._index.labels.matching(wanted, also, self._index.host_keys if also else ())
        return self._matched[key]

"""Finds the nodes of a tier, present and future, that take one pod."""

from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from webhook.engine.checks.demand import Demand
from webhook.engine.checks.drivers import without_drivers
from webhook.engine.checks.evidence import check_evidence
from webhook.engine.checks.labels import check_labels
from webhook.engine.checks.rejection import Rejection
from webhook.engine.checks.room import check_room
from webhook.engine.checks.sieve import Candidates, Sieve, Stages
from webhook.engine.checks.system import check_system, systems_of
from webhook.engine.checks.taints import check_taints
from webhook.engine.checks.volumes import check_volumes
from webhook.engine.nodes.node_kind import ARCH, OS, NodeKind
from webhook.engine.nodes.node_pool import NodePool
from webhook.engine.nodes.selectors import INTEGER, Labels
from webhook.engine.snapshot.node_index import ANY_NODE, NodeIndex, TierNodes
from webhook.engine.tiers.tier import Tier

_MOST_ASKED = 64  # Of the values in one expression. Free local volumes name thousands of hosts.


class Sifted(Struct, frozen=True, gc=False):
    usable: Candidates
    now: Stages
    later: Stages
    declared: tuple[NodeKind, ...]
    """The kinds of future node that were tried."""


def rejects(demand: Demand, kind: NodeKind, trusted: bool) -> Rejection | None:
    return (
        (check_system(demand, systems_of(kind), trusted) if kind.labels else None)
        or (check_labels(demand, kind) if demand.labels else None)
        or (check_taints(demand, kind) if kind.taints else None)
        or (check_room(demand, kind) if kind.room or kind.complete else None)
        or (check_volumes(demand, kind) if demand.volumes else None)
    )


class Sifter:
    def __init__(self, demand: Demand, index: NodeIndex) -> None:
        self.index = index
        self._demand = demand
        self._sieve = Sieve(demand, index)
        self._sifted: dict[tuple[Tier, bool], Sifted] = {}

    def sift(self, tier: Tier, trusted: bool = False) -> Sifted:
        if (sifted := self._sifted.get((tier, trusted))) is None:
            nodes = self.index.of(tier)
            now, later = self._sieve.sift(nodes, trusted), self._sieve.sift(nodes, trusted, future=True)
            kinds = self._from_pools(nodes) if nodes.pools and self._asked else nodes.declared
            declared = [kind for kind in kinds if not self._rejects(kind, trusted)]
            usable = Candidates(self.index, nodes, now.usable, later.usable, declared)
            sifted = self._sifted[tier, trusted] = Sifted(usable, now, later, kinds)
        return sifted

    def unsteered(self) -> Candidates:
        """The nodes that take the pod as it is, and those that a NodePool would make for it."""
        usable = self.sift(ANY_NODE).usable
        return usable if usable.nodes.pools else replace(usable, declared=())

    def architectures_open_to(self, tier: Tier) -> frozenset[str]:
        sifted = self.sift(tier)
        future = (kind.labels.get(ARCH, ()) for kind in sifted.usable.declared)
        return self.index.labels.values(ARCH, sifted.now.taints).union(*future)

    def fault_of(self, sifted: Sifted, trusted: bool) -> Rejection | None:
        """Of a tier's nodes that all fail, the one that came furthest tells best what is wrong."""
        if sifted.declared:
            return self._rejects(sifted.declared[0], trusted)
        stages = max(sifted.now, sifted.later, key=lambda each: each.depth)
        closest = self.index.example(stages[stages.depth], sifted.usable.nodes, future=stages is not sifted.now)
        return self._rejects(closest, trusted)

    def opens_other_system(self, sifted: Sifted, trusted: bool) -> Rejection | None:
        """In a tier of both systems, the scheduler would bind the pod to either."""
        for system in sifted.usable.nodes.tier.mixed_systems:
            kind = NodeKind(labels={OS: frozenset((system,))})
            if not check_labels(self._demand, kind) and (found := check_system(self._demand, kind.labels[OS], trusted)):
                return found
        wrong = sifted.now.wrong_system | sifted.later.wrong_system
        return check_system(self._demand, self.index.labels.values(OS, wrong), trusted) if wrong else None

    def failing_nodes_opened_by(self, tier: Tier, asked_for: Tier | None) -> str:
        """Describes the nodes, if any, to which only the tier's tolerations let the pod bind, and where it would fail.

        A pod that asks for a tier by name is taken to be for that tier's system, and for no other nodes' system.
        """
        demand, opened, usual = self._demand, self.sift(tier), self.sift(ANY_NODE)
        meant = self.index.of(asked_for if asked_for and asked_for.selects else ANY_NODE)
        members, pools = (meant.members, meant.pools) if asked_for else (0, ())

        def is_wrong(pool: NodePool, under: Tier) -> bool:
            kind = self.index.made_by(pool, under, 0, self._asked)
            if kind is None or check_labels(demand, kind) or check_taints(demand, kind):
                return False
            return check_system(demand, systems_of(kind), False) is not None

        if opened.now.wrong_system & ~usual.now.wrong_system & ~members or any(
            is_wrong(pool, tier) and not (pool in pools or is_wrong(pool, ANY_NODE))
            for pool in opened.usable.nodes.pools
        ):
            return "nodes of another system"
        if opened.now.usable & ~usual.now.usable & without_drivers(demand, self.index.drivers):
            return "nodes without a CSI driver that it needs"
        return ""

    def _rejects(self, kind: NodeKind, trusted: bool) -> Rejection | None:
        return rejects(self._demand, kind, trusted) or check_evidence(self._demand, kind, self.index, trusted)

    def _from_pools(self, nodes: TierNodes) -> tuple[NodeKind, ...]:
        kinds = (self.index.made_by(pool, nodes.tier, nodes.members, self._asked) for pool in nodes.pools)
        return tuple(filter(None, kinds))

    @cached_property
    def _asked(self) -> Labels:
        """Label values that would suit the pod, to try where a NodePool only rules some out."""
        demand, asked = self._demand, dict[str, set[str]]()
        wanted = demand.labels_with_volumes
        for each in (each for any_of in wanted for expressions in any_of for each in expressions):
            values = each.values or ()
            if each.operator == "In" and len(values) <= _MOST_ASKED:
                asked.setdefault(each.key, set()).update(values)
            elif each.operator in ("Gt", "Lt") and len(values) == 1 and INTEGER.fullmatch(values[0]):
                asked.setdefault(each.key, set()).add(str(int(values[0]) + (1 if each.operator == "Gt" else -1)))
        return {key: frozenset(values) for key, values in asked.items()}

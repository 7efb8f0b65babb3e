"""Runs the checks for one pod, once for each tier, and keeps the judgements."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from webhook.engine.checks.accelerators import check_accelerators
from webhook.engine.checks.demand import Demand, Tie, as_chosen, chosen_by
from webhook.engine.checks.domains import LostDomains, check_domains
from webhook.engine.checks.evidence import check_evidence
from webhook.engine.checks.labels import check_labels, check_pool
from webhook.engine.checks.namespace import check_namespace
from webhook.engine.checks.never import Never, check_never
from webhook.engine.checks.rejection import Rejection
from webhook.engine.checks.room import check_room
from webhook.engine.checks.sieve import Candidates, Sieve, Stages
from webhook.engine.checks.system import check_system, systems_of
from webhook.engine.checks.taints import check_taints
from webhook.engine.checks.volumes import check_volumes
from webhook.engine.checks.whitelist import check_whitelist
from webhook.engine.nodes.node_kind import ARCH, HOSTNAME, OS, NodeKind
from webhook.engine.snapshot.node_index import ANY_NODE, NodeIndex
from webhook.engine.tiers.tier import Tier

_OBSERVED, _LIKE_OBSERVED = NodeKind(complete=True, exists=True), NodeKind(complete=True)


class Judgement(Struct, frozen=True, gc=False):
    tier: Tier
    rejection: Rejection | None = None
    kind: NodeKind | None = None
    """If the tier passes, how much is known of a node that takes the pod."""
    by_policy: bool = False
    """Whether the policy's own sizes, labels or namespaces reject it. Only that can make a pod unplaceable."""

    def __str__(self) -> str:
        return f"tier {self.tier.name} {self.rejection or 'fits'}"


def ruled_out(demand: Demand, tier: Tier) -> Rejection | None:
    """Checks the limits that the policy sets on a tier, which hold whatever its nodes are like."""
    return (
        check_namespace(demand, tier) or (check_never(demand, tier) if tier.never else None) or check_room(demand, tier)
    )


def undeclared(demand: Demand, tier: Tier, by_name: bool = False) -> Rejection | None:
    """Checks what the policy declares of a tier's nodes. A node that is observed can overrule this rejection."""
    if demand.accelerators and (rejection := check_accelerators(demand, tier, by_name)):
        return rejection
    return (check_labels(demand, tier) or check_pool(demand, tier)) if demand.labels else None


class _Sifted(NamedTuple):
    usable: Candidates
    now: Stages
    later: Stages


class Trial:
    __slots__ = ("_asked_for", "_index", "_partners", "_sieve", "_sifted", "demand", "judgements")

    def __init__(
        self, demand: Demand, index: NodeIndex | None, asked_for: Tier | None, partners: Iterable[Tier]
    ) -> None:
        """`partners` are the tiers to which the policy may have sent a pod that this one must run beside."""
        self.demand = demand
        self.judgements: dict[str, Judgement] = {}
        self._index = index
        self._sieve = Sieve(demand, index) if index else None
        self._sifted: dict[tuple[Tier, bool], _Sifted] = {}
        self._asked_for = asked_for
        self._partners = self._beyond_reach(partners) if index and partners else {}

    def judgement(self, tier: Tier) -> Judgement:
        judgement = self.judgements.get(tier.name)
        if judgement is None:
            judgement = self.judgements[tier.name] = self._judge(tier)
        return judgement

    def passes(self, tier: Tier) -> bool:
        return self.judgement(tier).rejection is None

    def may_yet_pass(self, tier: Tier) -> bool:
        """Whether the tier would do if an autoscaler brought the right node."""
        judgement = self.judgement(tier)
        return not (judgement.by_policy or (judgement.rejection and judgement.rejection.firm))

    def runs_as_it_is(self) -> bool:
        """Whether some node takes the pod without a tier. With no nodes to look at, it is taken to."""
        return self._index is None or bool(self._sift(ANY_NODE, False).now.usable)

    @property
    def to_follow(self) -> tuple[Tier, ...]:
        """The tiers whose tolerations the pod needs, to be able to join its partner there."""
        return tuple(self._partners)

    def _judge(self, tier: Tier) -> Judgement:
        demand, by_name = self.demand, tier is self._asked_for
        if limit := ruled_out(demand, tier):
            # `never` turns a pod away from a tier, and gets none denied.
            return Judgement(tier, limit, by_policy=not isinstance(limit, Never))
        declared = undeclared(demand, tier, by_name)
        if declared and not (self._index and self._index.of(tier).members):
            return Judgement(tier, declared, by_policy=True)
        # A pod that asks for a tier by name is believed where nothing is known, but not against the policy's own word.
        trusted = by_name and not declared
        kind: NodeKind = tier
        if self._index is None:
            rejection = self._rejects(tier, trusted) or check_whitelist(demand, tier)
        elif usable := (sifted := self._sift(tier, trusted)).usable:
            kind = _OBSERVED if usable.now else _LIKE_OBSERVED if usable.later else usable.declared[0]
            rejection = check_whitelist(demand, tier) or self._opens_other_system(sifted, trusted)
            if demand.domains and not rejection and not is_own_choice(demand, tier):
                rejection = self._loses_domains(sifted, trusted)
        else:
            rejection = declared or self._rejects(self._closest(sifted), trusted)
        return Judgement(tier, rejection, by_policy=declared is not None) if rejection else Judgement(tier, None, kind)

    def _sift(self, tier: Tier, trusted: bool) -> _Sifted:
        if (sifted := self._sifted.get((tier, trusted))) is None:
            assert self._index is not None
            assert self._sieve is not None
            nodes = self._index.of(tier)
            now, later = self._sieve.sift(nodes, trusted), self._sieve.sift(nodes, trusted, future=True)
            declared = [kind for kind in nodes.declared if not self._rejects(kind, trusted)]
            usable = Candidates(self._index, nodes, now.usable, later.usable, declared)
            sifted = self._sifted[tier, trusted] = _Sifted(usable, now, later)
        return sifted

    def _closest(self, sifted: _Sifted) -> NodeKind:
        """Of a tier's nodes that all fail, the one that came furthest tells best what is wrong."""
        index, nodes = sifted.usable.index, sifted.usable.nodes
        if not nodes.members:
            return nodes.declared[0]
        stages = max(sifted.now, sifted.later, key=lambda each: each.depth)
        return index.example(stages[stages.depth], nodes, future=stages is not sifted.now)

    def _rejects(self, kind: NodeKind, trusted: bool) -> Rejection | None:
        demand = self.demand
        return (
            check_system(demand, systems_of(kind), trusted)
            or (check_labels(demand, kind) if demand.labels else None)
            or (check_taints(demand, kind) if kind.taints else None)
            or check_room(demand, kind)
            or (check_volumes(demand, kind) if demand.volumes else None)
            or (None if trusted or self._index is None else check_evidence(demand, kind, self._index))
        )

    def _opens_other_system(self, sifted: _Sifted, trusted: bool) -> Rejection | None:
        """In a tier of both systems, the scheduler would bind the pod to either."""
        wrong = sifted.now.wrong_system | sifted.later.wrong_system
        return check_system(self.demand, sifted.usable.index.labels.values(OS, wrong), trusted) if wrong else None

    def _loses_domains(self, sifted: _Sifted, trusted: bool) -> Rejection | None:
        usable, now, later = sifted
        for domains in self.demand.domains:
            if rejection := check_domains(domains, usable, self._unsteered, trusted):
                return rejection
            if domains.honours_taints:  # Our tolerations make the scheduler count nodes that may not take the pod.
                counted = Candidates(
                    usable.index, usable.nodes, now.taints & ~now.volumes, later.taints & ~later.volumes
                )
                if lost := counted.domains(domains) - usable.domains(domains):
                    return LostDomains(domains, lost)
        return None

    def _unsteered(self) -> list[Candidates]:
        return [replace(self._sift(ANY_NODE, False).usable, declared=()), *self._partners.values()]

    def _beyond_reach(self, tiers: Iterable[Tier]) -> dict[Tier, Candidates]:
        """Those of the tiers that have a domain in which only their tolerations let the pod run."""
        demand, found, own = self.demand, {}, replace(self._sift(ANY_NODE, False).usable, declared=())
        reach = {each: own.domains(each) for each in demand.domains if each.tie is Tie.AFFINITY}
        usual = own.values(ARCH)
        for tier in tiers:
            closed = check_namespace(demand, tier) or check_never(demand, tier) or check_whitelist(demand, tier)
            if closed or not tier.tolerations:
                continue
            sifted = self._sift(tier, by_name := tier is self._asked_for)
            # Another architecture is for a pod that names the tier, or has to be on its partner's very host.
            is_foreign = usual and not usual.issuperset(sifted.usable.values(ARCH))
            is_unwanted = is_foreign and not by_name and all(each.key != HOSTNAME for each in reach)
            if is_unwanted or self._opens_other_system(sifted, by_name):
                continue
            if any(sifted.usable.domains(domains) - values for domains, values in reach.items()):
                found[tier] = sifted.usable
        return found


def is_own_choice(demand: Demand, tier: Tier) -> bool:
    """Whether the pod keeps to the tier's nodes already, so that the tier takes none away."""
    return tier.holds_all(chosen_by(demand.picked) if demand.picked else as_chosen(demand.spec.node_selector))

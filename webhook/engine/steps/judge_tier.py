"""Runs the checks for one pod, once for each tier, and keeps the judgements."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from webhook.engine.basics.reasons import Reason
from webhook.engine.checks.accelerators import check_accelerators
from webhook.engine.checks.demand import Demand, Tie, as_chosen, chosen_by
from webhook.engine.checks.domains import LostDomains, check_domains, values_among
from webhook.engine.checks.evidence import check_evidence
from webhook.engine.checks.labels import check_labels, check_pool
from webhook.engine.checks.namespace import check_namespace
from webhook.engine.checks.never import Never, check_never
from webhook.engine.checks.rejection import Rejection
from webhook.engine.checks.room import check_room
from webhook.engine.checks.system import check_system
from webhook.engine.checks.taints import check_taints
from webhook.engine.checks.volumes import check_volumes
from webhook.engine.checks.whitelist import check_whitelist
from webhook.engine.nodes.node_kind import ARCH, HOSTNAME, OS, NodeKind
from webhook.engine.snapshot.grouped_nodes import GroupedNodes
from webhook.engine.tiers.tier import Tier

# Of several kinds that fail, the one that came furthest tells best what is wrong.
_FURTHEST_LAST = (
    Reason.ALONE_OS,
    Reason.ALONE_LABELS,
    Reason.ALONE_TAINT,
    Reason.ALONE_SIZE,
    Reason.ALONE_VOLUME,
    Reason.ALONE_UNPROVEN,
)


class Judgement(Struct, frozen=True, gc=False):
    tier: Tier
    rejection: Rejection | None = None
    kind: NodeKind | None = None
    """One that takes the pod, if the tier passes."""
    by_policy: bool = False
    """Whether the policy's own sizes, labels or namespaces reject it. Only that can make a pod unplaceable."""

    def __str__(self) -> str:
        return f"tier {self.tier.name} {self.rejection or 'fits'}"


def ruled_out(demand: Demand, tier: Tier) -> Rejection | None:
    """By the limits that the policy sets, whatever the nodes are like."""
    return (
        check_namespace(demand, tier) or (check_never(demand, tier) if tier.never else None) or check_room(demand, tier)
    )


def undeclared(demand: Demand, tier: Tier, by_name: bool = False) -> Rejection | None:
    """By what the policy says of the nodes, which one that is observed can prove wrong."""
    if demand.accelerators and (rejection := check_accelerators(demand, tier, by_name)):
        return rejection
    return (check_labels(demand, tier) or check_pool(demand, tier)) if demand.labels else None


class Trial:
    __slots__ = ("_as_it_is", "_asked_for", "_kinds", "_partners", "demand", "judgements")

    def __init__(
        self, demand: Demand, kinds: GroupedNodes | None, asked_for: Tier | None, partners: Iterable[Tier]
    ) -> None:
        """`partners` are the tiers to which the policy may have sent a pod that this one must run beside."""
        self.demand = demand
        self.judgements: dict[str, Judgement] = {}
        self._kinds = kinds
        self._asked_for = asked_for
        self._as_it_is: list[NodeKind] | None = None
        self._partners = self._beyond_reach(partners, kinds) if kinds and partners else {}

    def judgement(self, tier: Tier) -> Judgement:
        judgement = self.judgements.get(tier.name)
        if judgement is None:
            judgement = self.judgements[tier.name] = self._judge(tier)
        return judgement

    def passes(self, tier: Tier) -> bool:
        return self.judgement(tier).rejection is None

    def may_yet_pass(self, tier: Tier) -> bool:
        """Whether it would do if an autoscaler brought the right node."""
        judgement = self.judgement(tier)
        return not (judgement.by_policy or (judgement.rejection and judgement.rejection.firm))

    def runs_as_it_is(self) -> bool:
        """Without nodes to look at, it is taken to."""
        return self._kinds is None or any(self._rejects(kind, False) is None for kind in self._kinds.all)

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
        kinds = self._kinds.of(tier) if self._kinds else (tier,)
        if declared and not kinds[0].complete:
            return Judgement(tier, declared, by_policy=True)
        # Whoever asks for a tier by name is believed where nothing is known, but not against the policy's own word.
        trusted, usable, rejections = by_name and not declared, [], {}
        for kind in kinds:
            if rejection := self._rejects(kind, trusted):
                rejections[kind] = rejection
            else:
                usable.append(kind)
                if not demand.domains:
                    break
        if not usable:
            furthest = max(rejections.values(), key=lambda each: _FURTHEST_LAST.index(each.reason))
            return Judgement(tier, declared or furthest, by_policy=declared is not None)
        rejection = check_whitelist(demand, tier) if demand.whitelist else None
        if self._kinds and len(kinds) > 1 and not rejection and len(self._kinds.values(OS)[0]) > 1:
            rejection = self._opens_other_system(kinds, trusted)
        if demand.domains and self._kinds and not rejection and not is_own_choice(demand, tier):
            rejection = self._loses_domains(usable, rejections, self._kinds, trusted)
        return (
            Judgement(tier, rejection, by_policy=declared is not None)
            if rejection
            else Judgement(tier, None, usable[0])
        )

    def _rejects(self, kind: NodeKind, trusted: bool) -> Rejection | None:
        demand = self.demand
        return (
            check_system(demand, kind, trusted)
            or (check_labels(demand, kind) if demand.labels else None)
            or (check_taints(demand, kind) if kind.taints else None)
            or check_room(demand, kind)
            or (check_volumes(demand, kind) if demand.volumes else None)
            or (None if trusted or self._kinds is None else check_evidence(demand, kind, self._kinds))
        )

    def _opens_other_system(self, kinds: Sequence[NodeKind], trusted: bool) -> Rejection | None:
        """In a tier of both systems, the scheduler would bind the pod to either."""
        for kind in kinds:
            wrong = check_system(self.demand, kind, trusted)
            if wrong and not (check_labels(self.demand, kind) or check_taints(self.demand, kind)):
                return wrong
        return None

    def _loses_domains(
        self, usable: Sequence[NodeKind], rejections: dict[NodeKind, Rejection], kinds: GroupedNodes, trusted: bool
    ) -> Rejection | None:
        for domains in self.demand.domains:
            if rejection := check_domains(domains, usable, self._unsteered, kinds, trusted):
                return rejection
            if domains.honours_taints:  # Our tolerations make the scheduler count nodes that may not take the pod.
                counted = [k for k, why in rejections.items() if why.reason in (Reason.ALONE_SIZE, Reason.ALONE_VOLUME)]
                if lost := values_among(counted, domains) - values_among(usable, domains):
                    return LostDomains(domains, lost)
        return None

    def _own_kinds(self) -> list[NodeKind]:
        if self._as_it_is is None:
            kinds = self._kinds.all if self._kinds else ()
            self._as_it_is = [kind for kind in kinds if self._rejects(kind, False) is None]
        return self._as_it_is

    def _unsteered(self) -> list[NodeKind]:
        return self._own_kinds() + [kind for kinds in self._partners.values() for kind in kinds]

    def _beyond_reach(self, tiers: Iterable[Tier], kinds: GroupedNodes) -> dict[Tier, list[NodeKind]]:
        """Those with a domain in which only their tolerations let the pod run."""
        demand, found = self.demand, {}
        reach = {each: values_among(self._own_kinds(), each) for each in demand.domains if each.tie is Tie.AFFINITY}
        usual = {arch for kind in self._own_kinds() for arch in kind.labels.get(ARCH, ())}
        for tier in tiers:
            closed = check_namespace(demand, tier) or check_never(demand, tier) or check_whitelist(demand, tier)
            if closed or not tier.tolerations or self._opens_other_system(kinds.of(tier), tier is self._asked_for):
                continue
            usable = [kind for kind in kinds.of(tier) if not self._rejects(kind, tier is self._asked_for)]
            # Another architecture is for a pod that names the tier, or has to be on its partner's very host.
            is_foreign = usual and any(not usual.issuperset(kind.labels.get(ARCH, ())) for kind in usable)
            if is_foreign and tier is not self._asked_for and all(each.key != HOSTNAME for each in reach):
                continue
            if any(values_among(usable, domains) - values for domains, values in reach.items()):
                found[tier] = usable
        return found


def is_own_choice(demand: Demand, tier: Tier) -> bool:
    """Whether the pod keeps to the tier's nodes already, so that the tier takes none away."""
    return tier.holds_all(chosen_by(demand.picked) if demand.picked else as_chosen(demand.spec.node_selector))

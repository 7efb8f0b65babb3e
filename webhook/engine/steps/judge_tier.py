"""Runs the checks for one pod, once for each tier, and keeps the judgements."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from webhook.engine.basics.tolerations import Toleration
from webhook.engine.checks.accelerators import check_accelerators
from webhook.engine.checks.architecture import (
    ONLY_AMD64,
    OtherArchitecture,
    is_up_to_us,
    kept_to,
    likeliest,
    names_architecture,
)
from webhook.engine.checks.closed_tiers import check_closed_nodes, closed_tier_behind
from webhook.engine.checks.cordon import check_cordon
from webhook.engine.checks.demand import Demand, Domains, Tie, as_chosen, chosen_by
from webhook.engine.checks.domains import LostDomains, check_domains
from webhook.engine.checks.drivers import check_drivers
from webhook.engine.checks.evidence import Unproven, check_size_evidence
from webhook.engine.checks.features import check_features
from webhook.engine.checks.labels import check_labels, check_pool
from webhook.engine.checks.namespace import check_namespace
from webhook.engine.checks.never import Never, check_never
from webhook.engine.checks.rejection import Rejection
from webhook.engine.checks.room import check_room
from webhook.engine.checks.sieve import Candidates
from webhook.engine.checks.spread import check_node_pools, min_domains
from webhook.engine.checks.volumes import Contested
from webhook.engine.checks.whitelist import check_whitelist
from webhook.engine.nodes.arm import AMD64
from webhook.engine.nodes.node_kind import ARCH, HOSTNAME, NodeKind
from webhook.engine.snapshot.node_index import ANY_NODE, NodeIndex
from webhook.engine.steps.sift import Sifted, Sifter, rejects
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier, tolerations_of

# These stand for a node that exists, and for a future node that is like one.
_OBSERVED, _LIKE_OBSERVED = NodeKind(complete=True, exists=True), NodeKind(complete=True)


class Judgement(Struct, frozen=True, gc=False):
    tier: Tier
    rejection: Rejection | None = None
    kind: NodeKind | None = None
    """If the tier passes, how much is known of a node that takes the pod."""
    by_policy: bool = False
    """Whether the policy's own sizes, labels or namespaces reject it. Only that can make a pod unplaceable."""
    min_domains: Mapping[int, int] = {}
    """What the pod's spreads need on this tier, by their index."""
    foreign: OtherArchitecture | None = None
    """Why `auto`, a fallback or an overflow did not lead here. That does not hold for a pod that is sent here."""

    def __str__(self) -> str:
        return f"tier {self.tier.name} {self.rejection or self.foreign or 'fits'}"

    @property
    def may_yet_pass(self) -> bool:
        """Whether the tier would do if an autoscaler brought the right node."""
        return not (self.by_policy or (self.rejection and self.rejection.firm))

    @property
    def is_passing(self) -> bool:
        return self.rejection is not None and self.rejection.is_passing and not self.by_policy

    @property
    def with_advice(self) -> str:
        cause = self.rejection or self.foreign
        return f"{self}; {cause.advice}" if cause and cause.advice else str(self)


def ruled_out(demand: Demand, tier: Tier) -> Rejection | None:
    """Checks the limits that the policy sets on a tier, which hold whatever its nodes are like."""
    closed = check_namespace(demand, tier) or (check_never(demand, tier) if tier.never else None)
    return closed or (check_room(demand, tier) if tier.room else None)


def undeclared(demand: Demand, tier: Tier, by_name: bool = False) -> Rejection | None:
    """Checks what the policy declares of a tier's nodes. A node that is observed can overrule this rejection."""
    if demand.accelerators and (rejection := check_accelerators(demand, tier, by_name)):
        return rejection
    return (check_labels(demand, tier) or check_pool(demand, tier)) if demand.labels else None


class Trial:
    __slots__ = ("_asked_for", "_partners", "_policy", "_unsent", "demand", "judgements", "of_nodes", "sifter")

    def __init__(
        self, demand: Demand, policy: Policy, index: NodeIndex | None, asked_for: Tier | None, partners: Iterable[Tier]
    ) -> None:
        """`partners` are the tiers to which the policy may have sent a pod that this one must run beside."""
        self.demand = demand
        self.of_nodes = _without_devices(demand) if demand.devices else demand
        """The demand without the devices that a DeviceClass serves, since no node lists those."""
        self.judgements: dict[str, Judgement] = {}
        self.sifter = Sifter(self.of_nodes, index) if index else None
        self._policy = policy
        self._asked_for = asked_for
        self._unsent: frozenset[str] | None = None
        self._partners = self._beyond_reach(self.sifter, partners) if self.sifter and partners else {}

    def judgement(self, tier: Tier) -> Judgement:
        judgement = self.judgements.get(tier.name)
        if judgement is None:
            judgement = self.judgements[tier.name] = self._judge(tier)
        return judgement

    def passes(self, tier: Tier) -> bool:
        return self.judgement(tier).rejection is None

    def is_in_doubt(self, tier: Tier) -> bool:
        """Whether the tier may take the pod after all. If the pod named it, any lack of evidence is only a doubt."""
        judgement = self.judgement(tier)
        if judgement.rejection is None or judgement.by_policy:
            return False
        return judgement.rejection.doubt or (tier is self._asked_for and isinstance(judgement.rejection, Unproven))

    def may_yet_pass(self, tier: Tier) -> bool:
        return self.judgement(tier).may_yet_pass

    def runs_as_it_is(self) -> bool:
        """Whether some node takes the pod without a tier. With no nodes to look at, it is taken to."""
        if self.sifter is None or not self.sifter.index.labels.all:
            return True
        unsteered = self.sifter.unsteered()
        return bool(unsteered.now & ~unsteered.index.cordoned or unsteered.declared)

    @property
    def to_follow(self) -> tuple[Tier, ...]:
        """The tiers whose tolerations the pod needs, to be able to join its partner there."""
        return tuple(self._partners)

    def architectures(self, tier: Tier) -> frozenset[str]:
        """Returns the architectures of the tier's nodes, or without a selector, of the nodes that it tolerates."""
        if self.sifter is None:
            return tier.architectures
        if tier.selects:
            return self.sifter.index.of(tier).architectures
        return self.sifter.architectures_open_to(tier) | tier.architectures

    def usual_architectures(self) -> frozenset[str]:
        """Returns the architectures on which the pod could land without poolfit."""
        return self.sifter.architectures_open_to(ANY_NODE) if self.sifter else frozenset()

    def narrowed(self, tier: Tier, also: frozenset[str] = frozenset()) -> Tier:
        """Returns the tier, less the nodes of a second architecture that its tolerations would open to the pod."""
        if tier.tolerations and len(offered := self.architectures(tier)) > 1 and is_up_to_us(self.demand, tier):
            return kept_to(tier, offered, self.usual_architectures() | also)
        return tier

    def changes_architecture(self, tier: Tier, instead_of: Tier | None) -> bool:
        """Whether the pod's image may not run on a tier that `auto`, a fallback or an overflow offers.

        The image is taken to be for the architecture of the pod's own tier, and for the one that it has without a tier.
        """
        index = self.sifter.index if self.sifter else None
        if tier.likely_architectures <= ONLY_AMD64 and (not index or index.of(ANY_NODE).architectures <= ONLY_AMD64):
            return False  # As in most clusters, there is nothing but amd64.
        if tier.takes_any_image or names_architecture(self.demand):
            return False
        offered = self._architectures_on(tier) - (frozenset() if tier.selects else self.usual_architectures())
        own = self._architectures_on(instead_of) if instead_of else frozenset()
        if not offered or offered == own:
            return False
        if self._unsent is None:
            self._unsent = self._architectures_unsent()
        taken_for = likeliest(own) or self._unsent
        if offered <= own | self._unsent and (AMD64 in offered or AMD64 not in taken_for):
            return False
        foreign = OtherArchitecture(offered - taken_for, taken_for)
        self.judgements[tier.name] = replace(self.judgement(tier), foreign=foreign)
        return True

    def _architectures_on(self, tier: Tier) -> frozenset[str]:
        """Returns the architectures on which the pod could land in this tier, or none if nothing tells."""
        found = self.architectures(kept := self.narrowed(tier))
        if len(found) > 1 and self.sifter:
            return self.sifter.sift(kept).usable.values(ARCH) or found
        return found or tier.likely_architectures

    def _architectures_unsent(self) -> frozenset[str]:
        """Returns the architecture of a pod without a tier: that of the nodes open to it, or else of the tiers."""
        demand, sifter = self.of_nodes, self.sifter
        if sifter and not demand.labels and AMD64 in sifter.index.untainted_architectures:
            return ONLY_AMD64  # This spares most pods a look at all nodes.
        if AMD64 in (usual := self.usual_architectures()):
            return ONLY_AMD64
        if usual and sifter:  # The pod's architecture must not change when the last amd64 node is scaled away.
            untainted = (tier for tier in self._policy.untainted_with(ARCH) if AMD64 in tier.architectures)
            return ONLY_AMD64 if any(sifter.architectures_open_to(tier) for tier in untainted) else usual
        for tier in self._policy.tiers.values():
            if not tier.selects or check_namespace(demand, tier):
                continue
            if sifter and sifter.index.of(tier).members:
                is_allowed = not demand.labels or bool(sifter.sift(tier).now.labels)
            else:
                is_allowed = not (check_labels(demand, tier) or check_pool(demand, tier))
            if is_allowed and AMD64 in (usual := usual | (self._architectures_on(tier) or ONLY_AMD64)):
                break
        return likeliest(usual) or ONLY_AMD64

    def _judge(self, tier: Tier) -> Judgement:
        demand, sifter, by_name = self.of_nodes, self.sifter, tier is self._asked_for
        if limit := ruled_out(self.demand, tier):
            # `never` turns a pod away from a tier, and gets none denied.
            return Judgement(tier, limit, by_policy=not isinstance(limit, Never))
        if tier.computed and (closed := self._closed_nodes_of(tier)):
            return Judgement(tier, closed)
        declared = undeclared(demand, tier, by_name)
        if declared and not (sifter and ((nodes := sifter.index.of(tier)).members or nodes.pools)):
            return Judgement(tier, declared, by_policy=True)
        # A pod that asks for a tier by name is believed where nothing is known, but not against the policy's own word.
        trusted = by_name and not declared
        if sifter is None:
            rejection = rejects(demand, tier, trusted) or check_whitelist(demand, tier)
            return Judgement(tier, rejection) if rejection else Judgement(tier, None, tier)
        sifted = sifter.sift(self.narrowed(tier), trusted)
        if usable := sifted.usable:
            rejection = (
                check_whitelist(demand, tier)
                or sifter.opens_other_system(sifted, trusted)
                or (check_drivers(demand, usable, trusted) if demand.drivers else None)
            )
            found = rejection or ({} if is_own_choice(demand, tier) else self._confines(sifter, sifted, trusted))
            if not isinstance(found, Rejection):
                kind = _OBSERVED if usable.now else _LIKE_OBSERVED if usable.later else usable.declared[0]
                return Judgement(tier, None, kind, min_domains=found)
            return Judgement(tier, found, by_policy=declared is not None)
        return Judgement(tier, declared or sifter.fault_of(sifted, trusted), by_policy=declared is not None)

    def _closed_nodes_of(self, computed: Tier) -> Rejection | None:
        index = self.sifter.index if self.sifter else None
        return check_closed_nodes(self.of_nodes, computed, self._policy.guarded, index)

    def _confines(self, sifter: Sifter, sifted: Sifted, trusted: bool) -> Rejection | Mapping[int, int]:
        """Checks what the pod would lose by being kept to these nodes. If nothing, returns its spreads' minDomains."""
        demand, usable = self.of_nodes, sifted.usable
        index, nodes = usable.index, usable.nodes
        for domains in demand.domains:
            if rejection := self._loses(domains, sifter, sifted, trusted):
                return rejection
        if rejection := (
            (check_cordon(demand, usable) if index.cordoned else None)
            or (check_features(demand.spec, usable) if index.features else None)
            or (None if usable.now else check_size_evidence(demand, nodes, index, trusted))
        ):
            return rejection
        for reach in demand.volumes:
            if reach.contested and sifter.unsteered().now & ~nodes.members:
                return Contested(reach.claim, reach.known)
        if demand.spec.topology_spread_constraints:
            return (check_node_pools(demand, usable) if nodes.pools else None) or min_domains(
                demand.spec, usable, lambda: sifter.sift(ANY_NODE).now
            )
        return {}

    def _loses(self, domains: Domains, sifter: Sifter, sifted: Sifted, trusted: bool) -> Rejection | None:
        def unsteered() -> list[Candidates]:
            return [sifter.unsteered(), *self._partners.values()]

        elsewhere = self._without_nodes(domains, sifter)
        lost = check_domains(domains, sifted.usable, unsteered, elsewhere, trusted)
        return lost or (counts_in_vain(domains, sifted) if sifted.usable.nodes.tier.tolerations else None)

    def _without_nodes(self, domains: Domains, sifter: Sifter) -> list[Candidates]:
        """Future nodes that the pod could have without poolfit, in domains that have no node yet."""
        if domains.tie not in (Tie.ANTI_AFFINITY, Tie.SPREAD) or domains.key == HOSTNAME:
            return []
        key, present = domains.key, sifter.index.labels.by_value(domains.key).keys()
        tiers = [tier for tier in self._policy.untainted_with(key) if not tier.labels[key] <= present]
        found = [sifter.sift(tier).usable for tier in tiers] + ([sifter.unsteered()] if sifter.index.has_pools else [])
        return [each for each in found if not each.values(key) <= present]

    def _beyond_reach(self, sifter: Sifter, tiers: Iterable[Tier]) -> dict[Tier, Candidates]:
        """Returns the tiers whose tolerations open a further domain to the pod's affinity, and safely so."""
        demand, found, own = self.demand, dict[Tier, Candidates](), sifter.unsteered()
        reach = {each: own.domains(each) for each in demand.domains if each.tie is Tie.AFFINITY}
        usual, shares_host = own.values(ARCH), any(each.key == HOSTNAME for each in reach)
        for tier in tiers:
            closed = check_namespace(demand, tier) or check_never(demand, tier) or check_whitelist(demand, tier)
            if closed or not tier.tolerations or (tier.computed and self._closed_nodes_of(tier)):
                continue
            opened = [*found, tier]  # The tolerations of two tiers together may open a third.
            if closed_tier_behind(demand, opened, self._policy.guarded, sifter.index):
                continue
            sifted = sifter.sift(self.narrowed(tier), by_name := tier is self._asked_for)
            # Unless the pod must share its partner's host, it may land on any pool that it tolerates.
            reached = tier if shares_host else tolerating(tolerations_of(opened))
            asked_for = self._asked_for if self._asked_for in opened else None
            if sifter.failing_nodes_opened_by(reached, asked_for):
                continue
            # Another architecture is for a pod that names the tier, or must share its partner's host.
            archs = sifter.sift(tier, by_name).usable.values(ARCH) | sifter.sift(reached).usable.values(ARCH)
            is_foreign = usual and not archs <= usual.union(self.architectures(asked_for) if asked_for else ())
            if (is_foreign and not shares_host) or sifter.opens_other_system(sifted, by_name):
                continue
            if any(sifted.usable.domains(domains) - values for domains, values in reach.items()):
                found[tier] = sifted.usable
        return found


@lru_cache(maxsize=256)
def tolerating(tolerations: tuple[Toleration, ...], architectures: frozenset[str] = frozenset()) -> Tier:
    """Returns a tier of all nodes that these tolerations open. It is cached, as the node index caches by tier."""
    return Tier(name="", tolerations=tolerations, labels={ARCH: architectures} if architectures else {})


def counts_in_vain(domains: Domains, sifted: Sifted) -> LostDomains | None:
    """Finds the domains that a spread would count and never fill, so that its other domains could not fill either.

    With `nodeTaintsPolicy: Honor`, our tolerations make it count nodes that may be too small for the pod.
    """
    if not domains.honours_taints:
        return None
    usable, now, later = sifted.usable, sifted.now, sifted.later
    counted = Candidates(usable.index, usable.nodes, now.taints & ~now.volumes, later.taints & ~later.volumes)
    lost = counted.domains(domains) - usable.domains(domains)
    return LostDomains(domains, lost) if lost else None


def _without_devices(demand: Demand) -> Demand:
    size = {name: amount for name, amount in demand.size.items() if name not in demand.devices}
    return replace(demand, size=size, accelerators=tuple(name for name in demand.accelerators if name in size))


def is_own_choice(demand: Demand, tier: Tier) -> bool:
    """Whether the pod keeps to the tier's nodes already, so that the tier takes none away."""
    if not demand.labels:
        return not tier.selects
    return tier.holds_all(chosen_by(demand.picked) if demand.picked else as_chosen(demand.spec.node_selector))

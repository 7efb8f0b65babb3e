"""Tiers that do not match the cluster's nodes, such as by a misspelt pool or toleration.

The webhook copes with such a tier: its pods wait, fall back or are held less tightly. So a mistake is found from the
tiers that were tried for a pod, whatever the outcome.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from webhook.commands.tier_match import TierMatch
from webhook.engine.basics.bit_sets import union
from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.tolerations import Toleration
from webhook.engine.basics.wording import listed
from webhook.engine.checks.never import Never
from webhook.engine.decision import Decision
from webhook.engine.nodes.node import NODE_POOL, Node
from webhook.engine.nodes.taints import Taint
from webhook.engine.snapshot.node_index import NodeIndex
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier
from webhook.fleet.location import spelled


class Mistake(NamedTuple):
    reason: str
    selector: str
    message: str


class TierMistakes:
    def __init__(self, policy: Policy, nodes: Mapping[str, Node], index: NodeIndex | None) -> None:
        self._match = TierMatch(policy, nodes.values())
        self._index = index if index and (index.labels.all or index.has_pools) else None
        self._without_nodes = cache(self._check_selector)
        self._repelling = cache(self._check_taints)

    def of(self, decision: Decision) -> Mistake | None:
        if self._index is None or decision.demand is None:
            return None
        picks_its_pool = decision.naming and decision.naming.reason is Reason.POD_SELECTOR
        for tier in _sent_to(decision):
            nodes = self._index.of(tier)
            if not (nodes.members or nodes.pools or picks_its_pool) and (mistake := self._without_nodes(tier)):
                return mistake
            has_taints = nodes.taints or any(kind.taints for kind in nodes.declared)
            if has_taints and (mistake := self._repelling(tier, tuple(decision.demand.spec.tolerations or ()))):
                return mistake
        return None

    def _check_selector(self, tier: Tier) -> Mistake | None:
        """A pool may be at zero if its tier describes its nodes, unless a pool in no tier has nearly its name."""
        selector, hint = spelled(tier.selects), self._match.hint(tier)
        if hint.is_slip:
            advice = f"{hint.text} If both pools exist, give each a tier"
        elif self._index and self._index.has_pools and NODE_POOL in tier.selects:
            advice = f", and no NodePool makes{hint.text}"
        elif tier.room or tier.labels.keys() - tier.selects.keys():
            return None
        else:
            advice = f"{hint.text or '.'} If its pool is at zero, declare its allocatable or nodeLabels"
        return Mistake(
            "tier-without-nodes", selector, f"tier {tier.name} selects {selector}, which no node has{advice}"
        )

    def _check_taints(self, tier: Tier, tolerations: tuple[Toleration, ...]) -> Mistake | None:
        """Finds whether every node of the tier, present or future, repels a pod with these tolerations of its own."""
        assert self._index
        nodes = self._index.of(tier)

        def repelling(taints: Iterable[Taint]) -> set[Taint]:
            return {
                each
                for each in taints
                if not (each.is_tolerated_by(tolerations) or self._match.marks_device(each, tier))
            }

        present = repelling(nodes.taints)
        future = [repelling(kind.taints) for kind in nodes.declared]
        if nodes.members & ~union(nodes.taints[each] for each in present) or not all(future):
            return None
        taints = sorted(present.union(*future))
        has = listed([str(each) for each in tier.tolerations])
        message = (
            f"tier {tier.name} does not tolerate {listed([*map(str, taints)], 3)} on its nodes; it tolerates {has}"
        )
        return Mistake("tier-taint", spelled(tier.selects), message)


def _sent_to(decision: Decision) -> Iterator[Tier]:
    """Yields the tiers that the pod would have had, if their nodes had allowed it, and the one that it gets."""
    overflow = decision.tier.overflow if decision.tier else ()
    named = decision.naming.tier if decision.naming else None
    division = decision.division
    other_parts = {part.tier for at, part in enumerate(division.parts) if at != division.position} if division else ()
    for name, each in decision.placement.judgements.items() if decision.placement else ():
        was_refused = each.rejection and not (each.by_policy or isinstance(each.rejection, Never))
        is_meant = each.tier is named or not (name in overflow or name in other_parts)
        if each.tier.selects and (each.tier is decision.tier or (was_refused and is_meant)):
            yield each.tier

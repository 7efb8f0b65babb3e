"""Tiers that do not match the cluster's nodes, such as by a misspelt pool or toleration.

The webhook copes with such a tier: its pods wait, fall back or are held less tightly. So a mistake is found from the
tiers that were tried for a pod, whatever the outcome.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from functools import cache
from typing import NamedTuple

from webhook.engine.basics.bit_sets import union
from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.tolerations import Toleration
from webhook.engine.basics.wording import listed, quoted, suggestion
from webhook.engine.checks.never import Never
from webhook.engine.decision import Decision
from webhook.engine.nodes.node import NODE_POOL, Node
from webhook.engine.nodes.taints import Taint
from webhook.engine.snapshot.node_index import NodeIndex
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier
from webhook.fleet.location import spelled

_WORD = re.compile(r"[^\W\d_]{3,}")
_NEARLY = 0.75  # This much of a word of four letters is left if one is wrong, or two have changed places.


class Mistake(NamedTuple):
    reason: str
    selector: str
    message: str


class TierMistakes:
    def __init__(self, policy: Policy, nodes: Mapping[str, Node], index: NodeIndex | None) -> None:
        self._policy, self._nodes = policy, nodes
        self._index = index if index and (index.labels.all or index.has_pools) else None
        self._without_nodes = cache(self._check_selector)
        self._repelling = cache(self._check_taints)
        self._strays = cache(self._labels_of_strays)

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
        selector, strays = spelled(tier.selects), self._strays()
        lacks = f"tier {tier.name} selects {selector}, which no node has"
        hints = []
        for key, values in tier.selects.items():
            for value in values:
                keys = [each for each in strays if value in strays[each]]
                written, known = (value, strays[key] - {value}) if key in strays else (key, keys)
                if meant := next((each for each in sorted(known) if _is_slip(written, each)), None):
                    advice = f"did you mean {quoted(meant)}? If both pools exist, give each a tier"
                    return Mistake("tier-without-nodes", selector, f"{lacks}; {advice}")
                hints.append(suggestion(written, known))
        if self._index and self._index.has_pools and NODE_POOL in tier.selects:
            return Mistake(
                "tier-without-nodes", selector, f"{lacks}, and no NodePool makes{next(filter(None, hints), '')}"
            )
        if tier.room or tier.labels.keys() - tier.selects.keys():
            return None
        advice = "If its pool is at zero, declare its allocatable or nodeLabels"
        return Mistake("tier-without-nodes", selector, f"{lacks}{next(filter(None, hints), '.')} {advice}")

    def _labels_of_strays(self) -> dict[str, set[str]]:
        """Returns the values of each label among the nodes that are in no declared tier."""
        assert self._index
        taken = union(self._index.of(tier).members for tier in self._policy.tiers.values() if tier.selects)
        labels, keys = self._index.labels, {key for node in self._nodes.values() for key in node.labels}
        return {key: values for key in keys if (values := set(labels.values(key, labels.all & ~taken)))}

    def _check_taints(self, tier: Tier, tolerations: tuple[Toleration, ...]) -> Mistake | None:
        """Finds whether every node of the tier, present or future, repels a pod with these tolerations of its own."""
        assert self._index
        nodes = self._index.of(tier)

        def repelling(taints: Iterable[Taint]) -> set[Taint]:
            return {
                each for each in taints if not (each.is_tolerated_by(tolerations) or self._marks_device(each, tier))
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

    def _marks_device(self, taint: Taint, tier: Tier) -> bool:
        """The API server gives the toleration for a device's taint to each pod that requests the device."""
        is_offered = tier.room.get(taint.key) or (self._index and self._index.with_room(taint.key, 1))
        return bool("/" in taint.key and is_offered) or taint.key in self._policy.accelerators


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


def _is_slip(written: str, existing: str) -> bool:
    """Whether one word is misspelt. Names such as pool-v2 and pool-v3, or large and xlarge, differ on purpose."""
    if written.lower().replace("_", "-") == existing.lower().replace("_", "-"):
        return True
    if _WORD.sub("*", written) != _WORD.sub("*", existing):
        return False
    words = zip(_WORD.findall(written), _WORD.findall(existing), strict=True)
    differing = [(one, other) for one, other in words if one != other]
    if len(differing) != 1:
        return False
    one, other = differing[0]
    return one[0] == other[0] and SequenceMatcher(None, one, other).ratio() >= _NEARLY

"""How a tier matches the cluster's nodes, as both `plan` and `doctor` judge it."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from webhook.commands.prices import instance_type_of
from webhook.engine.basics.wording import quoted, suggestion
from webhook.engine.nodes.node import Node
from webhook.engine.nodes.spot import is_spot
from webhook.engine.nodes.taints import Taint
from webhook.engine.quantity import CPU
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier

_WORD = re.compile(r"[^\W\d_]{3,}")
_NEARLY = 0.75  # This much of a word of four letters is left if one is wrong, or two have changed places.


class Hint(NamedTuple):
    text: str = ""
    """A clause such as "; did you mean 'green'?", or nothing."""
    is_slip: bool = False
    """Whether the names are so alike that the selector is taken to be misspelt."""


class TierMatch:
    def __init__(self, policy: Policy, nodes: Collection[Node]) -> None:
        self._policy, self._nodes = policy, nodes

    def hint(self, tier: Tier) -> Hint:
        """Guesses what a tier without nodes was meant to select, among the labels that no tier selects."""
        found = Hint()
        for key, values in tier.selects.items():
            for value in (each for each in values if each not in self._labels.get(key, ())):
                if key in self._labels:
                    written, known = value, self._unselected(key)
                else:
                    written, known = key, {each for each in self._labels if value in self._unselected(each)}
                if meant := next((each for each in sorted(known) if _is_slip(written, each)), None):
                    return Hint(f"; did you mean {quoted(meant)}?", is_slip=True)
                found = Hint(found.text or suggestion(written, known))
        return found

    def marks_device(self, taint: Taint, tier: Tier) -> bool:
        """ExtendedResourceToleration gives each pod that requests a device the toleration for that device's taint."""
        is_offered = "/" in taint.key and (tier.room.get(taint.key) or taint.key in self._resources)
        return taint.effect == "NoSchedule" and bool(is_offered or taint.key in self._policy.accelerators)

    def _unselected(self, key: str) -> set[str]:
        return self._labels[key].difference(*(tier.selects.get(key, ()) for tier in self._policy.tiers.values()))

    @cached_property
    def _labels(self) -> dict[str, set[str]]:
        labels = defaultdict(set)
        for node in self._nodes:
            for key, value in node.labels.items():
                labels[key].add(value)
        return dict(labels)

    @cached_property
    def _resources(self) -> set[str]:
        return {name for node in self._nodes for name, amount in node.allocatable.items() if amount}


def type_of(node: Node) -> object:
    """Nodes of one type have the same size and price."""
    return instance_type_of(node.labels), is_spot(node.labels), node.allocatable.get(CPU)


def usable(nodes: Sequence[Node], tier: Tier) -> list[Node]:
    """Leaves out the types that a taint keeps the tier from, unless that taint is for a device that it declares."""
    return without_special(nodes, lambda n: any(not tier.room.get(t.key) for t in n.untolerated(tier.tolerations)))


def without_special(nodes: Sequence[Node], is_special: Callable[[Node], object]) -> list[Node]:
    """Leaves out each type whose nodes are all special, unless that would leave no node.

    A selector such as the capacity type also matches the pools for GPUs or for the system. One tainted node among
    others of its type is not such a pool.
    """
    usual = {type_of(node) for node in nodes if not is_special(node)}
    return [node for node in nodes if not usual or type_of(node) in usual]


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

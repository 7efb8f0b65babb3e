"""Guesses what a misspelt selector was meant to be."""

import re
from collections import defaultdict
from collections.abc import Collection
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from webhook.engine.basics.wording import quoted, suggestion
from webhook.engine.nodes.node import Node
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier

_WORD = re.compile(r"[^\W\d_]{3,}")
_NEARLY = 0.75  # This much of a word of four letters is left if one is wrong, or two have changed places.


class Hint(NamedTuple):
    text: str = ""
    """A clause such as "; did you mean 'green'?", or nothing."""
    is_slip: bool = False
    """Whether the names are so alike that the selector is taken to be misspelt."""


class Hints:
    def __init__(self, policy: Policy, nodes: Collection[Node]) -> None:
        self._policy, self._nodes = policy, nodes

    def of(self, tier: Tier) -> Hint:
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

    def _unselected(self, key: str) -> set[str]:
        return self._labels[key].difference(*(tier.selects.get(key, ()) for tier in self._policy.tiers.values()))

    @cached_property
    def _labels(self) -> dict[str, set[str]]:
        labels = defaultdict(set)
        for node in self._nodes:
            for key, value in node.labels.items():
                labels[key].add(value)
        return dict(labels)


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

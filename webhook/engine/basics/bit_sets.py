"""Sets of numbered candidates as integers: the index behind rules, `auto`, machine types, nodes and free volumes.

Each requirement yields the set of candidates that meet it, and `&` combines those sets. Where candidates are numbered
in order of preference, the lowest bit that is left is the best one. The cost hardly grows with their number.
"""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Mapping
from functools import reduce
from operator import or_
from typing import TypeVar

_Key = TypeVar("_Key", bound=Hashable)


def mask_of(members: Iterable[bool]) -> int:
    return sum(1 << position for position, member in enumerate(members) if member)


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)


def first(mask: int) -> int:
    """The position of the lowest member of a set that is not empty."""
    return (mask & -mask).bit_length() - 1


def toggle(masks: dict[_Key, int], key: _Key, bit: int) -> None:
    """Adds the member to the key's set, or removes it. No empty set is kept."""
    masks[key] = masks[key] ^ bit if key in masks else bit
    if not masks[key]:
        del masks[key]


class Thresholds:
    """Each candidate has an amount. This finds those with at least a given amount, by binary search."""

    __slots__ = ("_amounts", "_masks")

    def __init__(self, amounts: Iterable[float] | Mapping[int, int]) -> None:
        """Takes the amount of each candidate in turn, or else the set of candidates that has each amount."""
        holders: dict[float, int] = {}
        if isinstance(amounts, Mapping):
            holders.update(amounts.items())
        else:
            for position, amount in enumerate(amounts):
                toggle(holders, amount, 1 << position)
        self._amounts = sorted(holders)
        self._masks = [holders[amount] for amount in self._amounts] + [0]
        for at in reversed(range(len(self._amounts))):
            self._masks[at] |= self._masks[at + 1]

    def at_least(self, amount: float) -> int:
        return self._masks[bisect_left(self._amounts, amount)]

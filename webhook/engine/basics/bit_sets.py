"""The one index behind rules, `auto` and machine types.

Candidates are numbered in order of preference, and a set of them is an integer with those bits set. Each
requirement yields such a set, `&` combines them, and the lowest bit left is the best candidate. The cost is a
binary search for each requirement, however many candidates there are.
"""

from bisect import bisect_left
from collections.abc import Iterable


def mask_of(members: Iterable[bool]) -> int:
    return sum(1 << position for position, member in enumerate(members) if member)


def first(mask: int) -> int:
    """The position of the best member of a set that is not empty."""
    return (mask & -mask).bit_length() - 1


class Ladder:
    """One amount for each candidate."""

    __slots__ = ("_masks", "_rungs")

    def __init__(self, amounts: Iterable[float]) -> None:
        holders: dict[float, int] = {}
        for position, amount in enumerate(amounts):
            holders[amount] = holders.get(amount, 0) | 1 << position
        self._rungs = sorted(holders)
        self._masks = [holders[rung] for rung in self._rungs] + [0]
        for rung in reversed(range(len(self._rungs))):
            self._masks[rung] |= self._masks[rung + 1]

    def at_least(self, amount: float) -> int:
        return self._masks[bisect_left(self._rungs, amount)]

"""Finds the objects that match selectors, among thousands, as a bit set. selectors.py does the same for one object."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from webhook.engine.basics.bit_sets import Thresholds, toggle, union
from webhook.engine.nodes.selectors import INTEGER, STABLE, AnyOf, Labels, accepted
from webhook.engine.pod import Expression

_NONE: Mapping[str, int] = {}
_NO_LABELS: Labels = {}


class LabelIndex:
    def __init__(self, earlier: "LabelIndex | None" = None) -> None:
        self.all: int = earlier.all if earlier else 0
        self._by_key: dict[str, int] = dict(earlier._by_key) if earlier else {}
        by_value = {k: dict(v) for k, v in earlier._by_value.items()} if earlier else {}
        self._by_value: dict[str, dict[str, int]] = by_value
        self._numbers: dict[str, Thresholds] = {}
        # Free local volumes name thousands of hosts, and give every pod the same frozen set of them.
        self._with_many = lru_cache(16)(lambda key, values: _having(by_value, key, values))

    def toggle(self, bit: int, labels: Mapping[str, str]) -> None:
        """Adds the object, or removes it if it is there."""
        self.all ^= bit
        for key, value in labels.items():
            if STABLE.get(key) not in labels:
                toggle(self._by_key, key := STABLE.get(key, key), bit)
                toggle(self._by_value.setdefault(key, {}), value, bit)

    def with_key(self, key: str) -> int:
        return self._by_key.get(STABLE.get(key, key), 0)

    def by_value(self, key: str) -> Mapping[str, int]:
        return self._by_value.get(STABLE.get(key, key), _NONE)

    def values(self, key: str, among: int) -> frozenset[str]:
        return frozenset([value for value, mask in self.by_value(key).items() if mask & among] if among else ())

    def matching(self, wanted: Sequence[AnyOf], also: Labels = _NO_LABELS, only_also: Iterable[str] = ()) -> int:
        """Each object counts as having any value in `also` too. For the keys in `only_also` it has no other."""
        common = [expression for any_of in wanted if len(any_of) == 1 for expression in any_of[0]]
        mask = self._all_of(common, also, only_also)
        shared = [each for each in common if STABLE.get(each.key, each.key) in also]
        for any_of in wanted:
            if mask and len(any_of) != 1:
                mask &= union([self._all_of([*shared, *expressions], also, only_also) for expressions in any_of])
        return mask

    def _all_of(self, expressions: Sequence[Expression], also: Labels, only_also: Iterable[str]) -> int:
        mask, left = self.all, dict(also)
        for expression in expressions if also else ():  # One value must satisfy all that is said of its key.
            if (key := STABLE.get(expression.key, expression.key)) in left:
                left[key] = accepted(expression, left[key])
        for expression in expressions:
            if mask and not left.get(key := STABLE.get(expression.key, expression.key)):
                mask &= 0 if key in only_also else self.meeting(expression)
        return mask

    def meeting(self, expression: Expression) -> int:
        key, named = STABLE.get(expression.key, expression.key), expression.values or ()
        match expression.operator:
            case "In":
                return (
                    self._with_many(key, named) if isinstance(named, frozenset) else _having(self._by_value, key, named)
                )
            case "NotIn":
                return self.all & ~_having(self._by_value, key, named)
            case "DoesNotExist":
                return self.all & ~self.with_key(key)
            case "Gt" | "Lt":
                if len(named) != 1 or not INTEGER.fullmatch(named[0]) or key not in self._by_key:
                    return 0
                numbers, bound = self._numbers_of(key), int(named[0])
                is_greater = expression.operator == "Gt"
                return (
                    numbers.at_least(bound + 1)
                    if is_greater
                    else numbers.at_least(-(10**19)) & ~numbers.at_least(bound)
                )
            case _:
                return self.with_key(key)

    def _numbers_of(self, key: str) -> Thresholds:
        if key not in self._numbers:
            holders: dict[int, int] = {}
            for value, mask in self._by_value[key].items():
                if INTEGER.fullmatch(value):
                    toggle(holders, int(value), mask)
            self._numbers[key] = Thresholds(holders)
        return self._numbers[key]


def _having(by_value: Mapping[str, Mapping[str, int]], key: str, values: Iterable[str]) -> int:
    masks, found = by_value.get(key, _NONE), 0
    for value in values:
        found |= masks.get(value, 0)
    return found

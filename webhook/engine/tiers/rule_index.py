"""Finds all of many conditions that hold for a pod, at a cost that hardly grows with their number."""

import re
from collections.abc import Mapping, Sequence

from webhook.engine.basics.bit_sets import Thresholds, mask_of
from webhook.engine.basics.globs import Globs, plain_globs
from webhook.engine.tiers.conditions import Condition, Facts, Match, Span


class ConditionIndex:
    def __init__(self, conditions: Sequence[Condition]) -> None:
        self._all = (1 << len(conditions)) - 1
        self._by_value = [
            (name, _Matches([each.matches.get(name) for each in conditions]))
            for name in sorted({name for each in conditions for name in each.matches})
        ]
        self._by_measure = []
        for name in {name for each in conditions for name in each.spans}:
            spans = [each.spans.get(name, Span()) for each in conditions]
            self._by_measure.append(
                (name, Thresholds(span.low for span in spans), Thresholds(span.high for span in spans))
            )

    def holding(self, facts: Facts, measures: Mapping[str, int]) -> int:
        """Returns the conditions that hold for the pod, as a bit set."""
        holding = self._all
        for name, matches in self._by_value:
            if holding & matches.concerned:
                holding &= matches.holding(facts.get(name, ()), holding)
        for name, lows, highs in self._by_measure:
            holding &= highs.at_least(measures[name]) & ~lows.at_least(measures[name] + 1)
        return holding


class _Matches:
    """What each condition asks of one fact, if anything."""

    __slots__ = ("_by_end", "_every", "_exact", "_negated", "concerned")

    def __init__(self, matches: Sequence[Match | None]) -> None:
        self.concerned = mask_of(match is not None for match in matches)
        self._negated = mask_of(match is not None and match.negated for match in matches)
        self._every = mask_of(match is not None and match.every for match in matches)
        self._exact: dict[str, int] = {}
        patterns: dict[str, int] = {}
        for position, match in enumerate(matches):
            for texts, masks in ((match.exact, self._exact), (match.patterns, patterns)) if match else ():
                for text in texts:
                    masks[text] = masks.get(text, 0) | 1 << position
        # A pattern is filed under its longer plain end, so that a value meets only those that share an end with it.
        by_end: dict[int, dict[str, list[tuple[Globs, int]]]] = {}
        for pattern, mask in patterns.items():
            head, *_, tail = re.split(r"[*?]", pattern)
            length, end = (len(head), head) if len(head) >= len(tail) else (-len(tail), tail)
            by_end.setdefault(length, {}).setdefault(end, []).append((plain_globs([pattern]), mask))
        self._by_end = [(slice(n) if n >= 0 else slice(n, None), filed) for n, filed in by_end.items()]

    def holding(self, values: Sequence[str], among: int) -> int:
        hit_by_any = missed_by_any = 0
        for value in values:
            hit = self._exact.get(value, 0)
            for end, filed in self._by_end:
                for globs, mask in filed.get(value[end], ()):
                    if mask & among and value in globs:
                        hit |= mask
            hit_by_any |= hit
            missed_by_any |= self._every & ~hit
        return ((hit_by_any & ~missed_by_any) ^ self._negated) | ~self.concerned

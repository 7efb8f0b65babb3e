"""Compiles `attributes`, and each `when` and `never`, into engine values."""

import math
from collections.abc import Callable
from itertools import chain

from webhook.documents.yaml_reader import KeyPath
from webhook.engine.basics.durations import parse_duration
from webhook.engine.basics.globs import plain_globs
from webhook.engine.basics.wording import listed, quoted, suggestion
from webhook.engine.tiers.conditions import BUILT_INS, GRACE_PERIOD, MEASURES, RATIO, YES_OR_NO, Condition, Match, Span
from webhook.engine.tiers.rules import Attribute
from webhook.policy.faults import Fault
from webhook.policy.schema import PolicyFile
from webhook.policy.values import check_namespace_pattern, check_owner_kind, parse_amount, parse_ratio
from webhook.policy.when_schema import MatchSection, RangeSection, WhenSection


def _check_true_or_false(text: str) -> None:
    if text not in ("true", "false"):
        raise ValueError(f"expected true or false, and found {quoted(text)}")


def _check_kind(text: str) -> None:
    """Checks a value of `ownerKind`, which is already in lower case and may be a pattern."""
    if kind := {"deployment": "Deployment", "cronjob": "CronJob"}.get(text):
        check_owner_kind(kind)


_CHECKS: dict[str, Callable[[str], object]] = {
    "namespace": check_namespace_pattern,
    "ownerKind": _check_kind,
    **dict.fromkeys(YES_OR_NO, _check_true_or_false),
}
_PARSERS = {RATIO: parse_ratio, GRACE_PERIOD: parse_duration}


class Conditions:
    def __init__(self, file: PolicyFile, faults: list[Fault]) -> None:
        self._faults = faults
        self.attributes: dict[str, Attribute] = {}
        self.built_ins: set[str] = set()
        """The built-in attributes that at least one condition reads."""
        for name, section in sorted(file.attributes.items()):
            allowed = None if section.values is None else tuple(section.values)
            self.attributes[name] = Attribute(name, section.key, section.default or "", allowed, section.namespace_only)
            if section.default:
                self._check_allowed(name, section.default, ("attributes", name, "default"), is_pattern=False)

    def compile(self, when: WhenSection | None, at: KeyPath) -> Condition:
        if when is None:
            return Condition()
        matches = {}
        for name, wanted in when.matches.items():
            if name in self.attributes or name in BUILT_INS:
                matches[name] = self._match(name, wanted, (*at, name))
            elif name == GRACE_PERIOD:
                self._faults.append(Fault((*at, name), "expected a range, such as { above: 2m }"))
            else:
                hint = suggestion(name, chain(self.attributes, MEASURES, BUILT_INS)) or "; declare it under attributes"
                self._faults.append(Fault((*at, name), f"no attribute is named {quoted(name)}{hint}"))
        return Condition(matches, {name: self._span(name, r, (*at, name)) for name, r in when.ranges.items()})

    def _match(self, name: str, wanted: MatchSection, at: KeyPath) -> Match:
        attribute = self.attributes.get(name)  # An attribute wins over a built-in of the same name.
        if attribute is None:
            self.built_ins.add(name)
        if wanted.exists is not None:
            if attribute is None and name in YES_OR_NO:
                self._faults.append(Fault(at, "every pod has a value for this; write true or false"))
            return Match(patterns=["*"], negated=not wanted.exists)
        # A value that the attribute lists is taken literally, even if it looks like a pattern.
        own = (attribute.default, *(attribute.allowed or ())) if attribute else ()
        values = wanted.is_ or wanted.not_ or wanted.all or []
        patterns = [value for value in values if value not in own and ("*" in value or "?" in value)]
        for value in values:
            if attribute:
                self._check_allowed(name, value, at, is_pattern=value in patterns)
            elif check := _CHECKS.get(name):
                try:
                    check(value)
                except ValueError as error:
                    self._faults.append(Fault(at, str(error)))
        exact = set(values).difference(patterns)
        return Match(exact, patterns, negated=wanted.not_ is not None, every=wanted.all is not None)

    def _check_allowed(self, name: str, value: str, at: KeyPath, *, is_pattern: bool) -> None:
        allowed = self.attributes[name].allowed
        if allowed is not None and not any(
            map((plain_globs([value]) if is_pattern else {value}).__contains__, allowed)
        ):
            self._faults.append(Fault(at, f"{quoted(value)} is not among the values of {name}: {listed(allowed)}"))

    def _span(self, measure: str, section: RangeSection, at: KeyPath) -> Span:
        low, high = 0, math.inf
        for key, text in section.model_dump(by_alias=True, exclude_none=True).items():
            try:
                bound = _PARSERS[measure](text) if measure in _PARSERS else parse_amount(measure, text)
            except ValueError as error:
                self._faults.append(Fault((*at, key), str(error)))
                continue
            if key in ("atLeast", "above"):
                low = max(low, bound + (key == "above"))
            else:
                high = min(high, bound - (key == "below"))
        if not section.model_fields_set:
            self._faults.append(Fault(at, "has no bound: give atLeast, above, atMost or below a value"))
        elif low > high:
            self._faults.append(Fault(at, "no pod can be in this range"))
        return Span(low, high)

"""Rules: from a pod's size and attributes to the name of a tier."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct

from webhook.engine.basics.bit_sets import first
from webhook.engine.pod import Namespace, Pod
from webhook.engine.tiers.conditions import BUILT_INS, MEASURES, SIZES, Condition, Facts
from webhook.engine.tiers.rule_index import ConditionIndex


def normalise(value: str | None) -> str:
    return value.strip().lower() if value else ""


_NO_FACTS: Facts = {}  # Shared, since a plan keeps the facts of each of its pods.


class Attribute(Struct, frozen=True):
    name: str
    key: str
    default: str = ""
    allowed: tuple[str, ...] | None = None
    namespace_only: bool = False

    def read(self, sources: tuple[Mapping[str, str], ...]) -> str:
        """The value in the pod's two maps or else the namespace's two, or "" if there is none."""
        for source in sources[2:] if self.namespace_only else sources:
            if self.key in source and (value := normalise(source[self.key])):
                return value
        return self.default


class Choice(Struct, frozen=True):
    value: str
    when: Condition


class Rule(Struct, frozen=True):
    name: str
    when: Condition
    pieces: tuple[str, ...]
    """The tier's name, split so that text and placeholders alternate: "{size}-x" is ("", "size", "-x")."""
    parts: Mapping[str, tuple[Choice, ...]] = {}
    """For each placeholder that is no attribute, its choices. The last has no condition."""
    force: bool = False

    @property
    def reads_size(self) -> bool:
        conditions = [self.when, *(choice.when for part in self.parts.values() for choice in part)]
        return any(name in SIZES for each in conditions for name in each.spans)

    def options(self, attributes: Mapping[str, Attribute]) -> list[list[str] | None]:
        """The names that it can compute: for each piece, the texts that it can become, or None for any."""
        options: list[list[str] | None] = []
        for index, piece in enumerate(self.pieces):
            if index % 2 == 0:
                options.append([piece])
            elif piece in self.parts:
                options.append([choice.value for choice in self.parts[piece]])
            else:
                match = self.when.matches.get(piece)
                allowed = attributes[piece].allowed if piece in attributes else None
                if match and not (match.negated or match.patterns):
                    options.append(sorted(match.exact))
                else:
                    options.append(sorted(each for each in allowed or () if not match or match.holds([each])) or None)
        return options

    def compute(self, facts: Facts, measures: Mapping[str, int]) -> str:
        """The tier's name. Raises KeyError with the name of an attribute that it needs and the pod lacks."""
        pieces = list(self.pieces)
        for index in range(1, len(pieces), 2):
            for choice in self.parts.get(pieces[index], ()):
                if choice.when.holds(facts, measures):
                    pieces[index] = choice.value
                    break
            else:
                pieces[index] = facts[pieces[index]][0]
        return "".join(pieces)


def pattern_of(options: Sequence[list[str] | None], anything: str = ".+") -> str:
    """A rule's options as a regular expression, in the syntax that Python and CEL share."""
    pieces = [anything if texts is None else "|".join(map(re.escape, dict.fromkeys(texts))) for texts in options]
    return "".join(f"({piece})" if "|" in piece else piece for piece in pieces)


class Override(Struct, frozen=True):
    when: Condition
    replace: Mapping[str, str]


class RuleBook:
    def __init__(
        self,
        attributes: Mapping[str, Attribute],
        built_ins: Collection[str],
        rules: Sequence[Rule],
        overrides: Sequence[Override],
    ) -> None:
        self.attributes = attributes
        self.rules = rules
        self.forces = any(rule.force for rule in rules)
        self._built_ins = [(name, read) for name, read in BUILT_INS.items() if name in built_ins]
        self._overrides: dict[str, list[Override]] = {}
        for override in overrides:
            for name in override.replace:
                self._overrides.setdefault(name, []).append(override)
        self._index = ConditionIndex([rule.when for rule in rules])

    def facts_of(self, pod: Pod, namespace: Namespace) -> Facts:
        facts: dict[str, Sequence[str]] = {}
        sources = (pod.labels, pod.annotations, namespace.labels, namespace.annotations)
        for attribute in self.attributes.values():
            if value := attribute.read(sources):
                facts[attribute.name] = (value,)
        for name, read in self._built_ins:
            if values := [value.lower() for value in read(pod, namespace.name) if value]:
                facts[name] = values
        return facts or _NO_FACTS

    def first_match(self, facts: Facts, measures: Mapping[str, int]) -> Rule | None:
        holding = self._index.holding(facts, measures)
        return self.rules[first(holding)] if holding else None

    def unreachable(self) -> Iterator[tuple[Rule, Rule]]:
        """Yields each rule that no pod can reach, with the earlier rule that takes all of its pods."""
        for position, rule in enumerate(self.rules):
            # Only a rule that takes one of its pods can take them all, and the index finds those.
            matches, spans = rule.when.matches, rule.when.spans
            facts = {name: [min(each.exact or each.patterns)] for name, each in matches.items() if not each.negated}
            measures = {name: spans[name].low if name in spans else 0 for name in MEASURES}
            earlier = self._index.holding(facts, measures) & ((1 << position) - 1)
            while earlier and not rule.when.implies(self.rules[first(earlier)].when):
                earlier &= earlier - 1
            if earlier:
                yield rule, self.rules[first(earlier)]

    @property
    def names_pattern(self) -> str:
        """Matches every name that the rules and overrides can give."""
        names = [pattern_of(rule.options(self.attributes)) for rule in self.rules]
        names += [re.escape(each.replace[name]) for name, found in self._overrides.items() for each in found]
        return "|".join(dict.fromkeys(names))

    def overridden(self, name: str, facts: Facts, measures: Mapping[str, int]) -> str:
        """The first override that applies wins, and its result is not overridden again."""
        for override in self._overrides.get(name, ()):
            if override.when.holds(facts, measures):
                return override.replace[name]
        return name

"""Compiles `rules` and `overrides` into a RuleBook, and refuses a rule that could name a tier that is not there."""

import re
from itertools import chain, islice, product

from webhook.documents.yaml_reader import KeyPath
from webhook.engine.basics.wording import quoted, suggestion
from webhook.engine.nodes.label_syntax import is_label_name
from webhook.engine.tiers.conditions import Condition
from webhook.engine.tiers.rules import Choice, Override, Rule, RuleBook, pattern_of
from webhook.engine.tiers.tier import AUTO
from webhook.policy.compile_conditions import Conditions
from webhook.policy.compile_tiers import destinations, names_nothing
from webhook.policy.faults import Fault
from webhook.policy.schema import ChoiceSection, PolicyFile, RuleSection
from webhook.policy.when_schema import WhenSection

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_MOST_NAMES = 2000  # At most this many of a rule's possible names are checked against the declared tiers.


def compile_rules(file: PolicyFile, conditions: Conditions, faults: list[Fault]) -> RuleBook:
    return _Compiler(file, conditions, faults).book()


class _Compiler:
    def __init__(self, file: PolicyFile, conditions: Conditions, faults: list[Fault]) -> None:
        self._file = file
        self._faults = faults
        self._known = dict.fromkeys(destinations(file))
        self._attributes = conditions.attributes
        self._conditions = conditions
        self._overrides: list[Override] = []

    def book(self) -> RuleBook:
        for index, section in enumerate(self._file.overrides):
            self._overrides.append(Override(self._condition(section.when, ("overrides", index)), section.replace))
            for old, new in section.replace.items():
                if self._file.template is None and new not in self._known:
                    self._fault(("overrides", index, "replace", old), names_nothing(new, self._known))
        rules: dict[str, Rule] = {}
        for index, entry in enumerate(self._file.rules):
            rule = self._rule(entry, entry.name or str(index + 1), ("rules", index))
            if rules.setdefault(rule.name, rule) is not rule:
                self._fault(("rules", index, "name"), f"an earlier rule is also named {rule.name}")
        self._check_replaced([self._overridable(rule) for rule in rules.values()])
        return RuleBook(self._attributes, self._conditions.built_ins, list(rules.values()), self._overrides)

    def _overridable(self, rule: Rule) -> re.Pattern[str]:
        """Matches the rule's names with any text for attributes, so an override stays valid if a value is removed."""
        options = rule.options(self._attributes)
        first = next((at for at in range(1, len(options), 2) if rule.pieces[at] not in rule.parts), None)
        return re.compile(pattern_of(options if first is None else [*options[:first], None, options[-1]], ".*"))

    def _check_replaced(self, computable: list[re.Pattern[str]]) -> None:
        for index, override in enumerate(self._overrides if computable else ()):
            for name in override.replace:
                if not any(pattern.fullmatch(name) for pattern in computable):
                    self._fault(("overrides", index, "replace", name), f"no rule computes the name {quoted(name)}")

    def _fault(self, path: KeyPath, message: str) -> None:
        self._faults.append(Fault(path, message))

    def _condition(self, when: WhenSection | None, owner: KeyPath) -> Condition:
        return self._conditions.compile(when, (*owner, "when"))

    def _rule(self, section: RuleSection, name: str, at: KeyPath) -> Rule:
        pieces = tuple(_PLACEHOLDER.split(section.tier))
        parts = {part: self._choices(choices, (*at, "parts", part)) for part, choices in section.parts.items()}
        rule = Rule(name, self._condition(section.when, at), pieces, parts, section.force)
        for part in parts:
            if part in self._file.attributes:
                self._fault((*at, "parts", part), "an attribute has this name too, so the placeholder is ambiguous")
            elif part not in pieces[1::2]:
                self._fault((*at, "parts", part), f"is not used: tier has no {{{part}}}")
        attributes = self._file.attributes
        unknown = [name for name in pieces[1::2] if name not in parts and name not in attributes]
        for placeholder in unknown:
            hint = suggestion(placeholder, chain(parts, attributes))
            self._fault(
                (*at, "tier"), f"{quoted(placeholder)} is neither one of the rule's parts nor an attribute{hint}"
            )
        if not unknown and (message := self._bad_name(rule)):
            self._fault((*at, "tier"), message)
        return rule

    def _choices(self, sections: list[ChoiceSection], at: KeyPath) -> tuple[Choice, ...]:
        choices = tuple(Choice(s.value, self._condition(s.when, (*at, i))) for i, s in enumerate(sections))
        for index, section in enumerate(sections):
            if section.when is None and index < len(sections) - 1:
                self._fault((*at, index), "has no when, so the choices after it are never reached")
        if sections[-1].when is not None:
            self._fault((*at, len(sections) - 1, "when"), "the last choice takes no when: every pod needs a value")
        return choices

    def _bad_name(self, rule: Rule) -> str | None:
        options = rule.options(self._attributes)
        if None in options and self._file.template is None:
            piece = rule.pieces[options.index(None)]
            return f"{{{piece}}} can be anything: list the values of that attribute, or add a template"
        for name in map("".join, islice(product(*(texts or ["x"] for texts in options)), _MOST_NAMES)):
            if not is_label_name(name):
                return f"can compute {quoted(name)}, which is no valid label value"
            if name not in self._known and not self._always_overridden(rule, name):
                if name == AUTO or (self._file.template is None and len(rule.pieces) == 1):
                    return names_nothing(name, self._known)
                if self._file.template is None:
                    return f"can compute {quoted(name)}, which is no tier: declare it, or add a template"
        return None

    def _always_overridden(self, rule: Rule, name: str) -> bool:
        return any(name in each.replace and rule.when.implies(each.when) for each in self._overrides)

"""The one label matcher: for node selectors and affinities, volumes' topologies, and label selectors."""

import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence

from webhook.engine.pod import Expression, LabelSelector, PodSpec, Term

NODE_NAME = "metadata.name"
"""The one field that a term can match. It is treated as a label."""

Labels = Mapping[str, frozenset[str]]
"""For each label of a group of objects, the values that it has among them."""
AnyOf = Sequence[Sequence[Expression]]
"""Alternatives. One of them must hold, with all of its expressions."""

NO_TERM = Expression()
"""What is unmet when there is no alternative at all."""
STABLE = {f"beta.kubernetes.io/{name}": f"kubernetes.io/{name}" for name in ("os", "arch")}
_SPELLINGS = {key: (stable, beta) for beta, stable in STABLE.items() for key in (stable, beta)}
INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def of_map(labels: Mapping[str, str]) -> AnyOf:
    return [[Expression(key, "In", [value]) for key, value in labels.items()]]


def of_terms(terms: Iterable[Term]) -> AnyOf:
    """An empty term matches no node, so it is no alternative."""
    joined = ([*(term.match_expressions or ()), *(term.match_fields or ())] for term in terms)
    return [expressions for expressions in joined if expressions]


def of_selector(selector: LabelSelector) -> AnyOf:
    return [[*of_map(selector.match_labels or {})[0], *(selector.match_expressions or ())]]


def of_pod(spec: PodSpec) -> list[AnyOf]:
    """Returns what the pod's nodeSelector and required node affinity ask of a node."""
    wanted = [of_map(spec.node_selector)] if spec.node_selector else []
    return [*wanted, of_terms(terms)] if spec.affinity and (terms := spec.required_terms) else wanted


def spelling_in(labels: Container[str], key: str) -> str:
    """The beta labels for the system and the architecture mean the stable ones, so either will do."""
    for spelling in _SPELLINGS.get(key, ()):
        if spelling in labels:
            return spelling
    return key


def holds_if_absent(expression: Expression) -> bool:
    return expression.operator in ("NotIn", "DoesNotExist")


def matches(wanted: Sequence[AnyOf], labels: Mapping[str, str]) -> bool:
    """Whether one object, of which all labels are known, matches."""
    keys = {
        spelling_in(labels, expression.key) for any_of in wanted for expressions in any_of for expression in expressions
    }
    return unmet(wanted, {key: frozenset((labels[key],)) for key in keys & labels.keys()}, holds_if_absent) is None


def unmet(wanted: Sequence[AnyOf], labels: Labels, otherwise: Callable[[Expression], bool]) -> Expression | None:
    """An expression that rules out the whole group, if there is one. `otherwise` judges those on other labels."""
    # All that is said of one key must hold for the same object, so each expression narrows what was left before it.
    left: dict[str, frozenset[str]] = {}
    for number, any_of in enumerate(wanted, 1):
        fault, held = NO_TERM, None
        for expressions in any_of:
            narrowed = dict(left)
            for expression in expressions:
                if (key := spelling_in(labels, expression.key)) in labels:
                    narrowed[key] = accepted(expression, narrowed.get(key) or labels[key])
                if not (narrowed[key] if key in labels else otherwise(expression)):
                    fault = expression
                    break
            else:
                held = narrowed if held is None else {k: v | narrowed[k] for k, v in held.items() if k in narrowed}
                if number == len(wanted) or all(len(values) == len(labels[key]) for key, values in held.items()):
                    break  # No further alternative could leave more.
        if held is None:
            return fault
        left = held
    return None


def accepted(expression: Expression, values: frozenset[str]) -> frozenset[str]:
    """Those of a label's values that satisfy the expression."""
    named = expression.values or []
    match expression.operator:
        case "In":
            return values.intersection(named)
        case "NotIn":
            return values.difference(named)
        case "DoesNotExist":
            return frozenset()
        case "Gt" | "Lt":
            bound, sign = named[0] if len(named) == 1 else "", 1 if expression.operator == "Gt" else -1
            numbers = filter(INTEGER.fullmatch, values if INTEGER.fullmatch(bound) else ())
            return frozenset(value for value in numbers if sign * int(value) > sign * int(bound))
        case _:
            return values

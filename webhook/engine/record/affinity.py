"""The node affinity that keeps a pod on several pools: how it is written, joined to the pod's own, and taken back."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from webhook.engine.pod import Affinity, Expression, NodeAffinity, PodSpec, Preference, Term, Terms
from webhook.engine.tiers.tier import MOST_OVERFLOW_TIERS, Selects, Tier

WEIGHT = 100
MOST_TERMS = MOST_OVERFLOW_TIERS + 1


class Confinement(Struct, frozen=True, omit_defaults=True):
    """The node affinity that poolfit adds to a pod."""

    required: list[list[Expression]] = []
    """Alternative terms. Each of them is joined to each of the pod's own terms."""
    preferred: list[Expression] = []

    def __bool__(self) -> bool:
        return bool(self.required or self.preferred)


UNCONFINED = Confinement()


def confine(tiers: Sequence[Tier], preferred: Tier | None = None) -> tuple[dict[str, str], Confinement]:
    """Returns the nodeSelector and affinity that allow the nodes of all these tiers, and prefer those of one."""
    terms: list[Selects] = []
    for tier in tiers:
        # Tiers share a term wherever that allows the same nodes, since autoscalers read only one of several.
        for index, term in enumerate(terms):
            if term.keys() == tier.selects.keys() and sum(term[key] != tier.selects[key] for key in term) <= 1:
                terms[index] = {key: tuple(dict.fromkeys(values + tier.selects[key])) for key, values in term.items()}
                break
        else:
            terms.append(tier.selects)
    shared = {k: v[0] for k, v in terms[0].items() if len(v) == 1 and all(term.get(k) == v for term in terms)}
    required = [expressions_of(term, shared) for term in terms]
    preference = expressions_of(preferred.selects, shared) if preferred else []
    return shared, Confinement(required if all(required) else [], preference)


class Avoidance(NamedTuple):
    closed: Sequence[Tier]
    sharing: Sequence[Tier]
    """The pod's own tiers, where they share nodes with the closed ones."""

    def added_to(self, ours: Confinement) -> Confinement:
        """A node is outside a tier if any one of its labels differs, so several labels multiply the terms."""
        terms: list[Selects] = [{}]
        for tier in self.closed:
            # Past the limit one label must do, which keeps the pod off more nodes than need be.
            keys = list(tier.selects)[: max((MOST_TERMS - len(self.sharing)) // len(terms), 1)]
            grown = (t | {k: tuple(sorted({*t.get(k, ()), *tier.selects[k]}))} for t in map(dict, terms) for k in keys)
            terms = list({repr(sorted(term.items())): term for term in grown}.values())
        outside = [[Expression(key, "NotIn", list(values)) for key, values in term.items()] for term in terms]
        alternatives = [*outside, *(expressions_of(tier.selects) for tier in self.sharing)][:MOST_TERMS]
        return replace(ours, required=[[*(ours.required or [[]])[0], *each] for each in alternatives])


def expressions_of(selects: Selects, but_for: Sequence[str] | dict[str, str] = ()) -> list[Expression]:
    return [Expression(key, "In", list(values)) for key, values in selects.items() if key not in but_for]


class Positions(Struct, frozen=True):
    """The positions in a pod's node affinity of what poolfit added."""

    terms: list[int] = []
    """The terms that poolfit added whole."""
    expressions: dict[int, list[int]] = {}
    """For each of the pod's own terms, the expressions that poolfit added to it."""
    preference: int | None = None


def find(spec: PodSpec, ours: Confinement) -> Positions:
    terms, expressions = [], {}
    own: list[Term] = []
    for index, term in enumerate(spec.required_terms):
        theirs = term.match_expressions or []
        if positions := max((_positions(theirs, each) for each in ours.required), default=None, key=_nearest_the_end):
            rest = Term([each for at, each in enumerate(theirs) if at not in positions], term.match_fields)
            # With several alternatives, each of the pod's own terms was copied for each of them.
            if not (rest.match_expressions or rest.match_fields) or (len(ours.required) > 1 and rest in own[-64:]):
                terms.append(index)
            else:
                expressions[index] = positions
                own.append(rest)
    preference = Preference(WEIGHT, Term(ours.preferred))
    matching = [index for index, each in enumerate(spec.preferred_terms) if ours.preferred and each == preference]
    return Positions(terms, expressions, matching[-1] if matching else None)


def present(spec: PodSpec, claimed: Confinement) -> Confinement:
    """Returns the part of a recorded affinity that the pod really has."""
    found = find(spec, claimed)
    required = claimed.required if found.terms or found.expressions else []
    return Confinement(required, claimed.preferred if found.preference is not None else [])


def released(spec: PodSpec, ours: Confinement) -> PodSpec:
    """Returns the spec without our affinity, exactly as the patch will leave it."""
    found, terms = find(spec, ours), []
    gone = set(found.terms)
    for index, term in enumerate(spec.required_terms):
        if positions := found.expressions.get(index):
            kept = [each for at, each in enumerate(term.match_expressions or ()) if at not in positions]
            terms.append(Term(kept, term.match_fields))
        elif index not in gone:
            terms.append(term)
    affinity = spec.affinity or Affinity()
    node = affinity.node_affinity or NodeAffinity()
    if found.terms or found.expressions:
        node = replace(node, required=Terms(terms) if terms else None)
    if found.preference is not None:
        node = replace(node, preferred=[each for at, each in enumerate(spec.preferred_terms) if at != found.preference])
    return replace(spec, affinity=replace(affinity, node_affinity=node))


def _positions(theirs: list[Expression], ours: list[Expression]) -> list[int]:
    """Returns the last position of each of our expressions, since we append them, or nothing if one is missing."""
    backwards = theirs[::-1]
    return [len(theirs) - 1 - backwards.index(each) for each in ours] if all(each in theirs for each in ours) else []


def _nearest_the_end(positions: list[int]) -> tuple[int, int]:
    return max(positions, default=-1), len(positions)

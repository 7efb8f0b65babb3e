"""Patches a pod's node affinity. The pod's own terms are duplicated with `copy`, so unknown fields are kept."""

from collections.abc import Iterator

from webhook.admission.operation import Operation
from webhook.engine.pod import Expression, PodSpec, Term
from webhook.engine.record.affinity import WEIGHT, Confinement, find, released

_NODE = "/spec/affinity/nodeAffinity"
_REQUIRED = f"{_NODE}/requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = f"{_NODE}/preferredDuringSchedulingIgnoredDuringExecution"
_TERMS = f"{_REQUIRED}/nodeSelectorTerms"


def edit_affinity(spec: PodSpec, undone: Confinement, added: Confinement) -> Iterator[Operation]:
    if undone:
        yield from _take_back(spec, undone)
        spec = released(spec, undone)
    if not added:
        return
    if spec.affinity is None:
        yield Operation("add", "/spec/affinity", {})
    node = spec.affinity.node_affinity if spec.affinity else None
    if node is None:
        yield Operation("add", _NODE, {})
    if added.required and not spec.required_terms:
        yield Operation(
            "add", _REQUIRED, {"nodeSelectorTerms": [{"matchExpressions": each} for each in added.required]}
        )
    elif added.required:
        yield from _join(spec.required_terms, added.required)
    if added.preferred:
        preference = {"weight": WEIGHT, "preference": {"matchExpressions": added.preferred}}
        has_list = node is not None and node.preferred is not None
        yield (
            Operation("add", f"{_PREFERRED}/-", preference) if has_list else Operation("add", _PREFERRED, [preference])
        )


def _take_back(spec: PodSpec, ours: Confinement) -> Iterator[Operation]:
    """Removes what an earlier pass added. It works from the end, so that a removal shifts no later index."""
    found = find(spec, ours)
    for index, positions in found.expressions.items():
        yield from (Operation("remove", f"{_TERMS}/{index}/matchExpressions/{at}") for at in sorted(positions)[::-1])
    if found.terms and len(found.terms) == len(spec.required_terms):
        yield Operation("remove", _REQUIRED)
    else:
        yield from (Operation("remove", f"{_TERMS}/{index}") for index in reversed(found.terms))
    if found.preference is not None:
        yield Operation("remove", f"{_PREFERRED}/{found.preference}")


def _join(own: list[Term], ours: list[list[Expression]]) -> Iterator[Operation]:
    for index, term in reversed(list(enumerate(own))):
        if not (term.match_expressions or term.match_fields):
            continue  # An empty term matches no node, and with our expressions it would.
        for _ in ours[1:]:
            yield Operation("copy", f"{_TERMS}/{index + 1}", source=f"{_TERMS}/{index}")
        for offset, expressions in enumerate(ours):
            path = f"{_TERMS}/{index + offset}/matchExpressions"
            if term.match_expressions is None:
                yield Operation("add", path, expressions)
            else:
                yield from (Operation("add", f"{path}/-", expression) for expression in expressions)

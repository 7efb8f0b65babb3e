"""What `when` and `never` can say of a pod: its size, its attributes, and what it is."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from msgspec import Struct

from webhook.engine.basics.globs import Globs, plain_globs
from webhook.engine.pod import Pod
from webhook.engine.quantity import CPU, MEMORY, MIB, Resources
from webhook.engine.tiers.marks import mark_on

RATIO = "ratio"
ACCELERATORS = "accelerators"
GRACE_PERIOD = "gracePeriod"
SIZES = (CPU, MEMORY, RATIO, ACCELERATORS)
MEASURES = (*SIZES, GRACE_PERIOD)
RATIO_SCALE = 2 * 10**6
"""Ratios are held in half-millionths. A threshold is a whole number of millionths, and so even; a pod's ratio that
falls between two millionths is the odd number between them. That makes integer comparisons exact."""
_HIGHEST_RATIO = 2**256

Facts = Mapping[str, Sequence[str]]
"""For each attribute and built-in, the pod's values in lower case. Only `SEVERAL` can have more than one."""

BUILT_INS: dict[str, Callable[[Pod, str], Iterable[str | None]]] = {
    "namespace": lambda _, namespace: (namespace,),
    "ownerKind": lambda pod, _: [owner.kind for owner in pod.meta.owner_references or ()],
    "priorityClassName": lambda pod, _: (pod.spec.priority_class_name,),
    "serviceAccountName": lambda pod, _: (pod.spec.service_account_name or pod.spec.service_account or "default",),
    "runtimeClassName": lambda pod, _: (pod.spec.runtime_class_name,),
    "schedulerName": lambda pod, _: (pod.spec.scheduler_name or "default-scheduler",),
    "image": lambda pod, _: [each.image for each in (*(pod.spec.containers or ()), *(pod.spec.init_containers or ()))],
    "hasClaims": lambda pod, _: ("true" if pod.spec.has_claims else "false",),
    "doNotDisrupt": lambda pod, _: ("true" if mark_on(pod, 0) else "false",),
}
YES_OR_NO = ("hasClaims", "doNotDisrupt")
SEVERAL = ("ownerKind", "image")


def measures_of(size: Resources, accelerators: Collection[str], grace_period: int = 0) -> dict[str, int]:
    cpu, memory = size.get(CPU, 0), size.get(MEMORY, 0)
    if cpu:
        millionths, rest = divmod(memory * (RATIO_SCALE // 2), cpu * MIB)
        ratio = 2 * millionths + (rest > 0)
    else:
        ratio = _HIGHEST_RATIO if memory else 0
    count = sum(size[resource] for resource in accelerators) if accelerators else 0
    return {CPU: cpu, MEMORY: memory, RATIO: ratio, ACCELERATORS: count, GRACE_PERIOD: grace_period}


class Span(Struct, frozen=True):
    """From `low` to `high`, both included."""

    low: int = 0
    high: float = math.inf


class Match:
    """Holds when one of the pod's values is listed or fits a pattern.

    With `negated` it holds when none is. With `every` it holds when the pod has values, and each of them is.
    """

    __slots__ = ("_globs", "every", "exact", "negated", "patterns")

    def __init__(
        self, exact: Iterable[str] = (), patterns: Iterable[str] = (), *, negated: bool = False, every: bool = False
    ) -> None:
        self.exact = frozenset(exact)
        self.patterns = tuple(patterns)
        self.negated = negated
        self.every = every
        self._globs: Globs = plain_globs(self.patterns)

    def holds(self, values: Sequence[str]) -> bool:
        if self.every:
            return bool(values) and all(value in self.exact or value in self._globs for value in values)
        for value in values:
            if value in self.exact or value in self._globs:
                return not self.negated
        return self.negated

    def implies(self, other: "Match", *, single: bool) -> bool:
        """Whether the other match holds wherever this one does. `single` says that a pod has at most one value."""
        if self.negated:
            return other.negated and other._is_among(self)
        lists_all_values = single or self.every
        if other.negated:
            return lists_all_values and not self.patterns and other.holds(sorted(self.exact))
        return (lists_all_values or not other.every) and self._is_among(other)

    def _is_among(self, other: "Match") -> bool:
        # A star can stand for another pattern's wildcards too, and a question mark cannot.
        stars = plain_globs(each for each in other.patterns if "?" not in each)
        listed = all(value in other.exact or value in other._globs for value in self.exact)
        return listed and all(each in other.patterns or each in stars for each in self.patterns)


class Condition(Struct, frozen=True):
    """Holds when all of its parts do, and so always when it has none."""

    matches: Mapping[str, Match] = {}
    spans: Mapping[str, Span] = {}

    def holds(self, facts: Facts, measures: Mapping[str, int]) -> bool:
        for name, span in self.spans.items():
            if not span.low <= measures[name] <= span.high:
                return False
        return not self.matches or all(match.holds(facts.get(name, ())) for name, match in self.matches.items())

    def implies(self, other: "Condition") -> bool:
        spans = ((self.spans.get(name, Span()), wider) for name, wider in other.spans.items())
        return all(wider.low <= own.low and own.high <= wider.high for own, wider in spans) and all(
            name in self.matches and self.matches[name].implies(wider, single=name not in SEVERAL)
            for name, wider in other.matches.items()
        )

"""The taints that keep a tier for its `namespaces`, and who may tolerate each.

A fence is such a taint. The policy holds only tolerations, so a fence stands for every taint that one of them matches.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from webhook.engine.basics.tolerations import Toleration
from webhook.engine.basics.wording import listed
from webhook.engine.nodes.taints import Taint
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import NAME_PLACEHOLDER, Tier

_REPELLING = ("NoSchedule", "NoExecute")


@dataclass(frozen=True)
class Gap:
    """Values of a fence's key that poolfit itself hands out, for another tier."""

    pattern: str
    """A regular expression, in the syntax that Python and CEL share."""
    namespaces: tuple[str, ...] | None = None
    """The namespaces that are given these values, or None for all."""
    but_not: tuple[str, ...] = ()


@dataclass(frozen=True)
class Fence:
    taint: Toleration
    """The taint, written as a toleration with a key and an effect. Its operator is Exists if any value counts."""
    tiers: tuple[str, ...]
    namespaces: tuple[str, ...]
    gaps: tuple[Gap, ...]


def find_fences(policy: Policy) -> list[Fence]:
    computable = policy.rules.names_pattern
    restricted = [tier for tier in policy.tiers.values() if tier.namespaces is not None]
    taints = dict.fromkeys(taint for tier in restricted for taint in _taints_of(tier))
    return [fence for taint in taints if (fence := _fence(taint, policy, computable))]


def unfenced(policy: Policy, fences: list[Fence]) -> Iterator[str]:
    """A sentence for each tier that a namespace outside its list can still reach."""
    by_taint = {fence.taint: fence for fence in fences}
    for tier in policy.tiers.values():
        if tier.namespaces is None or "*" in tier.namespaces.patterns:
            continue
        taints = list(_taints_of(tier))
        own = [by_taint[taint] for taint in taints if taint in by_taint]
        if not taints:
            cause = "it has no toleration that names a NoSchedule or NoExecute taint"
        elif not own:
            cause = "all of its tolerations are also those of a tier that is open to all, or of the template"
        else:
            through = [name for name in own[0].namespaces if all(name in fence.namespaces for fence in own)]
            if not (outsiders := [name for name in through if name not in tier.namespaces]):
                continue
            cause = f"other tiers give all of its tolerations to {listed(outsiders)}"
        yield f"tier {tier.name} cannot be guarded: {cause}; give its pool a taint of its own"


def _taints_of(tier: Tier) -> Iterator[Toleration]:
    for toleration in tier.tolerations:
        # Every pod is given tolerations for some transient taints, and they set no pool apart.
        if toleration.key and not Taint(toleration.key, toleration.value).is_transient:
            operator = "Exists" if toleration.operator == "Exists" else ""
            effects = [effect for effect in _REPELLING if toleration.effect in ("", effect)]
            yield from (Toleration(toleration.key, operator, toleration.value, effect) for effect in effects)


def _fence(taint: Toleration, policy: Policy, computable: str) -> Fence | None:
    """Returns the fence for a taint, or None if poolfit lets pods of every namespace tolerate the taint."""
    any_value = taint.operator == "Exists"
    holders, gaps = [], []
    for tier in policy.tiers.values():
        for own in _of_same_kind(tier, taint):
            if own.operator == "Exists" or (not any_value and own.value == taint.value):
                holders.append(tier)
            elif any_value:
                gaps.append(Gap(re.escape(own.value), tier.namespaces.patterns if tier.namespaces else None))
    for own in _of_same_kind(policy.template, taint) if policy.template else ():
        gap = _template_gap(own.value, policy, computable)
        # A value that a computed name spells is given only to the namespaces of the tiers that declare it.
        if own.operator == "Exists" or (not any_value and own.value == taint.value):
            return None
        if any_value:
            gaps.append(gap)
    if any(tier.namespaces is None for tier in holders):
        return None
    namespaces = dict.fromkeys(name for tier in holders if tier.namespaces for name in tier.namespaces.patterns)
    return Fence(taint, tuple(dict.fromkeys(t.name for t in holders)), tuple(namespaces), tuple(dict.fromkeys(gaps)))


def _of_same_kind(tier: Tier, taint: Toleration) -> list[Toleration]:
    return [own for own in tier.tolerations if own.key in ("", taint.key) and own.effect in ("", taint.effect)]


def _template_gap(value: str, policy: Policy, computable: str) -> Gap:
    """Returns the values that the template gives a toleration, over all computed names without a declared tier."""
    if NAME_PLACEHOLDER not in value:
        return Gap(re.escape(value))
    pattern = f"({computable})".join(map(re.escape, value.split(NAME_PLACEHOLDER)))
    return Gap(pattern, but_not=tuple(value.replace(NAME_PLACEHOLDER, name) for name in policy.tiers))

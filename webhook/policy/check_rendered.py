"""Checks `warm` and `cloud`. Only `poolfit render` reads them, so they are not compiled for the engine."""

from webhook.engine.basics.wording import listed, quoted, suggestion
from webhook.engine.quantity import CPU, MEMORY, PODS, format_amount
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier
from webhook.policy.compile_tiers import parse_amounts
from webhook.policy.faults import Fault
from webhook.policy.schema import PolicyFile, TierSection


def check_rendered(file: PolicyFile, policy: Policy, faults: list[Fault]) -> None:
    for name, section in file.tiers.items():
        _check_warm(section, policy.tiers[name], faults)
    for name in file.cloud.gke.pools if file.cloud and file.cloud.gke else ():
        at = ("cloud", "gke", "pools", name)
        if name not in file.tiers:
            hint = suggestion(name, file.tiers) or f"; tiers: {listed(file.tiers)}"
            faults.append(Fault(at, f"pools go by the name of their tier, and none is named {quoted(name)}{hint}"))


def _check_warm(section: TierSection, tier: Tier, faults: list[Fault]) -> None:
    if section.warm is None:
        return
    at = ("tiers", tier.name, "warm")
    if not tier.selects:
        faults.append(Fault(at, "the tier has no nodeSelector, so a balloon would warm just any pool"))
    if not section.warm.requests and not {CPU, MEMORY} & section.allocatable.keys():
        faults.append(Fault(at, "a balloon needs a size: give the tier allocatable cpu and memory, or warm.requests"))
    for resource, amount in parse_amounts(section.warm.requests, (*at, "requests"), faults).items():
        if resource == PODS:
            message = "no pod can request pods; the number of balloons is warm.replicas"
        elif amount > tier.room.get(resource, amount):
            room = format_amount(resource, max(tier.room[resource], 0))
            message = f"a node of this tier has only {room} for pods, so the balloon would stay Pending"
        else:
            continue
        faults.append(Fault((*at, "requests", resource), message))

"""Which overflow tier to open next to a pod that was admitted open, and when."""

from webhook.controller.steps import Tolerate
from webhook.controller.waiting import Waiting
from webhook.engine.additions import missing_tolerations
from webhook.engine.checks.demand import as_chosen
from webhook.engine.checks.whitelist import check_whitelist
from webhook.engine.pod import Namespace
from webhook.engine.quantity import QuantityError
from webhook.engine.record.record import Additions
from webhook.engine.record.undo import still_present
from webhook.engine.snapshot.snapshot import NO_CLUSTER
from webhook.engine.steps.judge_tier import ruled_out
from webhook.engine.steps.measure import demand_of
from webhook.engine.steps.skip import exemption
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier


def origin_of(waiting: Waiting, policy: Policy) -> Tier | None:
    """The tier that the record names. If that was renamed, it is the tier of the nodes that the pod was sent to."""
    tier = policy.tier(waiting.record.tier or "")
    if tier and not tier.computed:
        return tier
    ours = still_present(waiting.pod, waiting.record)
    affinity = ours.node_affinity
    expressions = [*(affinity.required[0] if affinity.required else ()), *affinity.preferred]
    chosen = as_chosen(waiting.pod.spec.node_selector) | {each.key: set(each.values or ()) for each in expressions}
    return next(iter(policy.tiers_selected_by(chosen)), tier)


def next_opening(waiting: Waiting, namespace: Namespace, policy: Policy) -> Tolerate | None:
    """The record only points at a tier. The chain is the policy's, as far as the pod's fixed affinity has it."""
    pod, record = waiting.pod, waiting.record
    origin = origin_of(waiting, policy)
    if (
        policy.audits(namespace.name)
        or waiting.awaits_claim
        or not (origin and origin.overflow)
        or exemption(pod, namespace, policy, NO_CLUSTER)
    ):
        return None
    try:
        demand = demand_of(pod, namespace, policy, NO_CLUSTER)
    except QuantityError:
        return None
    ours = still_present(pod, record)
    if ruled_out(demand, origin) or not (ours.narrows and _is_within(origin, ours, pod.spec.node_selector)):
        return None
    position = 0
    for target in policy.tiers_named(origin.overflow):
        is_inside = origin.holds_all({key: set(values) for key, values in target.selects.items()})
        # An affinity that has the target's nodes shows that it passed the checks, whatever it was called then.
        has_passed = target.name in record.overflow if is_inside else _is_within(target, ours, pod.spec.node_selector)
        if not has_passed or ruled_out(demand, target) or check_whitelist(demand, target):
            continue
        position += not all(each.is_covered_by(origin.tolerations) for each in target.tolerations)
        if tolerations := missing_tolerations(target.tolerations, demand):
            # After a controller was down, each tier still gets its whole turn.
            after = origin.overflow_after
            due = max(waiting.since + max(position, 1) * after, waiting.last_step_at + after)
            return Tolerate(due, origin, target, tolerations)
    return None


def _is_within(tier: Tier, ours: Additions, selector: dict[str, str] | None) -> bool:
    """Whether the selector and affinity that poolfit gave the pod allow the tier's nodes."""
    for expressions in ours.node_affinity.required or [[]]:
        allowed = as_chosen(selector) | {each.key: set(each.values or ()) for each in expressions}
        if all(not allowed.get(key, set()).isdisjoint(values) for key, values in tier.selects.items()):
            return True
    return False

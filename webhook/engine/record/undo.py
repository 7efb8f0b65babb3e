"""Takes back what an earlier decision added to a pod, so that the pod can be decided anew."""

from collections.abc import Callable

from msgspec.structs import replace

from webhook.engine.nodes.node_kind import ARCH
from webhook.engine.peerpods.choose_machine import MACHINE_TYPE
from webhook.engine.pod import Expression, Pod
from webhook.engine.record.affinity import UNCONFINED, Confinement, present, released
from webhook.engine.record.record import NOTHING, Additions, Record
from webhook.engine.snapshot.detours import DETOUR
from webhook.engine.snapshot.node_index import NodeIndex
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.slots import DELETION_COST, SLOT
from webhook.engine.tiers.tier import Tier


def undoable(pod: Pod, record: Record, policy: Policy, nodes: NodeIndex | None = None) -> Additions:
    """The recorded additions that the pod still has and that the policy would itself make for that tier.

    The second condition is what makes a forged record harmless: it cannot remove what others put on the pod.
    One exception is a pool that is gone, as for a pod restored from a backup, which that selector would strand.
    """
    claimed = still_present(pod, record)
    tier = policy.tier(record.tier) if record.tier else None
    chain = [tier, *policy.tiers_named(tier.overflow)] if tier and tier.selects else []
    # Without a selector of ours, the pod may have been given the tolerations of any tier, to follow another pod.
    # A pod of a split may have those of the other parts.
    givers = chain if chain and not (record.loose or record.split) else policy.tiers.values()
    ours = [each for giver in givers for each in giver.tolerations] if claimed.tolerations else []

    def may_go(key: str, value: str) -> bool:
        if record.for_move and any(key == each.topology_key for each in pod.spec.topology_spread_constraints or ()):
            return True
        if key == ARCH and any(each and each.tolerations for each in (tier, *chain)):
            return True
        if nodes is None or key not in policy.steering_keys or policy.has_tier_with({key: [value]}):
            return False
        return not nodes.labels.by_value(key).get(value, 0) & ~nodes.cordoned

    selector = tier.node_selector if tier else {}
    # A pod that names its node gets no tier again, and may be on ours, whose NoExecute taint would evict it.
    tolerations = () if pod.spec.node_name else claimed.tolerations
    return Additions(
        {
            key: value
            for key, value in claimed.node_selector.items()
            if selector.get(key) == value or may_go(key, value)
        },
        tuple(each for each in tolerations if any(each.covers(our) and our.covers(each) for our in ours)),
        claimed.machine_type,
        claimed.node_affinity if _is_for(claimed.node_affinity, chain, policy, may_go) else UNCONFINED,
        claimed.honour_taints if tier and tier.overflow_after else (),
        claimed.slot,
        claimed.deletion_cost,
        claimed.min_domains if tier else {},
        claimed.detour,
        claimed.ignore_affinity if record.split else (),
    )


def _is_for(confinement: Confinement, chain: list[Tier], policy: Policy, may_go: Callable[[str, str], bool]) -> bool:
    def is_ours(each: Expression) -> bool:
        tiers = {"In": chain, "NotIn": policy.closable}.get(each.operator)
        selected = {value for tier in tiers or () for value in tier.selects.get(each.key, ())}
        others = [value for value in each.values or () if value not in selected]
        return bool(each.values) and (not others or (tiers is chain and all(may_go(each.key, v) for v in others)))

    return all(is_ours(each) for expressions in (*confinement.required, confinement.preferred) for each in expressions)


def without(pod: Pod, additions: Additions) -> Pod:
    if not additions:
        return pod
    spec = released(pod.spec, additions.node_affinity) if additions.node_affinity else pod.spec
    tolerations = list(spec.tolerations or ())
    for toleration in additions.tolerations:
        tolerations.remove(toleration)
    selector = {key: value for key, value in (spec.node_selector or {}).items() if key not in additions.node_selector}
    spreads = spec.topology_spread_constraints and [
        replace(
            each,
            node_taints_policy=None if index in additions.honour_taints else each.node_taints_policy,
            node_affinity_policy=None if index in additions.ignore_affinity else each.node_affinity_policy,
            min_domains=None if index in additions.min_domains else each.min_domains,
        )
        for index, each in enumerate(spec.topology_spread_constraints)
    ]
    spec = replace(spec, node_selector=selector, tolerations=tolerations, topology_spread_constraints=spreads)
    pod = replace(pod, spec=spec)
    if ours := [key for key, value in ((SLOT, additions.slot), (DETOUR, additions.detour)) if value]:
        pod = replace(pod, metadata=replace(pod.meta, labels={k: v for k, v in pod.labels.items() if k not in ours}))
    for key, value in ((MACHINE_TYPE, additions.machine_type), (DELETION_COST, additions.deletion_cost)):
        pod = without_annotation(pod, key) if value else pod
    return pod


def still_present(pod: Pod, record: Record) -> Additions:
    if not record.applied or not record.added:
        return NOTHING
    added, selector, tolerations = record.added, pod.spec.node_selector or {}, set(pod.spec.tolerations or ())
    spreads = list(enumerate(pod.spec.topology_spread_constraints or ()))
    honouring, ignoring = set(added.honour_taints), set(added.ignore_affinity)
    return Additions(
        {key: value for key, value in added.node_selector.items() if selector.get(key) == value},
        tuple(toleration for toleration in dict.fromkeys(added.tolerations) if toleration in tolerations),
        added.machine_type if pod.annotations.get(MACHINE_TYPE) == added.machine_type else None,
        present(pod.spec, added.node_affinity) if added.node_affinity else UNCONFINED,
        tuple(index for index, each in spreads if index in honouring and each.node_taints_policy == "Honor"),
        added.slot if pod.labels.get(SLOT) == added.slot else None,
        added.deletion_cost if record.split and pod.annotations.get(DELETION_COST) == added.deletion_cost else None,
        {
            at: each.min_domains
            for at, each in spreads
            if each.min_domains and added.min_domains.get(at) == each.min_domains
        },
        added.detour if pod.labels.get(DETOUR) == added.detour else None,
        tuple(index for index, each in spreads if index in ignoring and each.node_affinity_policy == "Ignore"),
    )


def without_annotation(pod: Pod, key: str) -> Pod:
    annotations = {name: value for name, value in pod.annotations.items() if name != key}
    return replace(pod, metadata=replace(pod.meta, annotations=annotations))

"""The one decision function, behind the server, explain, plan and doctor."""

from msgspec.structs import replace

from webhook.engine.additions import with_change
from webhook.engine.basics.reasons import Outcome, Reason
from webhook.engine.basics.wording import quoted
from webhook.engine.checks.demand import Demand
from webhook.engine.decision import Decision
from webhook.engine.nodes.node_kind import ARCH
from webhook.engine.nodes.selectors import of_pod
from webhook.engine.peerpods.choose_machine import choose_machine, worker_archs
from webhook.engine.pod import Namespace, Pod
from webhook.engine.quantity import QuantityError
from webhook.engine.record.record import NOTHING, RECORD, Record, record_of
from webhook.engine.record.undo import still_present, undoable, without
from webhook.engine.snapshot.arrivals import arrival_of
from webhook.engine.snapshot.snapshot import NO_CLUSTER, Snapshot
from webhook.engine.steps.choose_tier import place
from webhook.engine.steps.limits import excess_of
from webhook.engine.steps.measure import demand_of
from webhook.engine.steps.name_tier import name_tier
from webhook.engine.steps.skip import Skip, exemption, given_node, own_destination
from webhook.engine.tiers.machine_types import Machines, VmSize
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier


def decide(
    pod: Pod,
    namespace: Namespace,
    policy: Policy,
    snapshot: Snapshot = NO_CLUSTER,
    *,
    slot: int | None = None,
    survey: bool = False,
    changes: bool = True,
) -> Decision:
    """Decides where the pod should run. Only previews use the keyword arguments.

    `slot` says which of a workload's replicas the pod is, should its tier be a split. With `survey`, auto tries all of
    its tiers for a reader to see, where the best two would do to choose. Without `changes`, the decision says where
    the pod goes, and not what to add to it.
    """
    audit = policy.audits(namespace.name)
    if skip := exemption(pod, namespace, policy, snapshot):
        return _skipped(pod, skip, audit)
    if excess := excess_of(pod.spec):
        return too_complex(pod, excess, namespace, policy, snapshot)

    earlier = None if audit else record_of(pod)
    undone = undoable(pod, earlier, policy, snapshot.nodes) if earlier else NOTHING
    bare = without(pod, undone) if earlier else pod
    if earlier and slot is None:
        slot = earlier.slot_for(pod)
    if snapshot.arrivals and slot is None and (arrival := arrival_of(pod, namespace.name, snapshot.arrivals)):
        slot = arrival.slot
    machines = policy.machines
    if machines and pod.spec.runtime_class_name not in machines.runtime_classes:
        machines = None
    try:
        demand = demand_of(bare, namespace, policy, snapshot, peer=machines.resource if machines else "")
        decision = _on_tier(bare, namespace, demand, policy, snapshot, slot, survey)
        if machines and decision.outcome is not Outcome.ERROR:
            decision = _with_machine(decision, bare, machines, earlier or record_of(pod), snapshot, audit)
    except QuantityError as error:
        return unreadable(str(error), audit, record=pod.annotations.get(RECORD))
    if audit or snapshot.unseen:
        decision = replace(decision, audit=audit, unseen=snapshot.unseen)
    left = still_present(pod, earlier) - undone if earlier else NOTHING
    return with_change(decision, bare, undone, left, policy) if changes and decision.allowed else decision


def unreadable(cause: str, audit: bool, reason: Reason = Reason.UNREADABLE_POD, record: str | None = None) -> Decision:
    """A fault of ours never blocks a pod, so one that we cannot read goes through as it is."""
    message = f"the pod was left as it is: {cause}"
    return Decision(Outcome.ERROR, reason, message, (message,), record=record, audit=audit)


def too_complex(pod: Pod, excess: str, namespace: Namespace, policy: Policy, snapshot: Snapshot) -> Decision:
    """A pod past the limits is unplaceable and not an error, or padding a pod would be a way round `deny`."""
    audit = policy.audits(namespace.name)
    if skip := exemption(pod, namespace, policy, snapshot) or given_node(pod):
        return _skipped(pod, skip, audit)
    message = f"the pod is too complex to place: {excess}"
    record = pod.annotations.get(RECORD)
    return Decision(_refusal(policy.deny, audit), Reason.TOO_COMPLEX, message, (message,), record=record, audit=audit)


def _skipped(pod: Pod, skip: Skip, audit: bool) -> Decision:
    record = pod.annotations.get(RECORD)
    return Decision(Outcome.SKIPPED, skip.reason, skip.message, record=record, skip=skip, audit=audit)


def _on_tier(
    pod: Pod, namespace: Namespace, demand: Demand, policy: Policy, snapshot: Snapshot, slot: int | None, survey: bool
) -> Decision:
    skip = own_destination(pod, demand, policy)
    if skip and (namespace.readable or not demand.peer):
        return Decision(Outcome.SKIPPED, skip.reason, skip.message, skip=skip, demand=demand)
    naming = name_tier(pod, namespace, demand, policy)
    # A tier that the pod names outranks its namespace's, so only such a pod is steered without the namespace.
    its_own = naming.reason is Reason.POD_SELECTOR or (naming.reason is Reason.POD_TIER and not policy.rules.forces)
    if not namespace.readable and (skip or not its_own):
        message = f"namespace {quoted(namespace.name)} could not be read, so the pod was not steered"
        return Decision(Outcome.ERROR, Reason.UNREADABLE_NAMESPACE, message, (message,), demand=demand)

    placement = place(pod, naming, demand, policy, snapshot, slot, survey)
    tier, warnings = placement.tier, naming.warnings
    if placement.unplaceable:
        outcome = _refusal(policy.deny, policy.audits(namespace.name))
    elif placement.hold:
        outcome = Outcome.LOOSE if placement.hold.loose else Outcome.PLACED
    else:
        outcome = Outcome.UNSTEERED
    if not namespace.readable:
        warnings += (f"namespace {quoted(namespace.name)} could not be read, so only the pod's own request counts",)
    if placement.warns:
        warnings += (placement.message,)
    return Decision(
        outcome, placement.reason, placement.message, warnings, tier, demand=demand, naming=naming, placement=placement
    )


def _with_machine(
    decision: Decision, pod: Pod, machines: Machines, earlier: Record | None, snapshot: Snapshot, audit: bool
) -> Decision:
    """A denial for the tier or for the machine leaves the pod with neither."""
    archs = worker_archs(
        machines, of_pod(pod.spec), _archs_of(decision.hold.required[0] if decision.hold else decision.tier, snapshot)
    )
    choice = choose_machine(
        pod, machines, archs, (earlier and earlier.need) or VmSize(), earlier.moved if earlier else None
    )
    outcome, reason = decision.outcome, decision.reason
    if choice.unplaceable and decision.allowed:
        outcome, reason = _refusal(machines.deny, audit), choice.reason
    elif choice.machine and outcome in (Outcome.UNSTEERED, Outcome.SKIPPED):
        outcome, reason = Outcome.PLACED, reason if reason.leaves_alone else choice.reason
    allowed = outcome is not Outcome.DENIED
    has_tier_news = decision.unplaceable or decision.tier is not None or decision.reason.leaves_alone
    return replace(
        decision,
        outcome=outcome,
        reason=reason,
        message=f"{decision.message}; {choice.message}" if has_tier_news else choice.message,
        warnings=decision.warnings + ((choice.message,) if choice.unplaceable else choice.warnings),
        tier=decision.tier if allowed else None,
        machine_type=choice.machine.name if allowed and choice.machine else None,
        machine=choice,
    )


def _archs_of(tier: Tier | None, snapshot: Snapshot) -> frozenset[str]:
    if tier is None:
        return frozenset()
    index, declared = snapshot.nodes, tier.architectures
    return declared | index.labels.values(ARCH, index.of(tier).members) if index and tier.selects else declared


def _refusal(deny: bool, audit: bool) -> Outcome:
    return Outcome.DENIED if deny and not audit else Outcome.UNPLACEABLE

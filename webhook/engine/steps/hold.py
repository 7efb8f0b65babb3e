"""How tightly a pod is held to its tier: pinned to it, open to its overflow tiers too, or loose."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from webhook.engine.basics.wording import listed, quoted
from webhook.engine.checks.closed_tiers import closed_tier_behind
from webhook.engine.checks.spread import across_parts
from webhook.engine.nodes.node_kind import HOSTNAME
from webhook.engine.pod import Pod, PodSpec
from webhook.engine.snapshot.detours import LOOSE, Detours, always_replaces
from webhook.engine.snapshot.node_index import ANY_NODE
from webhook.engine.steps.judge_tier import Trial, counts_in_vain, is_own_choice, tolerating
from webhook.engine.steps.name_tier import Naming
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.slots import owner_of
from webhook.engine.tiers.tier import Tier, tolerations_of

_DETOURED = "its owner's earlier pods found no node"


class Hold(Struct, frozen=True, gc=False):
    required: Sequence[Tier]
    """The pod must run on one of these. Each may be a tier less the nodes of a second architecture."""
    tolerated: Sequence[Tier]
    preferred: Tier | None = None
    loose: bool = False
    overflow: tuple[Tier, ...] = ()
    """The overflow tiers that pass the checks for this pod, whether or not they are open to it yet."""
    by_detour: bool = False
    """Whether an overflow tier is opened by a detour, which makes the pod again, rather than by a toleration."""
    detour: int = 0
    """The step of the detour by which the pod is admitted."""
    honour_taints: tuple[int, ...] = ()
    ignore_affinity: tuple[int, ...] = ()
    min_domains: Mapping[int, int] = {}
    remark: str = ""
    fixed_by: str = ""
    """Why the pod can never be loosened, if it cannot."""


def hold_of(
    pod: Pod,
    tier: Tier,
    naming: Naming,
    doubt: str,
    trial: Trial,
    policy: Policy,
    detours: Detours,
    parts: Sequence[Tier],
) -> Hold:
    """`doubt` says why the tier may not take the pod, if the checks found anything. `parts` are those of its split."""
    demand, own = trial.demand, trial.narrowed(tier)
    if is_own_choice(demand, tier):
        cause = "the pod selects those nodes itself" if tier.selects else "its tier has no nodeSelector to drop"
        return Hold([own], [own], remark=doubt, fixed_by=cause)
    fixed_by = _fixed_by(tier, naming, trial)
    others = [each for each in parts if each is not tier] if pod.spec.topology_spread_constraints else []
    shared: tuple[int, ...] | str = ()
    if others and (sifter := trial.sifter):
        shared = across_parts(pod.spec, sifter.sift(own).usable, sifter.unsteered)
    if not (doubt or fixed_by):
        doubt = shared if isinstance(shared, str) else _doubt_about(pod.spec, naming, trial)
    overflow = _overflow(tier, trial, policy) if tier.overflow else ()
    step = _step_of(pod, tier, trial, policy, detours) if detours.by_key else 0
    if (doubt or step >= LOOSE) and not fixed_by:
        opened = [tier, *overflow]
        anywhere, withheld = without_selector(opened, tier is naming.tier and naming.by_name, trial, policy)
        # Without its tolerations, a pod that no other node takes would lose the one tier that can.
        if doubt or not withheld or trial.runs_as_it_is():
            cause = doubt or _DETOURED
            remark = f"{cause}; so the pod is loose, and only prefers tier {tier.name}{withheld}"
            return Hold([anywhere], [] if withheld else opened, own, True, overflow, detour=step, remark=remark)
        fixed_by = f"it would be left{withheld.removeprefix(',')}"

    may_detour = policy.rescue_after is not None and tier.overflow_after > 0 and always_replaces(owner_of(pod))
    by_detour = may_detour and detours.are_served
    reached = [each for each in overflow if not by_detour or tier.overflow.index(each.name) < step]
    required = [own, *map(trial.narrowed, reached)]
    is_waiting = bool(reached) and not (may_detour or step) and waits(pod.spec, tier)
    ignoring = () if isinstance(shared, str) else shared
    # With `nodeTaintsPolicy: Honor`, a spread also passes over the pods on nodes that the pod does not tolerate.
    seen = others if any(each.honours_taints and each.key != HOSTNAME for each in demand.domains) else []
    return Hold(
        required,
        [*([own] if is_waiting else required), *seen],
        own if reached else None,
        overflow=overflow,
        by_detour=by_detour,
        detour=step if reached else 0,
        honour_taints=tuple(at for at in _counting_closed_pools(pod.spec) if at not in ignoring) if is_waiting else (),
        ignore_affinity=ignoring,
        min_domains=trial.judgements[tier.name].min_domains if tier.name in trial.judgements else {},
        remark=_remark(tier, trial, doubt, fixed_by, reached if step else ()),
        fixed_by=fixed_by,
    )


def _remark(tier: Tier, trial: Trial, doubt: str, fixed_by: str, by_detour: Sequence[Tier]) -> str:
    if doubt:
        fate = "waits for" if trial.may_yet_pass(tier) else "may never start on"
        return f"{doubt}; the pod {fate} tier {tier.name}, since {fixed_by}"
    return f"{_DETOURED}, so it may run on tier {listed([each.name for each in by_detour])} too" if by_detour else ""


def _fixed_by(tier: Tier, naming: Naming, trial: Trial) -> str:
    for each in (tier, naming.tier):
        if each and each.strict:
            return f"tier {each.name} is strict"
    if naming.forced:
        return f"rule {naming.rule} has force"
    return "it is a peer pod" if trial.demand.peer else ""


def _doubt_about(spec: PodSpec, naming: Naming, trial: Trial) -> str:
    """Returns a doubt that comes from the pod itself, and so holds on any tier."""
    if spec.scheduling_gates and not naming.by_pod:
        return "whoever holds the pod's scheduling gate may give it a selector later"
    if trial.demand.devices and not naming.by_name:
        return f"a DeviceClass serves {quoted(trial.demand.devices[0])}, and poolfit cannot see which nodes have that"
    return ""


def _overflow(tier: Tier, trial: Trial, policy: Policy) -> tuple[Tier, ...]:
    others = [each for each in policy.tiers_named(tier.overflow) if each is not tier and trial.passes(each)]
    return tuple([each for each in others if not trial.changes_architecture(each, tier)])


def _step_of(pod: Pod, tier: Tier, trial: Trial, policy: Policy, detours: Detours) -> int:
    owner = owner_of(pod)
    detour = detours.by_key.get((trial.demand.namespace, owner.uid, tier.name)) if owner else None
    if detour is None or policy.rescue_after is None or detour.fingerprint != policy.fingerprint(tier):
        return 0
    return 0 if detour.is_paused else detour.step


def without_selector(opened: Sequence[Tier], by_name: bool, trial: Trial, policy: Policy) -> tuple[Tier, str]:
    """Returns the nodes for a loose pod, and a clause that says why it gets no tolerations, if it gets none.

    Without a selector, a toleration opens every pool that has the taint, so all of those are checked.
    """
    tolerations = tolerations_of(opened)
    if not tolerations:
        return ANY_NODE, ""
    index = trial.sifter.index if trial.sifter else None
    if closed := closed_tier_behind(trial.demand, [*opened, *trial.to_follow], policy.guarded, index):
        return ANY_NODE, f", without tolerations, which would open tier {closed.name} too"
    declared = frozenset[str]().union(*(tier.architectures for tier in opened))
    kept = frozenset[str]().union(*(trial.architectures(trial.narrowed(tier)) for tier in opened))
    anywhere = trial.narrowed(tolerating(tolerations, declared), kept)
    if sifter := trial.sifter:
        sifted, unsteered = sifter.sift(anywhere, by_name), sifter.sift(ANY_NODE, by_name)
        reached = tolerating(tolerations_of([*opened, *trial.to_follow])) if trial.to_follow else anywhere
        if failing := sifter.failing_nodes_opened_by(reached, opened[0] if by_name else None):
            return ANY_NODE, f", without tolerations, which would open {failing}"
        if any(counts_in_vain(each, sifted) and not counts_in_vain(each, unsteered) for each in trial.demand.domains):
            return ANY_NODE, ", without tolerations, which would make its spread count nodes that do not take it"
    return anywhere, ""


def waits(spec: PodSpec, tier: Tier) -> bool:
    """Whether overflow tiers open only after a wait. A spread with `nodeTaintsPolicy: Ignore` opens them at once."""
    return tier.overflow_after > 0 and "Ignore" not in _counting_closed_pools(spec).values()


def _counting_closed_pools(spec: PodSpec) -> dict[int, str | None]:
    """Returns the nodeTaintsPolicy of each spread that would count a pool which is not open yet as an empty domain."""
    return {
        index: each.node_taints_policy
        for index, each in enumerate(spec.topology_spread_constraints or ())
        if each.is_required and each.node_taints_policy != "Honor" and each.node_affinity_policy != "Ignore"
    }

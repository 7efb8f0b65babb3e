"""Puts a pod on a rung of its ladder: pinned to its tier, open to overflow tiers too, or loose."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from webhook.engine.basics.wording import listed, quoted
from webhook.engine.checks.evidence import UnknownSize
from webhook.engine.checks.spread import across_parts
from webhook.engine.nodes.node_kind import HOSTNAME
from webhook.engine.pod import Pod, PodSpec
from webhook.engine.snapshot.arrivals import arrival_of
from webhook.engine.snapshot.detours import LOOSE
from webhook.engine.snapshot.snapshot import Help, Snapshot
from webhook.engine.steps.anywhere import without_selector
from webhook.engine.steps.judge_tier import Trial, is_own_choice
from webhook.engine.steps.ladder import Cause, Ladder, Limit, Way, counting_closed_pools, ladder_of
from webhook.engine.steps.name_tier import Naming
from webhook.engine.tiers.owners import owner_of
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier

_DETOURED = "its owner's earlier pods found no node"


class Hold(Struct, frozen=True, gc=False):
    required: Sequence[Tier]
    """The pod must run on one of these. Each may be a tier less the nodes of a second architecture."""
    tolerated: Sequence[Tier]
    ladder: Ladder = Ladder()
    preferred: Tier | None = None
    loose: bool = False
    detour: int = 0
    """The step of the detour by which the pod is admitted."""
    for_move: bool = False
    """Whether it is held more tightly than usual, as the replacement of a pod that is being moved."""
    honour_taints: tuple[int, ...] = ()
    ignore_affinity: tuple[int, ...] = ()
    min_domains: Mapping[int, int] = {}
    remark: str = ""

    @property
    def overflow(self) -> tuple[Tier, ...]:
        """The overflow tiers that pass the checks for this pod, whether or not they are open to it yet."""
        return tuple([rung.tier for rung in self.ladder.rungs if rung.tier]) if self.ladder.rungs else ()


def hold_of(
    pod: Pod,
    tier: Tier,
    naming: Naming,
    doubt: str,
    trial: Trial,
    policy: Policy,
    snapshot: Snapshot,
    parts: Sequence[Tier],
) -> Hold:
    """`doubt` says why the tier may not take the pod, if the checks found anything. `parts` are those of its split."""
    demand, own, help = trial.demand, trial.narrowed(tier), snapshot.help_in(trial.demand.namespace)
    if is_own_choice(demand, tier):
        end = Cause(Limit.OWN_CHOICE if tier.selects else Limit.NO_SELECTOR)
        return Hold([own], [own], ladder_of(pod, tier, (), end, policy.rescue_after, help), remark=doubt)
    fixed, overflow = _fixed_by(tier, naming, trial), _overflow(tier, trial, policy) if tier.overflow else ()
    others = [each for each in parts if each is not tier] if pod.spec.topology_spread_constraints else []
    shared = (
        across_parts(pod.spec, sifter.sift(own).usable, sifter.unsteered) if others and (sifter := trial.sifter) else ()
    )
    if not (doubt or fixed):
        doubt = shared if isinstance(shared, str) else _doubt_about(pod.spec, naming, trial)
    arrival = arrival_of(pod, demand.namespace, snapshot.arrivals) if snapshot.arrivals and not doubt else None
    arrival = arrival if arrival and arrival.tier == tier.name and help is not Help.PAUSED else None
    detour = _step_of(pod, tier, trial, policy, snapshot) if snapshot.detours else 0
    step = max(detour, _past_shortages(tier, overflow, snapshot)) if tier.name in snapshot.short else detour

    if (doubt or step >= LOOSE) and not (fixed or arrival):
        opened = [tier, *overflow]
        anywhere, harm = without_selector(opened, tier is naming.tier and naming.by_name, trial, policy)
        # Without its tolerations, a pod that no other node takes would lose the one tier that can.
        if doubt or not harm or trial.runs_as_it_is():
            remark = f"{doubt or _DETOURED}; so the pod is loose, and only prefers tier {tier.name}"
            remark += f", without tolerations, which would {harm}" if harm else ""
            ladder = ladder_of(pod, tier, overflow, None, policy.rescue_after, help)
            return Hold([anywhere], [] if harm else opened, ladder, own, True, detour, remark=remark)
        fixed = Cause(Limit.NO_TOLERATIONS, harm)

    ladder = ladder_of(pod, tier, overflow, fixed, policy.rescue_after, help)
    if not (overflow or arrival or doubt or pod.spec.topology_spread_constraints):  # As for most pods.
        return Hold([own], [own], ladder)
    reached = [each for each in ladder.rungs if each.tier and (each.way is not Way.REMAKING or each.step <= step)]
    for_move = arrival is not None and bool(reached or step or arrival.within)
    if arrival:
        own, reached = replace(own, selects={**own.selects, **arrival.within}), []
    required = [own, *[trial.narrowed(each.tier) for each in reached if each.tier]]
    tolerated = required[: 1 + sum(each.way is Way.AT_ONCE or each.step <= step for each in reached)]
    is_waiting = len(tolerated) < len(required)
    cause = _DETOURED if step == detour else f"tier {tier.name} is short of nodes"
    remark = f"{cause}, so it may run on tier {listed([each.name for each in tolerated[1:]])} too"
    # No later rung would take our `minDomains` away again, should a domain never come.
    is_last = bool(reached) and detour >= ladder.rungs[-1].step
    ignoring = () if isinstance(shared, str) else shared
    # With `nodeTaintsPolicy: Honor`, a spread also passes over the pods on nodes that the pod does not tolerate.
    seen = others if others and any(each.honours_taints and each.key != HOSTNAME for each in demand.domains) else []
    return Hold(
        required,
        [*tolerated, *seen],
        ladder,
        own if reached else None,
        detour=detour if reached else 0,
        for_move=for_move,
        honour_taints=tuple(at for at in counting_closed_pools(pod.spec) if at not in ignoring) if is_waiting else (),
        ignore_affinity=ignoring,
        min_domains=trial.judgements[tier.name].min_domains if tier.name in trial.judgements and not is_last else {},
        remark=_fate(tier, trial, doubt, fixed) if doubt else remark if step and tolerated[1:] else "",
    )


def _fate(tier: Tier, trial: Trial, doubt: str, fixed: Cause | None) -> str:
    fate = "waits for" if trial.may_yet_pass(tier) else "may never start on"
    return f"{doubt}; the pod {fate} tier {tier.name}, since {fixed}"


def _fixed_by(tier: Tier, naming: Naming, trial: Trial) -> Cause | None:
    for each in (tier, naming.tier):
        if each and each.strict:
            return Cause(Limit.STRICT, each.name)
    if naming.forced:
        return Cause(Limit.FORCE, naming.rule or "")
    return Cause(Limit.PEER) if trial.demand.peer else None


def _doubt_about(spec: PodSpec, naming: Naming, trial: Trial) -> str:
    """Returns a doubt that comes from the pod itself, and so holds on any tier."""
    if spec.scheduling_gates and not naming.by_pod:
        return "whoever holds the pod's scheduling gate may give it a selector later"
    if trial.demand.devices and not naming.by_name:
        return f"a DeviceClass serves {quoted(trial.demand.devices[0])}, and poolfit cannot see which nodes have that"
    return ""


def _overflow(tier: Tier, trial: Trial, policy: Policy) -> tuple[Tier, ...]:
    """A pool at zero whose nodes may be too small is still worth a try, once the pod's own tier has failed."""
    judgements = (trial.judgement(each) for each in policy.tiers_named(tier.overflow) if each is not tier)
    others = [each.tier for each in judgements if isinstance(each.rejection, UnknownSize | None)]
    return tuple([each for each in others if not trial.changes_architecture(each, tier)])


def _step_of(pod: Pod, tier: Tier, trial: Trial, policy: Policy, snapshot: Snapshot) -> int:
    owner = owner_of(pod)
    detour = snapshot.detours.get((trial.demand.namespace, owner.uid, tier.name)) if owner else None
    return detour.step if detour and detour.counts_under(policy) else 0


def _past_shortages(tier: Tier, overflow: Sequence[Tier], snapshot: Snapshot) -> int:
    """Returns the step to the first overflow tier that is not short too. A shortage never makes a pod loose."""
    ahead = [each for each in overflow if each.name not in snapshot.short] or overflow[-1:]
    return tier.overflow.index(ahead[0].name) + 1 if ahead else 0

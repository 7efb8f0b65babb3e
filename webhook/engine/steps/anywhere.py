"""What "anywhere" means for a pod without a selector of ours: which tolerations it keeps, and which tiers it shuns."""

from collections.abc import Sequence

from webhook.engine.basics.bit_sets import union
from webhook.engine.checks.closed_tiers import closed_tier_behind
from webhook.engine.checks.demand import Demand, picks
from webhook.engine.checks.namespace import check_namespace
from webhook.engine.checks.never import check_never
from webhook.engine.nodes.spot import SPOT_KEYS, is_spot
from webhook.engine.record.affinity import Avoidance
from webhook.engine.snapshot.node_index import ANY_NODE
from webhook.engine.steps.judge_tier import Trial, counts_in_vain, is_own_choice, tolerating
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier, tolerations_of


def without_selector(opened: Sequence[Tier], by_name: bool, trial: Trial, policy: Policy) -> tuple[Tier, str]:
    """Returns the nodes for a loose pod, and what harm its tolerations would do, if it must go without them.

    Without a selector, a toleration opens every pool that has the taint, so all of those are checked.
    """
    tolerations = tolerations_of(opened)
    if not tolerations:
        return ANY_NODE, ""
    index = trial.sifter.index if trial.sifter else None
    if closed := closed_tier_behind(trial.demand, [*opened, *trial.to_follow], policy.guarded, index):
        return ANY_NODE, f"open tier {closed.name} too"
    declared = frozenset[str]().union(*(tier.architectures for tier in opened))
    kept = frozenset[str]().union(*(trial.architectures(trial.narrowed(tier)) for tier in opened))
    anywhere = trial.narrowed(tolerating(tolerations, declared), kept)
    if sifter := trial.sifter:
        sifted, unsteered = sifter.sift(anywhere, by_name), sifter.sift(ANY_NODE, by_name)
        reached = tolerating(tolerations_of([*opened, *trial.to_follow])) if trial.to_follow else anywhere
        if failing := sifter.failing_nodes_opened_by(reached, opened[0] if by_name else None):
            return ANY_NODE, f"open {failing}"
        if any(counts_in_vain(each, sifted) and not counts_in_vain(each, unsteered) for each in trial.demand.domains):
            return ANY_NODE, "make its spread count nodes that do not take it"
    return anywhere, ""


def avoidance_of(own: Sequence[Tier], tolerated: Sequence[Tier], trial: Trial, policy: Policy) -> Avoidance | None:
    """Finds the tiers that are closed to the pod, and from which no taint keeps it. `own` are those that it was given.

    A pod that selects a closed tier's nodes itself could run nowhere else, and is a case for `render guard`.
    """
    demand, index = trial.demand, trial.sifter.index if trial.sifter else None
    heeds_never = not _asks_for_spot(demand) or any(map(trial.passes, own))
    closed = [
        tier for tier in policy.closable if check_namespace(demand, tier) or (heeds_never and check_never(demand, tier))
    ]
    if not closed:
        return None
    tolerations = [*(demand.spec.tolerations or ()), *tolerations_of(tolerated)]
    taints = index.of(ANY_NODE).taints if index else {}
    repelling = union(nodes for taint, nodes in taints.items() if not taint.is_tolerated_by(tolerations))

    def members(tier: Tier) -> int:
        return index.of(tier).members if index else 0

    def is_in_reach(tier: Tier) -> bool:
        needed = (each for each in tier.tolerations if each.effect != "PreferNoSchedule")
        return bool(members(tier) & ~repelling) or all(any(map(each.overlaps, tolerations)) for each in needed)

    def has_open_twin(tier: Tier) -> bool:
        alike = policy.tiers_selected_by({key: set(values) for key, values in tier.selects.items()})
        return any(each.selects == tier.selects and each not in closed for each in alike)

    shunned = [
        tier for tier in closed if is_in_reach(tier) and not (is_own_choice(demand, tier) or has_open_twin(tier))
    ]
    nodes = union(map(members, shunned))
    sharing = [tier for tier in own if members(tier) & nodes or any(map(tier.may_share_nodes_with, shunned))]
    return Avoidance(shunned, sharing) if shunned else None


def _asks_for_spot(demand: Demand) -> bool:
    """A cloud's label for spot selects the nodes of a spot tier as surely as the tier's own label does."""
    alternatives = picks(demand.labels, SPOT_KEYS)
    return bool(alternatives) and all(
        any(all(is_spot({key: value}) for value in values) for key, values in each.items()) for each in alternatives
    )

"""Whether a tier's wait before its overflow really holds pods back."""

from collections.abc import Collection, Iterator, Mapping

from webhook.commands.doctor.finding import Finding, note
from webhook.engine.basics.wording import listed
from webhook.fleet.census import Census
from webhook.fleet.owners import WorkloadName


def check_waits(census: Census, unpinned: Mapping[str, Collection[WorkloadName]]) -> Iterator[Finding]:
    """`unpinned` has, by tier, the workloads that only a taint can hold back, since rescue never pins their pods."""
    policy, nodes = census.policy, census.nodes.values()
    for tier in (each for each in policy.all_tiers if each.overflow_after):
        for target in policy.tiers_named(tier.overflow):
            own = [node for node in nodes if node.matches(target.wanted) and not node.matches(tier.wanted)]
            if not (bare := [node.name for node in own if not node.untolerated(tier.tolerations)]):
                continue
            if policy.rescue_after is None:
                message = f"tier {tier.name} is only preferred: no taint holds its pods back from {listed(bare, 3)}"
                remedy = f"add rescue to the policy, or taint the nodes of tier {target.name}"
                yield note("tier-wait-idle", message, remedy)
            elif workloads := sorted(map(str, unpinned.get(tier.name, ()))):
                who = f"the pods of {listed(workloads, 3)} only prefer tier {tier.name}"
                message = f"{who}: they are not deleted, and no taint holds them back from {listed(bare, 3)}"
                remedy = "give such pods a tier that overflows to a tainted pool, as `poolfit init --spot` does"
                yield note("batch-only-prefers", message, remedy)

"""Whether each tier says the truth about its nodes."""

from collections.abc import Iterator, Sequence

from webhook.commands.doctor.finding import Finding, fault, note, ok
from webhook.commands.tier_match.match import TierMatch
from webhook.engine.basics.wording import counted
from webhook.engine.nodes.node import Node
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier
from webhook.fleet.daemon_overhead import DaemonOverhead


def check_tiers(
    tiers: Sequence[Tier], nodes: Sequence[Node], overhead: DaemonOverhead, policy: Policy
) -> Iterator[Finding]:
    tiers, match = [tier for tier in tiers if tier.selects], TierMatch(policy, nodes)
    in_a_tier = {node.name for tier in tiers for node in match.members(tier)}
    strays = [node for node in nodes if node.name not in in_a_tier]
    for tier in tiers:
        found = match.mismatches(tier, strays, overhead)
        yield from ((fault if each.is_fault else note)(each.code, each.message, each.remedy) for each in found)
        if not found:
            yield ok("tier-matches", f"tier {tier.name} matches its {counted(len(match.members(tier)), 'node')}")

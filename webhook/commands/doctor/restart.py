"""Whether pods would find a node if they were made anew, which doctor tells beside its advice to move them."""

from collections.abc import Sequence

from webhook.engine.basics.wording import counted
from webhook.fleet.room import Room
from webhook.fleet.verdict import Verdict


def risk_of_restarting(moving: Sequence[Verdict], room: Room) -> str | None:
    for decision in (verdict.decision for verdict in moving):
        tier, placement = decision.tier, decision.placement
        judgement = placement.judgements.get(tier.name) if placement and tier else None
        if judgement and not (judgement.kind and judgement.kind.exists):
            return "no node of their tier takes them now, so they would wait for an autoscaler to bring one"
        if judgement and moving[0].pod.spec.has_claims and room.occupancy.snapshot.storage is None:
            return "doctor could not read where their volumes are"
    steered = (each for each in moving if each.decision.tier and each.decision.tier.selects)
    homeless = sum(not room.take(each.pod, each.decision.added, each.location.node_name) for each in steered)
    return f"their tier has no room just now for {counted(homeless, 'pod')} of them" if homeless else None

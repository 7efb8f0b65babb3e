"""Whether pods would find a node if they were made anew, which doctor must know before it advises that."""

from collections import deque
from collections.abc import Sequence

from webhook.engine.basics.wording import counted
from webhook.fleet.fit import Fit, Misfit, Occupancy
from webhook.fleet.verdict import Verdict


class Restarts:
    def __init__(self, occupancy: Occupancy) -> None:
        self._occupancy = occupancy
        self._candidates: dict[str, deque[str]] = {}

    def risk(self, moving: Sequence[Verdict]) -> str | None:
        """Says why not to re-create a workload's pods now. Room that is found for them is not offered again."""
        for decision in (verdict.decision for verdict in moving):
            tier, placement = decision.tier, decision.placement
            judgement = placement.judgements.get(tier.name) if placement and tier else None
            if judgement and not (judgement.kind and judgement.kind.exists):
                return "no node of their tier takes them now, so they would wait for an autoscaler to bring one"
            if judgement and moving[0].pod.spec.has_claims and self._occupancy.snapshot.storage is None:
                return "doctor could not read where their volumes are"
        homeless = sum(not self._move(each) for each in moving if each.decision.tier and each.decision.tier.selects)
        return f"their tier has no room just now for {counted(homeless, 'pod')} of them" if homeless else None

    def _move(self, verdict: Verdict) -> bool:
        occupancy, pod, origin = self._occupancy, verdict.pod, verdict.location.node_name
        occupancy.add(pod, origin, -1)
        fit = Fit(occupancy, pod, verdict.decision.added)
        # Pods that ask for the same share a queue of nodes, so that a full or unsuitable node is tried only once.
        if (asked := repr((fit.wanted, fit.tolerations, fit.size))) not in self._candidates:
            self._candidates[asked] = deque(occupancy.nodes)
        queue = self._candidates[asked]
        for _ in range(len(queue)):
            misfit = fit.misfit(occupancy.nodes[name := queue.popleft()])
            if misfit not in (Misfit.LABELS, Misfit.TAINT, Misfit.ROOM):
                queue.append(name)
            if misfit is None:
                occupancy.add(pod, name)
                return True
        stays = (own := occupancy.nodes.get(origin or "")) is not None and fit.misfit(own) is None
        occupancy.add(pod, origin)
        return stays

"""Finds the room for a replacement: beside the old pod if both may run at once, and else in its stead."""

from typing import NamedTuple

from webhook.engine.nodes.node import Node
from webhook.engine.nodes.node_kind import HOSTNAME
from webhook.engine.pod import Expression, Pod
from webhook.engine.tiers.tier import Selects, Tier
from webhook.fleet.census import Judged
from webhook.fleet.fit import Fit, Occupancy
from webhook.fleet.move.placeholders import Request
from webhook.fleet.move.release import as_released
from webhook.fleet.room import Room
from webhook.fleet.running import decoded


class Berth(NamedTuple):
    node: str | None
    within: Selects
    """The domains to which the replacement must be kept, since the scheduler still counts the old pod."""
    request: Request
    """What a placeholder must ask for, to get such room or to hold it."""


def berth_for(judged: Judged, pod: Pod, room: Room, *, surges: bool, held: str | None = None) -> Berth:
    """`held` is the node of the pod's own placeholder, which is tried first."""
    occupancy, added = room.occupancy, judged.verdict.decision.added
    old, origin = decoded(judged.running.template).given, judged.running.node
    with occupancy.supposing(old, origin, -1):
        afterwards = Fit(occupancy, pod, added).even_domains()
        with occupancy.supposing(as_released(old), origin if surges else None, 1):
            fit = Fit(occupancy, pod, added)
            meanwhile = fit.even_domains()
            within = {
                key: tuple(sorted(both))
                for key, values in meanwhile.items()
                if (both := values & afterwards[key]) and both != values
            }
            among = [*added.preferred_nodes, [[Expression(key, "In", list(values)) for key, values in within.items()]]]
            node = held if room.takes(held, fit, among) else room.find(fit, among, origin)
            return Berth(node, within, Request.of(fit, among))


def ahead_of_its_turn(judged: Judged, pod: Pod, occupancy: Occupancy) -> Request | None:
    """What to ask for while the pod's siblings have yet to move. In its present zone, it keeps their spread as it is.

    There is no telling how many hosts the pods need that keep apart from each other, so those ask one at a time.
    """
    decision, node = judged.verdict.decision, occupancy.nodes.get(judged.running.node or "")
    fit, keys = (
        Fit(occupancy, pod, decision.added),
        {each.key for each in decision.demand.domains} if decision.demand else set(),
    )
    if node is None or HOSTNAME in keys or fit.host_anti_affinity():
        return None
    own = [Expression(key, "In", [node.labels[key]]) for key in sorted(keys & node.labels.keys())]
    return Request(fit.size, [*fit.wanted, *decision.added.preferred_nodes, *fit.volumes, [own]], (), fit.tolerations)


def lacking_nodes(judged: Judged, tier: Tier, occupancy: Occupancy) -> list[Request]:
    """Asks for the nodes whose lack keeps the pod off its tier: one in each domain that it needs, or else any one."""
    fit, demand = Fit(occupancy, judged.verdict.pod), judged.verdict.decision.demand
    tolerations, wanted = [*fit.tolerations, *tier.tolerations], [*fit.wanted, *fit.volumes]
    usable = [node for node in occupancy.nodes.values() if node.matches(wanted)]
    own = [node for node in usable if node.matches(tier.wanted) and not node.repelling(tolerations)]
    domains = [
        [Expression(key, "In", [value])]
        for key in sorted({each.key for each in demand.domains} - {HOSTNAME} if demand else ())
        for value in sorted(_values(key, usable) - _values(key, own))
    ]
    return [Request(fit.size, [*wanted, *tier.wanted, [each]], (), tolerations) for each in domains or [[]]]


def _values(key: str, nodes: list[Node]) -> set[str]:
    return {node.labels[key] for node in nodes if key in node.labels}

"""Running pods whose replacements get no tier, and lack a toleration from poolfit that their node needs."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from webhook.commands.plan.estimate import Estimate
from webhook.commands.plan.inventory import Inventory, Template
from webhook.commands.plan.trouble import Trouble, added_up
from webhook.engine.basics.wording import listed
from webhook.engine.nodes.node import Node
from webhook.engine.pod import Pod
from webhook.engine.record.record import NOTHING, Additions
from webhook.fleet.fit import Fit, Misfit, Occupancy

STRANDED = "stranded"
_CAUSES = {
    Misfit.TAINT: "every node that they may use is tainted",
    Misfit.ROOM: "no node that they tolerate is large enough",
    Misfit.VOLUME: "no node that they tolerate reaches their volume",
    Misfit.SPREAD: "their topology spread counts the tainted nodes",
    Misfit.AFFINITY: "they must run beside pods that stay on tainted nodes",
    Misfit.ANTI_AFFINITY: "their anti-affinity rules out every node that they tolerate",
}


def lost_tolerations(inventory: Inventory, estimate: Estimate) -> list[Trouble]:
    """Those pods for which no other node would do have the reason STRANDED."""
    return added_up(_troubles(inventory, estimate))


def _troubles(inventory: Inventory, estimate: Estimate) -> Iterator[Trouble]:
    search = None
    for line in estimate.running:
        forecast, location = estimate.forecasts[line.template], line.location
        if not (location and forecast.target) or forecast.unplaced or (forecast.tier and forecast.tier.selects):
            continue
        node = inventory.nodes.get(location.node_name or "")
        if lost := forecast.tolerations_lost(location, node):
            search = search or _Search(inventory.nodes, _occupancy(inventory, estimate))
            misfit = node and search.obstacle(line.template, forecast.target.record.added or NOTHING, node)
            message = f"at their next restart they lose the toleration {listed([*map(str, lost)], 3)}"
            if misfit:
                yield Trouble(line.workload, line.pods, STRANDED, f"{message}, and {_CAUSES[misfit]}")
            else:
                yield Trouble(line.workload, line.pods, "loses-toleration", f"{message}, and leave their pool")


class _Search:
    """Looks for another node for a pod, while all other pods stay where they are."""

    def __init__(self, nodes: Mapping[str, Node], occupancy: Occupancy) -> None:
        self._nodes, self._occupancy = nodes, occupancy
        self._open: dict[str, list[Node]] = {}
        self._obstacles: dict[Template, Misfit | None] = {}

    def obstacle(self, template: Template, added: Additions, origin: Node) -> Misfit | None:
        """One replica stands for all, since they are alike."""
        if template not in self._obstacles:
            pod = _in_namespace(template)
            self._occupancy.add(pod, origin.name, -1)
            self._obstacles[template] = self._closest(Fit(self._occupancy, pod, added))
            self._occupancy.add(pod, origin.name)
        return self._obstacles[template]

    def _closest(self, fit: Fit) -> Misfit | None:
        if (asked := repr((fit.wanted, fit.tolerations))) not in self._open:
            tolerated = (node for node in self._nodes.values() if not node.repelling(fit.tolerations))
            self._open[asked] = [node for node in tolerated if node.matches(fit.wanted)]
        closest = Misfit.TAINT
        for node in self._open[asked]:
            if (misfit := fit.misfit(node)) is None:
                return None
            closest = max(closest, misfit, key=lambda each: each.value)
        return closest


def _occupancy(inventory: Inventory, estimate: Estimate) -> Occupancy:
    """The pods take no room, since an autoscaler can add a node like one that is full."""
    occupancy = Occupancy(inventory.nodes, inventory.snapshot)
    for line in estimate.running:
        if line.location:
            occupancy.add(_in_namespace(line.template), line.location.node_name, line.pods)
    for taken in occupancy.taken.values():
        taken.clear()
    return occupancy


def _in_namespace(template: Template) -> Pod:
    return replace(template.pod, metadata=replace(template.pod.meta, namespace=template.namespace))

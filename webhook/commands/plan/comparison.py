"""What changes between two policies, for the same pods."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from webhook.commands.plan.estimate import Estimate, Trouble, troubles
from webhook.commands.plan.forecast import Destination, Forecast
from webhook.commands.plan.inventory import Inventory, Template
from webhook.commands.plan.progress import SILENT, Progress
from webhook.commands.plan.usage import Load, by_tier, machine_uses, nodes_for
from webhook.engine.basics.reasons import Outcome
from webhook.fleet.owners import WorkloadName


class Move(NamedTuple):
    workload: WorkloadName
    origin: Destination
    target: Destination
    pods: int

    @property
    def ends(self) -> tuple[str, str]:
        """The names of the origin and the target, with their selectors if the names are the same."""
        origin, target = self.origin, self.target
        return (
            (origin.with_selector, target.with_selector) if str(origin) == str(target) else (str(origin), str(target))
        )


class Change(NamedTuple):
    """It covers only pods for which both policies give a figure, or losing pods would look like a saving."""

    before: float
    after: float
    pods: int

    @property
    def difference(self) -> float:
        return self.after - self.before


@dataclass(frozen=True)
class Comparison:
    before: Estimate
    moves: list[Move]
    newly_unplaceable: list[Trouble]
    nodes: Change | None
    hourly_cost: Change | None

    @property
    def moved(self) -> int:
        return sum(move.pods for move in self.moves)

    @property
    def newly_unplaced(self) -> int:
        return sum(trouble.pods for trouble in self.newly_unplaceable)

    def flows(self) -> list[tuple[tuple[str, str], int]]:
        """The pods that move, by origin and target."""
        pods: Counter[tuple[str, str]] = Counter()
        for move in self.moves:
            pods[move.ends] += move.pods
        return pods.most_common()


def compare(inventory: Inventory, before: Estimate, after: Estimate, progress: Progress = SILENT) -> Comparison:
    old, new, counts = before.forecasts, after.forecasts, inventory.counts
    routes = {t: route for t in counts if (route := (old[t].destination, new[t].destination))[0] != route[1]}
    moved: Counter[tuple[WorkloadName, Destination, Destination]] = Counter()
    for group in inventory.groups:
        if group.template in routes:
            moved[group.workload, *routes[group.template]] += group.pods

    on_nodes = [t for t in counts if old[t].on_known_nodes and new[t].on_known_nodes]
    costed = [t for t in counts if _costed_alike(old[t], new[t])]
    sides = _Side(before, counts, progress), _Side(after, counts, progress)
    return Comparison(
        before,
        moves=[Move(*key, pods) for key, pods in moved.most_common()],
        newly_unplaceable=troubles(inventory, {t: new[t] for t in counts if _is_worse(old[t], new[t])}),
        nodes=_change([side.nodes(on_nodes) for side in sides], sum(counts[t] for t in on_nodes)),
        hourly_cost=_change([side.cost(costed) for side in sides], sum(counts[t] for t in costed)),
    )


def _is_worse(old: Forecast, new: Forecast) -> bool:
    """A pod that was admitted with a warning and is now refused has lost as much as one that stops fitting."""
    return new.unplaced and (not old.unplaced or (new.outcome is Outcome.DENIED and old.outcome is not Outcome.DENIED))


def _costed_alike(old: Forecast, new: Forecast) -> bool:
    return old.costed and new.costed and (old.on_priced_nodes == new.on_priced_nodes or not old.machine)


def _change(figures: list[float], pods: int) -> Change | None:
    return Change(figures[0], figures[1], pods) if pods else None


class _Side:
    """One policy's figures for a part of the pods."""

    def __init__(self, estimate: Estimate, counts: Counter[Template], progress: Progress) -> None:
        self._estimate = estimate
        self._counts = counts
        self._progress = progress
        self._packed: dict[tuple[str, tuple[int, ...]], int] = {}

    def nodes(self, templates: list[Template]) -> float:
        return sum(nodes for nodes, _ in self._tiers(self._load(templates)))

    def cost(self, templates: list[Template]) -> float:
        load = self._load(templates)
        machines = sum(use.hourly_cost or 0 for use in machine_uses(load).values())
        return machines + sum(nodes * price for nodes, price in self._tiers(load))

    def _load(self, templates: list[Template]) -> Load:
        return [(self._estimate.forecasts[template], self._counts[template]) for template in templates]

    def _tiers(self, load: Load) -> Iterator[tuple[int, float]]:
        """Yields each tier's node count and price. A tier is packed again only if some of its pods are left out."""
        for name, (tier, own) in by_tier(load).items():
            whole = self._estimate.tiers[name]
            if whole.nodes is None:
                continue
            key = (name, tuple([id(forecast) for forecast, _ in own]))
            if key not in self._packed:
                complete = sum(count for _, count in own) == whole.requests.pods
                self._packed[key] = whole.nodes if complete else nodes_for(tier, own, self._progress)
            yield self._packed[key], tier.price or 0

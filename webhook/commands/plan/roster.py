"""Every workload with its destination, beside the pool in which it runs now."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from webhook.commands.plan.estimate import Estimate
from webhook.commands.plan.forecast import Forecast
from webhook.commands.plan.inventory import Group, Inventory, Template
from webhook.engine.basics.reasons import Outcome
from webhook.fleet.location import Location, Pools
from webhook.fleet.owners import WorkloadName


class Line(NamedTuple):
    """Pods of one workload that are alike in all that a reader is told."""

    workload: WorkloadName
    template: Template
    pods: int
    pool: str | None = None
    """Where they run now; None for pods that do not exist yet."""
    moves: bool = False
    """Whether they would go to another pool when they are next created."""


def running_lines(inventory: Inventory, estimate: Estimate) -> list[Line]:
    """For the groups that have pods in the cluster. Those that would move come first, the most pods first."""
    sharing: dict[int, list[Group]] = {}
    for group in inventory.groups:
        if group.locations:
            sharing.setdefault(id(group.locations), []).append(group)
    matcher = _Matcher(Pools(inventory.nodes, estimate.policy), estimate.forecasts)
    lines: dict[tuple[object, ...], Line] = {}
    for groups in sharing.values():
        for line in matcher.lines(groups):
            forecast = estimate.forecasts[line.template]
            key = (line.workload, line.pool, line.moves, forecast.destination, forecast.why, forecast.message)
            lines[key] = line._replace(pods=line.pods + lines[key].pods) if key in lines else line
    return sorted(lines.values(), key=lambda line: (not line.moves, -line.pods))


def all_lines(inventory: Inventory, running: Sequence[Line]) -> Iterator[Line]:
    yield from running
    yield from (Line(group.workload, group.template, group.pods) for group in inventory.groups if not group.locations)


class _Matcher:
    def __init__(self, pools: Pools, forecasts: Mapping[Template, Forecast]) -> None:
        self._pools = pools
        self._forecasts = forecasts
        self._names: dict[Location, str] = {}
        self._kept: dict[tuple[object, ...], bool] = {}

    def lines(self, groups: Sequence[Group]) -> Iterator[Line]:
        """Pods that can stay are matched first, so that a split which is in place already has no move."""
        left, wanted = Counter(groups[0].locations), [group.pods for group in groups]
        for moves in (False, True):
            for at, group in enumerate(groups):
                pools: Counter[str] = Counter()
                for location, count in left.items() if wanted[at] else ():
                    if count and wanted[at] and (moves or self._keeps(location, self._forecasts[group.template])):
                        taken = min(count, wanted[at])
                        left[location], wanted[at] = count - taken, wanted[at] - taken
                        pools[self._name(location)] += taken
                yield from (Line(group.workload, group.template, pods, pool, moves) for pool, pods in pools.items())
        yield from (Line(group.workload, group.template, n) for group, n in zip(groups, wanted, strict=True) if n)

    def _name(self, location: Location) -> str:
        return self._names.get(location) or self._names.setdefault(location, self._pools.name(location))

    def _keeps(self, location: Location, forecast: Forecast) -> bool:
        if forecast.outcome is Outcome.SKIPPED or forecast.unplaced:
            return True
        tiers = (forecast.tier, *forecast.overflow) if forecast.tier else ()
        if not (forecast.tier and forecast.tier.selects):
            given = [each for tier in (*tiers, *forecast.follows) for each in tier.tolerations]
            return self._pools.keeps(location, (), [*(forecast.demand.spec.tolerations or ()), *given])
        if (location, tiers) not in self._kept:
            self._kept[location, tiers] = self._pools.keeps(location, tiers, ())
        return self._kept[location, tiers]

"""Every workload with its destination, beside the pool in which it runs now."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from webhook.commands.plan.forecast import Forecast
from webhook.commands.plan.inventory import Group, Inventory, Template
from webhook.engine.tiers.policy import Policy
from webhook.fleet.location import NO_NODE, UNKNOWN_POOL, Location, Pools
from webhook.fleet.owners import WorkloadName
from webhook.fleet.verdict import State, state_of

Forecasts = Mapping[Template, Forecast]


class Line(NamedTuple):
    """Pods of one workload that are alike, and run in the same place."""

    workload: WorkloadName
    template: Template
    pods: int
    pool: str | None = None
    """Where they run now; None for pods that do not exist yet."""
    state: State | None = None
    location: Location | None = None

    @property
    def moves(self) -> bool:
        """Whether they would leave their pool when they are next created. It is false if the pool is unknown."""
        return bool(self.state and self.state.is_misplaced) and self.pool not in (NO_NODE, UNKNOWN_POOL)


def running_lines(inventory: Inventory, forecasts: Forecasts, policy: Policy) -> list[Line]:
    """Returns the pods of the workloads that run, node by node."""
    sharing: dict[int, list[Group]] = {}
    for group in inventory.groups:
        if group.locations:
            sharing.setdefault(id(group.locations), []).append(group)
    pools = Pools(inventory.nodes, policy)
    return [line for groups in sharing.values() for line in _paired(groups, inventory, forecasts, pools)]


def as_rows(running: Sequence[Line], forecasts: Forecasts) -> list[Line]:
    """Merges the lines that read alike. Those that would move come first, then the largest, and the system's last."""
    rows: dict[tuple[object, ...], Line] = {}
    for line in running:
        forecast = forecasts[line.template]
        key = (line.workload, line.pool, line.state, forecast.destination, forecast.why, forecast.message)
        rows[key] = line._replace(pods=line.pods + (rows[key].pods if key in rows else 0), location=None)
    return sorted(rows.values(), key=lambda line: (forecasts[line.template].is_system, not line.moves, -line.pods))


def all_lines(inventory: Inventory, running: Sequence[Line], forecasts: Forecasts) -> Iterator[Line]:
    for system in (False, True):
        coming = (Line(each.workload, each.template, each.pods) for each in inventory.groups if not each.locations)
        yield from (line for line in chain(running, coming) if forecasts[line.template].is_system == system)


def _paired(groups: Sequence[Group], inventory: Inventory, forecasts: Forecasts, pools: Pools) -> Iterator[Line]:
    """Pairs the groups' pods with the running pods that they are or replace, starting with those that can stay."""
    left, wanted = Counter(groups[0].locations), [group.pods for group in groups]
    for misplaced in (False, True):
        for at, group in enumerate(groups):
            target = forecasts[group.template].target
            assert target
            for location, count in left.items():
                taken = min(count, wanted[at])
                if taken and (state := state_of(location, target, inventory.nodes)).is_misplaced == misplaced:
                    left[location], wanted[at] = count - taken, wanted[at] - taken
                    yield Line(group.workload, group.template, taken, pools.name(location), state, location)
    yield from (Line(group.workload, group.template, n) for group, n in zip(groups, wanted, strict=True) if n)

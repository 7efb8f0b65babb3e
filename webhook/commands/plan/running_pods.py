"""Every workload with its destination, beside the pool in which it runs now."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.commands.plan.estimate import Estimate
from webhook.commands.plan.inventory import Group, Inventory, Template
from webhook.fleet.location import NO_NODE, UNKNOWN_POOL, Pools
from webhook.fleet.owners import WorkloadName
from webhook.fleet.verdict import State, state_of


class Line(NamedTuple):
    """The pods of one workload that share a row in the report."""

    workload: WorkloadName
    template: Template
    pods: int
    pool: str | None = None
    """Where they run now; None for pods that do not exist yet."""
    state: State | None = None

    @property
    def moves(self) -> bool:
        """Whether they would leave their pool when they are next created. It is false if the pool is unknown."""
        return bool(self.state and self.state.is_misplaced) and self.pool not in (NO_NODE, UNKNOWN_POOL)


def running_lines(inventory: Inventory, estimate: Estimate) -> list[Line]:
    """Returns the lines for workloads that have running pods: those that would move first, then by size."""
    sharing: dict[int, list[Group]] = {}
    for group in inventory.groups:
        if group.locations:
            sharing.setdefault(id(group.locations), []).append(group)
    pools = Pools(inventory.nodes, estimate.policy)
    lines: dict[tuple[object, ...], Line] = {}
    for groups in sharing.values():
        for line in _paired(groups, inventory, estimate, pools):
            forecast = estimate.forecasts[line.template]
            key = (line.workload, line.pool, line.state, forecast.destination, forecast.why, forecast.message)
            lines[key] = line._replace(pods=line.pods + lines[key].pods) if key in lines else line
    return sorted(lines.values(), key=lambda line: (not line.moves, -line.pods))


def all_lines(inventory: Inventory, running: Sequence[Line]) -> Iterator[Line]:
    yield from running
    yield from (Line(group.workload, group.template, group.pods) for group in inventory.groups if not group.locations)


def _paired(groups: Sequence[Group], inventory: Inventory, estimate: Estimate, pools: Pools) -> Iterator[Line]:
    """Pairs the groups' pods with the running pods that they are or replace, starting with those that can stay."""
    left, wanted = Counter(groups[0].locations), [group.pods for group in groups]
    for misplaced in (False, True):
        for at, group in enumerate(groups):
            target = estimate.forecasts[group.template].target
            assert target
            for location, count in left.items():
                taken = min(count, wanted[at])
                if taken and (state := state_of(location, target, inventory.nodes)).is_misplaced == misplaced:
                    left[location], wanted[at] = count - taken, wanted[at] - taken
                    yield Line(group.workload, group.template, taken, pools.name(location), state)
    yield from (Line(group.workload, group.template, n) for group, n in zip(groups, wanted, strict=True) if n)

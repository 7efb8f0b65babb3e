"""What fails a plan, and what it only warns of. In a comparison, only what the new policy brings can fail it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from webhook.commands.plan.bill import Bill
from webhook.commands.plan.comparison import Comparison
from webhook.commands.plan.estimate import Estimate
from webhook.commands.plan.host_shortage import host_shortages
from webhook.commands.plan.inventory import Inventory
from webhook.commands.plan.lost_tolerations import STRANDED, lost_tolerations
from webhook.commands.plan.tally import Changes
from webhook.commands.plan.trouble import Trouble, added_up
from webhook.engine.basics.wording import counted

_ROUNDING = 1e-9


class Limits(NamedTuple):
    cost_increase: float | None = None
    """A share of the cost before the change, such as 0.1."""
    moves: int | None = None


NO_LIMITS = Limits()


@dataclass(frozen=True)
class Gate:
    unplaceable: list[Trouble]
    stranded: list[Trouble]
    """Running pods that could not be made again."""
    misdirected: list[Trouble]
    """Pods that are sent to a tier with a mistake in it."""
    exceeded: list[str]
    """A sentence for each limit that is broken, or that cannot be checked."""
    warnings: list[Trouble]

    @property
    def failures(self) -> list[Trouble]:
        return [*self.unplaceable, *self.stranded, *self.misdirected]

    @property
    def fails(self) -> bool:
        return bool(self.failures or self.exceeded)


def gate_of(
    inventory: Inventory, estimate: Estimate, comparison: Comparison | None, bill: Bill | None, limits: Limits
) -> Gate:
    before = comparison.before if comparison else None
    lost = lost_tolerations(inventory, estimate)
    known = {each.workload for each in lost_tolerations(inventory, before) if each.reason == STRANDED} if before else ()
    stranded = [each for each in lost if each.reason == STRANDED and each.workload not in known]
    misdirected, old_mistakes = _misdirected(inventory, estimate, before)
    change = comparison.change if comparison else bill.change if bill else None
    moved = comparison.moved if comparison else sum(line.pods for line in estimate.running if line.moves)
    failing = set(stranded)
    return Gate(
        comparison.newly_unplaceable if comparison else estimate.unplaceable,
        stranded,
        misdirected,
        [*_over_cost(change, limits.cost_increase), *_over_moves(moved, limits.moves)],
        [*old_mistakes, *(each for each in lost if each not in failing), *host_shortages(inventory, estimate)],
    )


def _misdirected(
    inventory: Inventory, estimate: Estimate, before: Estimate | None
) -> tuple[list[Trouble], list[Trouble]]:
    """Returns the pods that meet a mistake only now, and those that met the same under the old policy."""
    new: list[Trouble] = []
    old: list[Trouble] = []
    for workload, template, pods, *_ in inventory.groups if inventory.snapshot.nodes else ():
        if mistake := estimate.forecasts[template].mistake:
            earlier = before.forecasts[template].mistake if before else None
            is_old = earlier and (earlier.reason, earlier.selector) == (mistake.reason, mistake.selector)
            (old if is_old else new).append(Trouble(workload, pods, mistake.reason, mistake.message))
    return added_up(new), added_up(old)


def _over_cost(change: Changes | None, limit: float | None) -> Iterator[str]:
    if limit is None:
        return
    cost = change.hourly_cost if change else None
    if cost and cost.after > cost.before * (1 + limit) + _ROUNDING:
        rise = f"by {cost.share:.1%}" if cost.share else "from nothing"
        yield f"the cost rises {rise}, and --max-cost-increase is {limit * 100:g}%"
    elif change and change.uncosted_moves:
        pods = counted(change.uncosted_moves, "pod")
        yield f"--max-cost-increase cannot be checked: a size or a price is missing for {pods} that would move"
    elif cost is None:
        yield "--max-cost-increase cannot be checked: no pod has a known cost both before and after; see --prices"


def _over_moves(moved: int, limit: int | None) -> Iterator[str]:
    if limit is not None and moved > limit:
        yield f"{counted(moved, 'pod')} would move, and --max-moves is {limit:,}"

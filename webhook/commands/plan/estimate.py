"""One policy applied to every pod of an inventory."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeVar

from webhook.commands.plan.forecast import Forecast, forecast_of
from webhook.commands.plan.inventory import Inventory, Template
from webhook.commands.plan.lower_bound import lower_bound
from webhook.commands.plan.progress import SILENT, Progress
from webhook.commands.plan.usage import Load, MachineUse, Requests, TierUse, by_tier, machine_uses, tier_use
from webhook.engine.basics.reasons import Reason
from webhook.engine.tiers.policy import Policy
from webhook.engine.tiers.tier import Tier
from webhook.fleet.owners import WorkloadName

_Number = TypeVar("_Number", int, float)


class Trouble(NamedTuple):
    workload: WorkloadName
    pods: int
    reason: Reason
    message: str


@dataclass(frozen=True)
class Estimate:
    policy: Policy
    forecasts: dict[Template, Forecast]
    tiers: dict[str, TierUse]
    """Every declared tier, and the computed ones that some pod needs."""
    machines: dict[str, MachineUse]
    unsteered: dict[Reason, Requests]
    """The pods that get neither a tier nor a machine type, without being unplaceable."""
    unplaceable: list[Trouble]
    warnings: list[Trouble]
    pods: int
    costed: int
    """The pods whose cost is known."""
    lower_bound: float | None

    @property
    def unplaced(self) -> int:
        return sum(trouble.pods for trouble in self.unplaceable)

    @property
    def left_alone(self) -> list[Trouble]:
        """The workloads whose tier would have stranded them, sorted by reason."""
        return sorted((each for each in self.warnings if each.reason.leaves_alone), key=lambda each: each.reason)

    @property
    def not_steered(self) -> int:
        return sum(requests.pods for requests in self.unsteered.values())

    @property
    def nodes(self) -> int | None:
        return _sum_of_known(use.nodes for use in self.tiers.values() if use.requests.pods)

    @property
    def hourly_cost(self) -> float | None:
        tiers = [use.hourly_cost for use in self.tiers.values() if use.requests.pods]
        return _sum_of_known([*tiers, *(use.hourly_cost for use in self.machines.values())])


def estimate(inventory: Inventory, policy: Policy, progress: Progress = SILENT, explained: bool = False) -> Estimate:
    """Estimates what enforcing the policy would do, whatever its mode."""
    counts, enforcing, within = inventory.counts, policy.enforcing(), cache(inventory.snapshot.within)
    forecasts, running = {}, {group.template for group in inventory.groups if group.locations}
    for template in progress.track(counts, "Deciding", len(counts)):
        namespace, snapshot = within(template.namespace)
        forecasts[template] = forecast_of(template, namespace, enforcing, snapshot, explained, template in running)
    load = [(forecasts[template], count) for template, count in counts.items()]
    loads: dict[str, tuple[Tier, Load]] = {name: (tier, ()) for name, tier in policy.tiers.items()} | by_tier(load)
    priced = any(forecast.on_priced_nodes or forecast.on_priced_machine for forecast in forecasts.values())
    unplaced = {template: forecast for template, forecast in forecasts.items() if forecast.unplaced}
    warned = {template: each for template, each in forecasts.items() if each.message and not each.unplaced}
    return Estimate(
        policy,
        forecasts,
        tiers={
            name: tier_use(tier, own, policy.accelerators_in(tier.room), progress)
            for name, (tier, own) in sorted(loads.items())
        },
        machines=machine_uses(load),
        unsteered=_unsteered(load),
        unplaceable=troubles(inventory, unplaced),
        warnings=troubles(inventory, warned),
        pods=counts.total(),
        costed=sum(count for forecast, count in load if forecast.costed),
        lower_bound=lower_bound(load, policy, progress) if priced else None,
    )


def troubles(inventory: Inventory, forecasts: dict[Template, Forecast]) -> list[Trouble]:
    """Groups the forecasts by workload, reason and message, with the most pods first."""
    pods: Counter[tuple[WorkloadName, Reason, str]] = Counter()
    for group in inventory.groups if forecasts else ():
        if forecast := forecasts.get(group.template):
            pods[group.workload, forecast.reason, forecast.message] += group.pods
    return [Trouble(workload, count, reason, message) for (workload, reason, message), count in pods.most_common()]


def _unsteered(load: Load) -> dict[Reason, Requests]:
    loads: dict[Reason, list[tuple[Forecast, int]]] = {}
    for forecast, count in load:
        if not (forecast.tier or forecast.machine or forecast.unplaced):
            loads.setdefault(forecast.reason, []).append((forecast, count))
    return {reason: Requests.of(own) for reason, own in sorted(loads.items())}


def _sum_of_known(amounts: Iterable[_Number | None]) -> _Number | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None

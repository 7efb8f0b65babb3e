"""The few lines at the top of a report."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from webhook.commands.plan.bill import Bill
from webhook.commands.plan.comparison import Comparison
from webhook.commands.plan.estimate import Estimate
from webhook.commands.plan.figures import money, signed, whole
from webhook.commands.plan.report import Report
from webhook.commands.plan.tally import Change
from webhook.commands.plan.trouble import Trouble, pods_in
from webhook.commands.plan.usage import HOURS_A_MONTH
from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import counted, listed
from webhook.fleet.owners import WorkloadName

_UNKNOWN = "unknown"


class Headline(NamedTuple):
    label: str
    value: str
    detail: str = ""
    alarming: bool = False
    leads: bool = False
    """Whether the page shows it before the others."""


class Period(NamedTuple):
    """The time for which a headline gives a cost. Its detail gives the same cost for the other period."""

    name: str
    hours: int
    other_name: str
    other_hours: int

    def value(self, hourly: float) -> str:
        return money(hourly * self.hours)

    def other(self, hourly: float) -> str:
        return f"{money(hourly * self.other_hours)} {self.other_name}"


HOURLY = Period("hourly", 1, "a month", HOURS_A_MONTH)
MONTHLY = Period("monthly", HOURS_A_MONTH, "an hour", 1)


def conclusion(report: Report) -> str:
    gate = report.gate
    found = []
    if pods := pods_in(gate.unplaceable):
        found.append(f"{counted(pods, 'pod')} {'would stop fitting' if report.comparison else 'cannot be placed'}")
    if pods := pods_in(gate.stranded):
        found.append(f"{counted(pods, 'pod')} could not be made again")
    if pods := pods_in(gate.misdirected):
        found.append(f"{counted(pods, 'pod')} would be sent to a tier that does not match the nodes")
    if text := "; ".join([*found, *gate.exceeded]):
        return text[0].upper() + text[1:]
    if not (report.comparison or report.estimate.pods):
        return "There are no pods to plan for"
    passed = "No pod stops fitting" if report.comparison else "No pod is unplaceable"
    placed = (each for each in report.estimate.warnings if not Reason(each.reason).leaves_alone)
    warned = {each.workload for each in (*gate.warnings, *placed)}
    return f"{passed}, but see the warnings on {counted(len(warned), 'workload')}" if warned else passed


def headlines(report: Report, period: Period = HOURLY) -> list[Headline]:
    estimate, bill, comparison = report.estimate, report.bill, report.comparison
    pods = estimate.pods - estimate.system_pods
    return [
        *_counts(report, pods),
        *(_before_the_plan(bill, period, leads=not comparison) if bill else ()),
        _cost(estimate, pods, period),
        *(_saving(bill, pods, period, leads=not comparison) if bill else ()),
        *_lower_bound(estimate, period),
        *_failures(report),
        *_running(report),
        *(_changes(comparison, pods, period) if comparison else ()),
        *_system(report),
    ]


def _in(workloads: Iterable[WorkloadName]) -> str:
    return f"in {counted(len(set(workloads)), 'workload')}"


def _workloads(report: Report, *, system: bool) -> Iterator[WorkloadName]:
    forecasts = report.estimate.forecasts
    return (group.workload for group in report.inventory.groups if forecasts[group.template].is_system == system)


def _counts(report: Report, pods: int) -> Iterator[Headline]:
    estimate = report.estimate
    yield Headline("Pods", whole(pods), _in(_workloads(report, system=False)))
    if passed_over := report.inventory.passed_over:
        detail = f"of kind {listed(sorted(passed_over), 4)}; their pods, if any, are in no figure"
        yield Headline("Objects passed over", whole(sum(passed_over.values())), detail)
    vms = sum(use.pods for use in estimate.machines.values())
    and_vms = f"; {counted(vms, 'peer-pod VM')}" if vms else ""
    if sized := [use for use in estimate.pools.values() if use.nodes]:
        scope = _scope(estimate.tally.pods(lambda each: each.on_known_nodes and not each.is_system), pods)
        noun = "tier" if all(use.tier.name in estimate.steered for use in sized) else "pool"
        yield Headline("Nodes", whole(estimate.nodes), f"in {counted(len(sized), noun)}{scope}{and_vms}")
    else:
        yield Headline("Nodes", _UNKNOWN, f"no pod goes to a tier whose size is known{and_vms}")


def _before_the_plan(bill: Bill, period: Period, *, leads: bool) -> Iterator[Headline]:
    today, repacked = bill.today, bill.repacked
    if today.hourly_cost is None:
        yield Headline(
            "Today", _UNKNOWN, f"{counted(today.nodes, 'node')} without a price; give their types' prices with --prices"
        )
    else:
        scope = f"{today.nodes - len(today.unpriced):,} of " if today.unpriced else ""
        detail = f"{period.other(today.hourly_cost)}, for {scope}the cluster's {counted(today.nodes, 'node')}"
        yield Headline("Today", period.value(today.hourly_cost), detail, leads=leads)
    if repacked and (cost := repacked.hourly_cost) is not None:
        left_out = repacked.pods(lambda each: not (each.costed or each.is_system))
        scope = f", without {counted(left_out, 'unpriced pod')}" if left_out else ""
        detail = f"{period.other(cost)}{scope}, if the same pools were packed tightly; poolfit does not do that"
        yield Headline("Repacked", period.value(cost), detail, leads=leads)


def _cost(estimate: Estimate, pods: int, period: Period) -> Headline:
    label, cost = f"{period.name.capitalize()} cost", estimate.hourly_cost
    if cost is None:
        return Headline(label, _UNKNOWN, "no pod goes where size and price are known", leads=True)
    scope = _scope(estimate.tally.pods(lambda each: each.costed and not each.is_system), pods)
    return Headline(label, period.value(cost), period.other(cost) + scope, leads=True)


def _saving(bill: Bill, pods: int, period: Period, *, leads: bool) -> Iterator[Headline]:
    if cost := bill.change and bill.change.hourly_cost:
        saved = cost.before - cost.after
        share = "" if cost.share is None else f" ({saved / cost.before:.1%})"
        detail = f"{period.other(saved)} against repacked{_shared_scope(cost, pods)}"
        detail += "; the plan costs more" if saved < 0 else ""
        yield Headline("Saving", period.value(saved) + share, detail, leads=leads)


def _lower_bound(estimate: Estimate, period: Period) -> Iterator[Headline]:
    if estimate.lower_bound is not None:
        detail = "no forecast: it cuts pods to fill every node, which no policy can"
        yield Headline("Lower bound", period.value(estimate.lower_bound), detail)


def _failures(report: Report) -> Iterator[Headline]:
    def line(label: str, troubles: list[Trouble], alarming: bool = True) -> Headline:
        return Headline(label, whole(pods_in(troubles)), _in(each.workload for each in troubles), alarming, alarming)

    gate = report.gate
    if unplaceable := report.estimate.unplaceable:
        yield line("Unplaceable", unplaceable, not report.comparison)
    if gate.stranded and not report.comparison:
        yield line("Cannot be made again", gate.stranded)
    if gate.misdirected:
        yield line("Sent to a faulty tier", gate.misdirected)
    if report.comparison:
        lost = [*gate.unplaceable, *gate.stranded]
        mended = sum(move.pods for move in report.comparison.moves if move.origin.unplaced)
        details = [_in(each.workload for each in lost) if lost else "", f"{mended:,} start to fit" if mended else ""]
        yield Headline("Stop fitting", whole(pods_in(lost)), "; ".join(filter(None, details)), bool(lost), leads=True)


def _running(report: Report) -> Iterator[Headline]:
    lines = [line for line in report.running if line.pool and not report.estimate.forecasts[line.template].is_system]
    if running := sum(line.pods for line in lines):
        moving = [line for line in lines if line.moves]
        detail = f"{_in(line.workload for line in moving)}; the cluster has {counted(running, 'pod')}"
        moved = whole(sum(line.pods for line in moving))
        yield Headline("Move from their pool", moved, detail, leads=not report.comparison)


def _changes(comparison: Comparison, pods: int, period: Period) -> Iterator[Headline]:
    yield Headline("Pods that move", whole(comparison.moved), _in(m.workload for m in comparison.moves), leads=True)
    if nodes := comparison.change.nodes:
        detail = f"{whole(nodes.before)} to {whole(nodes.after)}{_shared_scope(nodes, pods)}"
        yield Headline("Change in nodes", signed(whole(nodes.difference)), detail)
    else:
        yield Headline("Change in nodes", _UNKNOWN, "no pod is on nodes of known size under both policies")
    label = f"Change in {period.name} cost"
    if cost := comparison.change.hourly_cost:
        share = "" if cost.share is None else f" ({signed(f'{cost.share:.1%}')})"
        other = f"{signed(money(cost.difference * period.other_hours))} {period.other_name}"
        detail = f"{period.value(cost.before)} to {period.value(cost.after)}, {other}{_shared_scope(cost, pods)}"
        yield Headline(label, signed(period.value(cost.difference)) + share, detail, leads=True)
    else:
        yield Headline(label, _UNKNOWN, "no pod has a known cost under both policies")


def _system(report: Report) -> Iterator[Headline]:
    if pods := report.estimate.system_pods:
        detail = f"{_in(_workloads(report, system=True))}, such as DaemonSets; they are not in the counts above"
        yield Headline("System pods", whole(pods), detail)


def _scope(covered: int, pods: int) -> str:
    return "" if covered == pods else f", for {covered:,} of the pods"


def _shared_scope(change: Change, pods: int) -> str:
    return "" if change.pods == pods else f", for the {counted(change.pods, 'pod')} with a figure on both sides"

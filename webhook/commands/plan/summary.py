"""The few lines at the top of a report."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.commands.plan.comparison import Change, Comparison
from webhook.commands.plan.estimate import Estimate
from webhook.commands.plan.figures import money, monthly, signed, whole
from webhook.commands.plan.report import Report
from webhook.engine.basics.wording import counted, listed

_UNKNOWN = "unknown"


class Headline(NamedTuple):
    label: str
    value: str
    detail: str = ""
    alarming: bool = False
    leads: bool = False
    """Whether the page shows it before the others."""


def conclusion(report: Report) -> str:
    pods = sum(trouble.pods for trouble in report.failures)
    if report.comparison:
        return f"{counted(pods, 'pod')} would stop fitting" if pods else "No pod stops fitting"
    if not report.estimate.pods:
        return "There are no pods to plan for"
    return f"{counted(pods, 'pod')} cannot be placed" if pods else "No pod is unplaceable"


def headlines(report: Report) -> list[Headline]:
    return [
        *_totals(report),
        *_running(report),
        *(_changes(report.comparison, report.estimate.pods) if report.comparison else ()),
    ]


def _totals(report: Report) -> Iterator[Headline]:
    estimate, passed_over = report.estimate, report.inventory.passed_over
    workloads = len({group.workload for group in report.inventory.groups})
    yield Headline("Pods", whole(estimate.pods), f"in {counted(workloads, 'workload')}")
    if estimate.unplaced:
        detail = f"in {counted(len({each.workload for each in estimate.unplaceable}), 'workload')}"
        yield Headline("Unplaceable", whole(estimate.unplaced), detail, not report.comparison, leads=True)
    if passed_over:
        detail = f"of kind {listed(sorted(passed_over), 4)}; their pods, if any, are in no figure"
        yield Headline("Objects passed over", whole(sum(passed_over.values())), detail)
    yield _nodes(estimate)
    cost, bound = estimate.hourly_cost, estimate.lower_bound
    if cost is None or bound is None:
        yield Headline("Hourly cost", _UNKNOWN, "no pod goes where size and price are known", leads=True)
        return
    yield Headline(
        "Hourly cost", money(cost), f"{monthly(cost)} a month{_scope(estimate.costed, estimate.pods)}", leads=True
    )
    gain = f"cost is {cost / bound:.2f}x; at most {1 - min(bound / cost, 1):.0%} to gain" if bound else ""
    yield Headline("Lower bound", money(bound), gain)


def _nodes(estimate: Estimate) -> Headline:
    sized = [use for use in estimate.tiers.values() if use.nodes]
    vms = sum(use.pods for use in estimate.machines.values())
    and_vms = f"; {counted(vms, 'peer-pod VM')}" if vms else ""
    if not sized:
        return Headline("Nodes", _UNKNOWN, f"no pod goes to a tier with allocatable{and_vms}")
    scope = _scope(sum(use.requests.pods for use in sized), estimate.pods)
    return Headline("Nodes", whole(estimate.nodes), f"in {counted(len(sized), 'tier')}{scope}{and_vms}")


def _running(report: Report) -> Iterator[Headline]:
    if running := sum(line.pods for line in report.running if line.pool):
        moving = [line for line in report.running if line.moves]
        workloads = counted(len({line.workload for line in moving}), "workload")
        detail = f"in {workloads}; the cluster has {counted(running, 'pod')}"
        yield Headline("Move from their pool", whole(sum(line.pods for line in moving)), detail, leads=True)


def _changes(comparison: Comparison, pods: int) -> Iterator[Headline]:
    detail = f"in {counted(len({move.workload for move in comparison.moves}), 'workload')}"
    yield Headline("Pods that move", whole(comparison.moved), detail, leads=True)
    mended = sum(move.pods for move in comparison.moves if move.origin.unplaced)
    lost = comparison.newly_unplaced
    yield Headline("Stop fitting", whole(lost), f"{mended:,} start to fit" if mended else "", bool(lost), leads=True)
    if nodes := comparison.nodes:
        detail = f"{whole(nodes.before)} to {whole(nodes.after)}{_shared_scope(nodes, pods)}"
        yield Headline("Change in nodes", signed(whole(nodes.difference)), detail)
    else:
        yield Headline("Change in nodes", _UNKNOWN, "no pod is on nodes of known size under both policies")
    if cost := comparison.hourly_cost:
        share = f" ({signed(f'{cost.difference / cost.before:.1%}')})" if cost.before else ""
        detail = f"{money(cost.before)} to {money(cost.after)}, {signed(monthly(cost.difference))} a month"
        value = signed(money(cost.difference)) + share
        yield Headline("Change in hourly cost", value, detail + _shared_scope(cost, pods), leads=True)
    else:
        yield Headline("Change in hourly cost", _UNKNOWN, "no pod has a known cost under both policies")


def _scope(covered: int, pods: int) -> str:
    return "" if covered == pods else f", for {covered:,} of the pods"


def _shared_scope(change: Change, pods: int) -> str:
    return "" if change.pods == pods else f", for the {counted(change.pods, 'pod')} that both policies account for"

"""The tables that list workloads."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import Protocol, TypeVar

from webhook.commands.plan.comparison import Comparison
from webhook.commands.plan.estimate import Estimate
from webhook.commands.plan.figures import whole
from webhook.commands.plan.report import Report
from webhook.commands.plan.running_pods import Line
from webhook.commands.plan.table import NONE, Table
from webhook.commands.plan.trouble import Trouble, pods_in
from webhook.engine.basics.wording import listed
from webhook.fleet.location import brief
from webhook.fleet.owners import WorkloadName


class _OfWorkload(Protocol):
    @property
    def workload(self) -> WorkloadName: ...


_Item = TypeVar("_Item", bound=_OfWorkload)


def running_table(report: Report, limit: int | None) -> Table:
    def cells(line: Line) -> Sequence[object]:
        target = report.estimate.forecasts[line.template].destination.with_selector
        return line.workload, whole(line.pods), brief(line.pool or NONE), target, "yes" if line.moves else "no"

    headers = ("Workload", "Pods", "Pool now", "Would get", "Moves")
    lines = [line for line in report.running if not report.estimate.forecasts[line.template].is_system]
    table = _listing("In the cluster now", headers, "<><<<", lines, limit, cells)
    return replace(table, flags="-o json --workloads")


def workloads_table(report: Report) -> Table:
    def cells(line: Line) -> Sequence[object]:
        forecast = report.estimate.forecasts[line.template]
        pool = f"{brief(line.pool)}{', moves' * line.moves}" if line.pool else NONE
        return line.workload, whole(line.pods), pool, forecast.destination, forecast.explanation

    lines = list(report.lines())
    return _listing("Workloads", ("Workload", "Pods", "Pool now", "Would get", "Why"), "<><<~", lines, None, cells)


def moves_table(comparison: Comparison, limit: int | None) -> Table:
    headers = ("Workload", "From", "To", "Pods")
    return _listing("Moves", headers, "<<<>", comparison.moves, limit, lambda m: (m.workload, *m.ends, whole(m.pods)))


def left_alone_table(estimate: Estimate, limit: int | None) -> Table:
    """The limit is for each reason, so that a common one hides no other."""
    found = estimate.left_alone
    shown = [each for _, alike in groupby(found, lambda each: each.reason) for each in islice(alike, limit)]
    rows = [[str(each.reason), str(each.workload), whole(each.pods), each.message] for each in shown]
    return Table("Left alone", ("Reason", "Workload", "Pods", "Why"), "<<>~", rows, _left_out(found, shown))


def mistakes_table(misdirected: list[Trouble]) -> Table:
    by_message: dict[str, list[Trouble]] = {}
    for each in misdirected:
        by_message.setdefault(each.message, []).append(each)
    rows = [
        [message, whole(pods_in(own)), listed([*dict.fromkeys(str(each.workload) for each in own)], 2)]
        for message, own in by_message.items()
    ]
    return Table("Mistakes in the policy", ("Mistake", "Pods", "Workloads"), "~>~", rows)


def troubles_table(title: str, troubles: list[Trouble], limit: int | None) -> Table:
    headers = ("Workload", "Pods", "Why")
    return _listing(title, headers, "<>~", troubles, limit, lambda f: (f.workload, whole(f.pods), f.message))


def _listing(
    title: str,
    headers: Sequence[str],
    aligns: str,
    items: Sequence[_Item],
    limit: int | None,
    cells: Callable[[_Item], Sequence[object]],
) -> Table:
    """A workload can have several rows. All of them are shown or none, so that the footer counts workloads."""
    first = set(islice(dict.fromkeys(item.workload for item in items), limit))
    shown = [item for item in items if item.workload in first]
    return Table(title, headers, aligns, [[*map(str, cells(item))] for item in shown], _left_out(items, shown))


def _left_out(items: Iterable[_OfWorkload], shown: Iterable[_OfWorkload]) -> int:
    return len({item.workload for item in items} - {item.workload for item in shown})

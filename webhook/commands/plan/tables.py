"""The tables of a report, as plain text that the terminal, markdown and the page each lay out in their way."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from itertools import groupby, islice
from typing import Protocol, TypeVar

from webhook.commands.plan.bill import Bill
from webhook.commands.plan.comparison import Comparison
from webhook.commands.plan.estimate import Estimate, unsteered
from webhook.commands.plan.figures import MONEY_DECIMALS, cores, gibibytes, money, monthly, percent, signed, whole
from webhook.commands.plan.forecast import NOT_STEERED, UNPLACEABLE, Forecast
from webhook.commands.plan.reasons import IN_WORDS
from webhook.commands.plan.report import Report
from webhook.commands.plan.running_pods import Line
from webhook.commands.plan.teams import adding_up
from webhook.commands.plan.trouble import Trouble, pods_in
from webhook.commands.plan.usage import GPUS, HOURS_A_MONTH, MachineUse, Requests, TierUse
from webhook.engine.basics.reasons import Reason
from webhook.engine.basics.wording import counted, listed, printable, shorten
from webhook.engine.quantity import CPU, MEMORY
from webhook.fleet.location import brief
from webhook.fleet.owners import WorkloadName


class _OfWorkload(Protocol):
    @property
    def workload(self) -> WorkloadName: ...


_Item = TypeVar("_Item", bound=_OfWorkload)
_NONE = "-"
LONGEST_CELL = 600
_MOST_FLOWS = 10
_MOST_FAILURES = 5
_REQUESTS = ("Pods", "Cores", "GiB", "GPUs")
_USAGE = ("CPU %", "Mem %", "GPU %", "Hourly", "Monthly")


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    aligns: str
    """A character for each column: < for names, > for figures, and ~ for sentences, which may wrap."""
    rows: list[list[str]]
    more: int = 0
    """How many were left out, of what `unit` names."""
    unit: str = "workload"
    alarming: bool = False
    flags: str = "-o json"

    @property
    def footer(self) -> str:
        return f"and {self.rest}; {self.flags} has them all" if self.more else ""

    @property
    def rest(self) -> str:
        return counted(self.more, f"more {self.unit}")


def tables(report: Report, limit: int | None, every_workload: bool = False) -> list[Table]:
    """`limit` is the most workloads in a table."""
    estimate, comparison = report.estimate, report.comparison
    found = [*_costs(report), _unsteered(estimate), _teams(report)]
    found.append(_workloads(report) if every_workload else _running(report, limit))
    if comparison:
        found.append(_before_and_after(comparison, estimate))
        if limit is not None and len(comparison.moves) > limit:
            found.append(_flows("Moves in all", comparison.flows(), limit))
        found.append(_moves(comparison, limit))
    found += _failures(report, limit)
    if comparison:
        new = set(comparison.newly_unplaceable)
        found.append(_troubles("Unplaceable under both", [f for f in estimate.unplaceable if f not in new], limit))
    found.append(_left_alone(estimate, limit))
    alone = set(estimate.left_alone)
    found.append(_troubles("Placed with a warning", [f for f in estimate.warnings if f not in alone], limit))
    found.append(_troubles("Warnings about the cluster", report.gate.warnings, limit))
    return _tidied([*found, _system(estimate)])


def page_sections(report: Report) -> dict[str, list[Table]]:
    """The page has its own table of workloads, so these are mostly totals."""
    estimate, comparison = report.estimate, report.comparison
    moving: Counter[tuple[str, str]] = Counter()
    for line in filter(lambda line: line.moves, report.running):
        moving[brief(line.pool or ""), estimate.forecasts[line.template].destination.with_selector] += line.pods
    sections = {
        "failures": _failures(report, _MOST_FAILURES),
        "moves": [_flows("Moves between the policies", comparison.flows(), _MOST_FLOWS)] if comparison else [],
        "tiers": _costs(report),
        "totals": [
            *([_before_and_after(comparison, estimate)] if comparison else []),
            _flows("Moves from the pools of today", moving.most_common(), _MOST_FLOWS),
            _reasons(report),
            _unsteered(estimate),
        ],
        "teams": [_teams(report)],
        "system": [_system(estimate)],
    }
    return {name: _tidied(own) for name, own in sections.items()}


def _costs(report: Report) -> list[Table]:
    return [_tiers(report.estimate), _machines(report.estimate), _extras(report.bill)]


def _failures(report: Report, limit: int | None) -> list[Table]:
    gate = report.gate
    found = [
        _mistakes(gate.misdirected),
        _troubles("Stop fitting" if report.comparison else "Unplaceable", gate.unplaceable, limit),
        _troubles("Cannot be made again", gate.stranded, limit),
    ]
    return [replace(table, alarming=True) for table in found]


def _mistakes(misdirected: list[Trouble]) -> Table:
    by_message: dict[str, list[Trouble]] = {}
    for each in misdirected:
        by_message.setdefault(each.message, []).append(each)
    rows = [
        [message, whole(pods_in(own)), listed([*dict.fromkeys(str(each.workload) for each in own)], 2)]
        for message, own in by_message.items()
    ]
    return Table("Mistakes in the policy", ("Mistake", "Pods", "Workloads"), "~>~", rows)


def _extras(bill: Bill | None) -> Table:
    rows = [
        [each.state.value, whole(each.pods), _unless_zero(each.uncosted), *map(signed, _money(each.hourly_cost))]
        for each in (bill.extras if bill else ())
        if each.hourly_cost is not None
    ]
    headers = ("Verdict", "Pods", "Uncosted", "Hourly", "Monthly")
    return Table("What running pods cost over their own tier", headers, "<>>>>", rows)


def _money(hourly: float | None) -> list[str]:
    return [money(hourly), monthly(hourly)]


def _reasons(report: Report) -> Table:
    pods: Counter[tuple[bool, Reason]] = Counter()
    for template, count in report.inventory.counts.items():
        forecast = report.estimate.forecasts[template]
        if not forecast.is_system:
            pods[forecast.unplaced, forecast.reason] += count
    worst_first = sorted(pods.items(), key=lambda item: (not item[0][0], not item[0][1].leaves_alone, -item[1]))
    rows = [
        [f"{'unplaceable: ' * unplaced}{IN_WORDS.get(reason, reason)}", reason.value, whole(count)]
        for (unplaced, reason), count in worst_first
    ]
    return Table("Reasons", ("Why", "Code", "Pods"), "~<>", rows)


def _teams(report: Report) -> Table:
    teams, total = report.teams, report.estimate.hourly_cost
    hours = adding_up([team.hourly_cost for team in teams], total, MONEY_DECIMALS)
    a_month = [team.hourly_cost and team.hourly_cost * HOURS_A_MONTH for team in teams]
    months = adding_up(a_month, total and total * HOURS_A_MONTH, MONEY_DECIMALS)
    rows = [
        [team.name or "(no label)", *_requests(team.requests), _unless_zero(team.uncosted), money(hour), money(month)]
        for team, hour, month in zip(teams, hours, months, strict=True)
    ]
    if teams:
        everyone = Requests(*map(sum, zip(*(astuple(team.requests) for team in teams), strict=True)))
        uncosted = _unless_zero(sum(team.uncosted for team in teams))
        rows.append(["(total)", *_requests(everyone), uncosted, money(total), monthly(total)])
    headers = ("Value" if report.group_by and report.group_by.label else "Namespace", *_REQUESTS)
    return Table(f"Cost by {report.group_by}", (*headers, "Uncosted", "Hourly", "Monthly"), "<" + ">" * 7, rows)


def _running(report: Report, limit: int | None) -> Table:
    def cells(line: Line) -> Sequence[object]:
        target = report.estimate.forecasts[line.template].destination.with_selector
        return line.workload, whole(line.pods), brief(line.pool or _NONE), target, "yes" if line.moves else "no"

    headers = ("Workload", "Pods", "Pool now", "Would get", "Moves")
    lines = [line for line in report.running if not report.estimate.forecasts[line.template].is_system]
    table = _listing("In the cluster now", headers, "<><<<", lines, limit, cells)
    return replace(table, flags="-o json --workloads")


def _workloads(report: Report) -> Table:
    def cells(line: Line) -> Sequence[object]:
        forecast = report.estimate.forecasts[line.template]
        pool = f"{brief(line.pool)}{', moves' * line.moves}" if line.pool else _NONE
        return line.workload, whole(line.pods), pool, forecast.destination, forecast.explanation

    lines = list(report.lines())
    return _listing("Workloads", ("Workload", "Pods", "Pool now", "Would get", "Why"), "<><<~", lines, None, cells)


def _tiers(estimate: Estimate) -> Table:
    """The pools that are no tier come last."""
    rows = [
        [
            brief(name),
            *_requests(use.requests),
            _unless_zero(use.staying),
            whole(use.nodes),
            *_usage(use, use.requests.gpus),
        ]
        for name, use in sorted(estimate.pools.items(), key=lambda item: item[0] not in estimate.steered)
    ]
    return Table("Tiers", ("Tier", *_REQUESTS, "Not steered", "Nodes", *_USAGE), "<" + ">" * 11, rows)


def _machines(estimate: Estimate) -> Table:
    rows = [[name, *_requests(use.requests), *_usage(use, use.vm_size.gpus)] for name, use in estimate.machines.items()]
    return Table("Machine types, one VM a pod", ("Type", *_REQUESTS, *_USAGE), "<" + ">" * 9, rows)


def _unsteered(estimate: Estimate) -> Table:
    load = ((estimate.forecasts[each.template], each.pods) for each in estimate.batches)
    found = unsteered(entry for entry in load if not entry[0].is_system)
    rows = [[IN_WORDS.get(reason, reason), *_requests(requests)] for reason, requests in found.items()]
    return Table("Not steered", ("Why", *_REQUESTS), "<>>>>", rows)


def _system(estimate: Estimate) -> Table:
    loads: dict[str, list[tuple[Forecast, int]]] = {}
    for template, _, pods in estimate.batches:
        if (forecast := estimate.forecasts[template]).is_system:
            kind = "DaemonSet and static pods" if template.is_per_node else f"others in {template.namespace}"
            loads.setdefault(kind, []).append((forecast, pods))
    rows = [[kind, *_requests(Requests.of(load))] for kind, load in sorted(loads.items())]
    return Table("System pods", ("Which", *_REQUESTS), "<>>>>", rows)


def _requests(requests: Requests) -> list[str]:
    return [whole(requests.pods), cores(requests.cpu), gibibytes(requests.memory), _unless_zero(requests.gpus)]


def _unless_zero(count: int) -> str:
    return whole(count) if count else _NONE


def _usage(use: TierUse | MachineUse, gpus: int) -> list[str]:
    shares = use.utilisation
    gpu_share = percent(shares.get(GPUS)) if gpus or GPUS in shares else _NONE
    return [percent(shares.get(CPU)), percent(shares.get(MEMORY)), gpu_share, *_money(use.hourly_cost)]


def _before_and_after(comparison: Comparison, after: Estimate) -> Table:
    before = comparison.before
    old, new = _figures_by_name(before), _figures_by_name(after)
    idle = ("0", "0", money(0))
    rows = [
        [key[1], *(f"{a} -> {b}" if a != b else a for a, b in zip(old.get(key, idle), new.get(key, idle), strict=True))]
        for key in sorted(old | new)
        if old.get(key) != new.get(key)
    ]
    for destination, was, now in (
        (NOT_STEERED, before.in_no_pool, after.in_no_pool),
        (UNPLACEABLE, before.unplaced, after.unplaced),
    ):
        if was != now:
            rows.append([destination, f"{was:,} -> {now:,}", _NONE, _NONE])
    nodes = "Nodes or VMs" if before.machines or after.machines else "Nodes"
    return Table("Before and after", ("Destination", "Pods", nodes, "Hourly"), "<>>>", rows)


def _flows(title: str, flows: Sequence[tuple[tuple[str, str], int]], limit: int) -> Table:
    rows = [[*ends, whole(pods)] for ends, pods in flows[:limit]]
    return Table(title, ("From", "To", "Pods"), "<<>", rows, len(flows) - len(rows), "route")


def _moves(comparison: Comparison, limit: int | None) -> Table:
    headers = ("Workload", "From", "To", "Pods")
    return _listing("Moves", headers, "<<<>", comparison.moves, limit, lambda m: (m.workload, *m.ends, whole(m.pods)))


def _left_alone(estimate: Estimate, limit: int | None) -> Table:
    """The limit is for each reason, so that a common one hides no other."""
    found = estimate.left_alone
    shown = [each for _, alike in groupby(found, lambda each: each.reason) for each in islice(alike, limit)]
    rows = [[str(each.reason), str(each.workload), whole(each.pods), each.message] for each in shown]
    return Table("Left alone", ("Reason", "Workload", "Pods", "Why"), "<<>~", rows, _left_out(found, shown))


def _figures_by_name(estimate: Estimate) -> dict[tuple[bool, str], tuple[str, str, str]]:
    """The key's flag marks a machine type, so that those sort after the tiers and may share a name with one."""
    figures = {
        (False, name): (whole(use.requests.pods), whole(use.nodes), money(use.hourly_cost))
        for name, use in estimate.pools.items()
    }
    for name, use in estimate.machines.items():
        figures[True, name] = (whole(use.pods), whole(use.pods), money(use.hourly_cost))
    return figures


def _troubles(title: str, troubles: list[Trouble], limit: int | None) -> Table:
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


def _tidied(found: Iterable[Table]) -> list[Table]:
    """Drops empty tables and columns, and makes users' text safe to print."""
    tidy = []
    for table in found:
        if kept := [at for at in range(len(table.headers)) if any(row[at] != _NONE for row in table.rows)]:
            headers, aligns = [table.headers[at] for at in kept], "".join(table.aligns[at] for at in kept)
            rows = [[printable(shorten(row[at], LONGEST_CELL)) for at in kept] for row in table.rows]
            tidy.append(replace(table, headers=headers, aligns=aligns, rows=rows))
    return tidy

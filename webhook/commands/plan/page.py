"""A report as one HTML file that needs no network. Only this module needs the `report` extra."""

import base64
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from webhook import __version__
from webhook.commands.plan.bars import bar_charts, colours_of
from webhook.commands.plan.dots import dots_of
from webhook.commands.plan.report import Report
from webhook.commands.plan.roster import all_lines
from webhook.commands.plan.scatter import scatter
from webhook.commands.plan.summary import headlines, verdict
from webhook.commands.plan.tables import LONGEST_CELL, leading_totals, other_totals
from webhook.engine.basics.wording import printable, shorten
from webhook.fleet.location import brief

_BATCH = 5000
_UNPLACEABLE, _MOVES, _WARNED, _FINE = range(4)
"""The order of the table's rows."""


def as_page(report: Report, subject: str) -> bytes:
    environment = Environment(
        loader=PackageLoader("webhook.commands.plan"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    dots = dots_of(report.inventory, report.estimate)
    page = environment.get_template("page.html").render(
        version=__version__,
        subject=printable(subject),
        verdict=verdict(report),
        failed=bool(report.failures),
        headlines=sorted(headlines(report), key=lambda line: not line.leads),
        leading=leading_totals(report),
        others=other_totals(report),
        charts=bar_charts(report),
        scatter=scatter(dots, colours_of(report.estimate)) if dots else None,
        merged=any(dot.merged for dot in dots),
        has_pools=bool(report.running),
        has_old=bool(report.comparison),
        notes=map(printable, report.notes()),
        workloads=_packed(_workloads(report)),
        plotly=_packed([get_plotlyjs().encode()]),
    )
    return page.encode()


def _packed(chunks: Iterable[bytes]) -> str:
    """So that a page with all 150,000 workloads of a cluster can still be sent by mail."""
    packer = zlib.compressobj(level=2)
    return base64.b64encode(b"".join([*map(packer.compress, chunks), packer.flush()])).decode()


def _workloads(report: Report) -> Iterator[bytes]:
    """Lines of JSON, each with a batch of rows and the verdicts to which those point."""
    lines, forecasts = all_lines(report.inventory, report.running), report.estimate.forecasts
    old = report.comparison.before.forecasts if report.comparison else None
    while batch := list(islice(lines, _BATCH)):
        verdicts = []
        numbers: dict[object, int] = {}
        for key in dict.fromkeys(line[1:] for line in batch):
            template, pods, pool, moves = key
            forecast, numbers[key] = forecasts[template], len(numbers)
            target = forecast.destination
            origin = old[template].destination if old else target
            has_selectors = origin != target and str(origin) == str(target)
            rank = (
                _UNPLACEABLE
                if forecast.unplaced
                else _MOVES
                if moves or origin != target
                else _WARNED
                if forecast.message
                else _FINE
            )
            was = "" if origin == target else origin.with_selector if has_selectors else str(origin)
            now = target.with_selector if moves or has_selectors else str(target)
            verdicts.append(
                (
                    rank,
                    pods,
                    printable(brief(pool)) if pool else "",
                    was,
                    now,
                    forecast.reason,
                    printable(shorten(forecast.explanation, LONGEST_CELL)),
                )
            )
        names = [printable(shorten(str(line.workload), LONGEST_CELL)) for line in batch]
        yield msgspec.json.encode((names, [numbers[line[1:]] for line in batch], verdicts)) + b"\n"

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
from webhook.commands.plan.comparison import Move
from webhook.commands.plan.dots import dots_of
from webhook.commands.plan.report import Report
from webhook.commands.plan.running_pods import Line, all_lines
from webhook.commands.plan.scatter import scatter
from webhook.commands.plan.summary import conclusion, headlines
from webhook.commands.plan.tables import LONGEST_CELL, leading_totals, other_totals
from webhook.engine.basics.wording import printable, shorten
from webhook.fleet.location import brief

_BATCH = 5000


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
        verdict=conclusion(report),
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
    """Compresses data for the page, so that one with 150,000 workloads can still be sent by mail."""
    packer = zlib.compressobj(level=2)
    return base64.b64encode(b"".join([*map(packer.compress, chunks), packer.flush()])).decode()


def _workloads(report: Report) -> Iterator[bytes]:
    """Yields lines of JSON. Each has a batch of workloads, and the distinct rows of cells to which those point."""
    lines = all_lines(report.inventory, report.running)
    while batch := list(islice(lines, _BATCH)):
        distinct = {line[1:]: line for line in batch}
        numbers = {key: number for number, key in enumerate(distinct)}
        names = [printable(shorten(str(line.workload), LONGEST_CELL)) for line in batch]
        rows = [_cells(line, report) for line in distinct.values()]
        yield msgspec.json.encode((names, [numbers[line[1:]] for line in batch], rows)) + b"\n"


def _cells(line: Line, report: Report) -> tuple[object, ...]:
    forecast = report.estimate.forecasts[line.template]
    target = forecast.destination
    origin = report.comparison.before.forecasts[line.template].destination if report.comparison else target
    was, now = Move(line.workload, origin, target, line.pods).ends if origin != target else ("", str(target))
    # The table shows the unplaceable first, then pods that move, then those with a warning.
    rank = [forecast.unplaced, line.moves or origin != target, bool(forecast.message), True].index(True)
    pool, why = printable(brief(line.pool or "")), printable(shorten(forecast.explanation, LONGEST_CELL))
    return rank, line.pods, pool, was, target.with_selector if line.moves else now, forecast.reason, why

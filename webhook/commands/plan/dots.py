"""The pods as dots on a plane of CPU and memory, few enough for a browser to draw and to hover over."""

from dataclasses import dataclass
from math import log2

from webhook.commands.plan.estimate import Estimate
from webhook.commands.plan.inventory import Inventory
from webhook.engine.quantity import CPU, MEMORY
from webhook.fleet.owners import WorkloadName

MOST_DOTS = 3000
_GRAINS = (32, 24, 16, 12, 8, 6, 4, 3, 2, 1, 0.5)  # Grid cells for each doubling of a request, finest first.


@dataclass(slots=True)
class Dot:
    series: str
    cpu: int
    memory: int
    pods: int
    example: WorkloadName
    merged: bool = False
    """Whether it also stands for pods of nearly this size."""


def dots_of(inventory: Inventory, estimate: Estimate) -> list[Dot]:
    """A dot for each size and destination. Where those are too many, neighbours of one destination merge."""
    exact: dict[tuple[str, int, int], Dot] = {}
    for workload, template, pods, *_ in inventory.groups:
        forecast = estimate.forecasts[template]
        series = forecast.tier.name if forecast.tier else str(forecast.destination)
        key = (series, forecast.demand.size.get(CPU, 0), forecast.demand.size.get(MEMORY, 0))
        if dot := exact.get(key):
            dot.pods += pods
        else:
            exact[key] = Dot(*key, pods, workload)
    dots = list(exact.values())
    for grain in _GRAINS:
        if len(dots) <= MOST_DOTS:
            break
        dots = _merged(dots, grain)
    return dots


def _merged(dots: list[Dot], grain: float) -> list[Dot]:
    cells: dict[tuple[str, int, int], Dot] = {}
    for dot in dots:
        cell = (dot.series, _cell(dot.cpu, grain), _cell(dot.memory, grain))
        if (first := cells.setdefault(cell, dot)) is not dot:
            first.pods += dot.pods
            first.merged = True
    return list(cells.values())


def _cell(amount: int, grain: float) -> int:
    return int(grain * log2(amount)) if amount else -1

"""The page's plot of pods by size, as a figure for plotly.js."""

from html import escape
from math import ceil, floor, log2, sqrt
from typing import Any

from webhook.commands.plan.dots import Dot
from webhook.commands.plan.forecast import UNPLACEABLE
from webhook.engine.basics.wording import counted, printable, shorten
from webhook.engine.quantity import CPU, MEMORY, MIB, format_amount

_Json = dict[str, Any]
_GRID = "rgba(128, 140, 155, 0.25)"
_CLEAR = "rgba(0, 0, 0, 0)"  # The page's own background shows through, light or dark.


def _plain(text: object) -> str:
    """plotly.js reads some tags, links among them, in every label."""
    return escape(printable(shorten(str(text), 150)), quote=False)


def scatter(dots: list[Dot], colours: dict[str, str]) -> _Json:
    x_axis, no_cpu = _log_axis(CPU, "CPU request", [dot.cpu for dot in dots], 1000)
    y_axis, no_memory = _log_axis(MEMORY, "Memory request", [dot.memory for dot in dots], MIB)
    most = max(dot.pods for dot in dots)
    widest = 8 if most == 1 else 34 if len(dots) < 500 else 11
    traces = []
    for series, colour in colours.items():
        if not (own := sorted((dot for dot in dots if dot.series == series), key=lambda dot: -dot.pods)):
            continue
        marker = {
            "color": colour,
            "opacity": 0.75,
            "symbol": "x" if series == UNPLACEABLE else "circle",
            "size": [round(max(widest * sqrt(dot.pods / most), 7 if len(dots) < 500 else 4), 1) for dot in own],
            "line": {"width": 0.5, "color": _GRID},
        }
        points = {"x": [dot.cpu or no_cpu for dot in own], "y": [dot.memory or no_memory for dot in own]}
        hover = {"hovertext": [_describe(dot) for dot in own], "hoverinfo": "text"}
        traces.append({"type": "scatter", "mode": "markers", "name": series, "marker": marker} | points | hover)
    layout = {
        "height": 440,
        "margin": {"l": 10, "r": 24, "t": 10, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 12},
        "showlegend": False,  # The page has its own legend, in which long names wrap.
        "hovermode": "closest",
        "paper_bgcolor": _CLEAR,
        "plot_bgcolor": _CLEAR,
    }
    return {"data": traces, "layout": layout | {"xaxis": x_axis, "yaxis": y_axis}}


def _describe(dot: Dot) -> str:
    size = f"cpu {format_amount(CPU, dot.cpu)}, memory {format_amount(MEMORY, dot.memory)}"
    example = f"{'such as ' if dot.pods > 1 else ''}{_plain(dot.example)}"
    return f"<b>{_plain(dot.series)}</b>: {counted(dot.pods, 'pod')}<br>{'about ' * dot.merged}{size}<br>{example}"


def _log_axis(resource: str, title: str, amounts: list[int], unit: int) -> tuple[_Json, float]:
    """Returns the axis, and the position that stands for a request of zero, which has no logarithm."""
    positive = [amount for amount in amounts if amount] or [unit]
    low, high = floor(log2(min(positive) / unit)), ceil(log2(max(positive) / unit))
    ticks = [unit * 2.0**power for power in range(low, high + 1, 1 + (high - low) // 12)]
    labels = [format_amount(resource, round(tick)) for tick in ticks]
    nothing = ticks[0] / 2
    axis = {"tickvals": [nothing, *ticks], "ticktext": ["none" if 0 in amounts else "", *labels]}
    return {
        "type": "log",
        "title": {"text": title, "standoff": 12},
        "gridcolor": _GRID,
        "automargin": True,
        **axis,
    }, nothing

"""A figure on the scales and within the limits that the user chose."""

from dataclasses import replace
from typing import Any

import numpy as np

from gdexp.config.style import Style
from gdexp.errors import GdexpError
from gdexp.text import number
from gdexp.views.figures.plot import Figure, axis, padded

_MARGIN = 0.05  # This share of an axis is left free at an end that the user left open.
_OF_ONE_SCALE = "range", "tickformat", "exponentformat", "tickvals", "ticktext"
Span = tuple[float, float]
Limits = tuple[tuple[float | None, float | None] | None, ...]  # of the x-axis and the y-axis
OPEN: Limits = None, None


def within(spans: list[Span], limits: Limits) -> list[Span]:
    """The spans over which to compute a figure's background, with the user's ends for theirs."""
    found = []
    for (first, last), ends in zip(spans, limits, strict=False):
        low, high = ends or (None, None)
        span = first if low is None else low, last if high is None else high
        found.append(span if span[0] < span[1] else (first, last))  # `framed` refuses the latter.
    return found


def framed(figure: Figure, name: str, style: Style) -> Figure:
    """`name` is the figure's, for the error if it cannot be drawn so."""
    axes = {
        f"{side}axis": _axis(figure, name, side, scale, limits)
        for side, scale, limits in (
            ("x", style.xscale, style.xlim),
            ("y", style.yscale, style.ylim),
        )
        if scale or limits
    }
    return replace(figure, layout=figure.layout | axes)


def _axis(figure: Figure, name: str, side: str, scale: str | None, limits: Any) -> dict[str, Any]:
    old: dict[str, Any] = figure.layout[f"{side}axis"]
    if old["type"] == "category" or (old["type"] == "linear" and "ticktext" in old):
        raise GdexpError(
            f"The {side}-axis of {name} lists settings, so it takes no scale and no limits. Leave "
            f"out report.{side}scale and report.{side}lim, or choose other report.figures."
        )
    values = np.concatenate([np.array(trace[side], float) for trace in figure.traces])
    values, log = values[np.isfinite(values)], (scale or old["type"]) == "log"
    low, high = limits or (None, None)
    if log and any(end is not None and end <= 0 for end in (low, high)):
        raise GdexpError(
            f"The {side}-axis of {name} has a log scale, so report.{side}lim must lie above 0. "
            f"Change the limits, or add report.{side}scale=linear."
        )
    if log and old["type"] != "log" and (values.min() if low is None else values.max()) <= 0:
        raise GdexpError(
            f"The {side}-axis of {name} has values down to {number(values.min())}, which a log "
            f"scale cannot show. Use report.{side}scale=linear, or a report.{side}lim above 0."
        )
    values = values[values > 0] if log else values
    if log != (old["type"] == "log"):
        kept = {key: value for key, value in old.items() if key not in _OF_ONE_SCALE}
        old = kept | axis("", log) | {"title": old["title"]}
    if not limits:
        return old
    # Plotly gives the range of a log axis in powers of ten.
    usual = old.get("range") or padded(np.log10(values) if log else values, _MARGIN)
    ends = [
        default if end is None else float(np.log10(end) if log else end)
        for end, default in zip(limits, usual, strict=True)
    ]
    first, last = np.power(10.0, usual) if log else usual
    if ends[0] >= usual[1] or ends[1] <= usual[0]:
        raise GdexpError(
            f"report.{side}lim leaves nothing of {name}, whose {side}-axis runs from "
            f"{number(first, 3)} to {number(last, 3)}. Choose limits that overlap that."
        )
    return old | {"range": ends}

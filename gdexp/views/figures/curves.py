"""The figure of the gap against the work done."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gdexp.store.curves import thinned
from gdexp.views.figures.plot import INK, SYMBOLS, Figure, Trace, axis, scatter, text

_ACROSS = {"step": "iterations", "epoch": "passes over the data", "seconds": "seconds"}
_MOST_BOLD = 16


class Series(NamedTuple):
    """One setting of one method."""

    name: str
    color: str
    dash: str
    statuses: list[str]  # of its seeds, the typical one first
    curves: list[dict[str, Any]]  # one for each seed
    floor: float | None  # of its noise, as theory predicts it


class _Line(NamedTuple):
    series: Series
    x: Any
    ys: Any  # one row for each seed


def descent(shown: list[Series], across: str | None = None) -> Figure | None:
    """`across` is a column of the curves. By default that is the step, if a step is a pass."""
    curves = [curve for series in shown for curve in series.curves]
    if not curves or (across and not all(across in curve for curve in curves)):
        return None
    by_steps = all(curve["epoch"][-1] == curve["step"][-1] for curve in curves)
    across = across or ("step" if by_steps else "epoch")
    up = "gap" if all("gap" in curve for curve in curves) else "loss"
    lines = [_Line(series, *_over_seeds(series.curves, across, up)) for series in shown]
    few, ends = len(lines) <= _MOST_BOLD, [line.x[-1] for line in lines]
    if log_x := max(ends) > 0 and (not by_steps or not few or max(ends) > 20 * min(ends)):
        earliest = min(map(_first_move, lines))
        lines = [_held(line, earliest) for line in lines]

    # A diverged run leaves through the top, instead of flattening the others.
    heights = np.concatenate([line.ys.ravel() for line in lines])
    ceilings = (
        1000 * line.ys[0, 0] if "diverged" in line.series.statuses else line.ys.max()
        for line in lines
    )
    top, bottom = min(heights.max(), max(ceilings)), -math.inf
    if log_y := bool(top > 0 and (heights >= 0).all()):
        bottom = max(heights[heights > 0].min() / (1 if heights.all() else 100), top * 1e-20)
        lines = [line._replace(ys=np.maximum(line.ys, bottom)) for line in lines]

    listed = {*range(0, len(lines), 1 if few else math.ceil(len(lines) / 10)), len(lines) - 1}
    traces = [t for i, line in enumerate(lines) for t in _traces(line, top, few, i in listed)]
    theory = _theory(curves, across, log_x) if len(curves) <= _MOST_BOLD else []
    floors = [_floor(line) for line in lines if few and line.series.floor and len(line.x) > 1]
    remarks = {
        "Each curve ends in a mark for its status.": True,
        "Lines are medians over seeds, and bands their range.": len(curves) > len(lines),
        "Black dots are the closed form, from the Hessian's spectrum.": theory,
        "Level dashes are the noise floors that theory predicts.": floors,
        "A curve that reaches 0, or all but, ends at the bottom.": heights.min() < bottom,
    }
    layout = {
        "xaxis": axis(_ACROSS[across], log_x),
        "yaxis": axis(
            "J − J*" if up == "gap" else "J", log_y, (bottom / 3, top * 3) if log_y else None
        ),
    }
    title = "The gap to the optimum" if up == "gap" else "The loss"
    title += " against time" if across == "seconds" else ""
    caption = " ".join(remark for remark, applies in remarks.items() if applies)
    return Figure(title, caption, traces + theory + floors, layout)


def _traces(line: _Line, top: float, bold: bool, listed: bool) -> Iterator[Trace]:
    """A setting's band, its median, and the mark at its end."""
    (name, color, dash, statuses, *_), x, ys = line
    group: dict[str, Any] = {"legendgroup": text(name), "showlegend": False}
    if len(ys) > 1:
        outline = np.append(x, x[::-1]), np.append(ys.max(axis=0), ys.min(axis=0)[::-1])
        band: dict[str, Any] = {"fill": "toself", "fillcolor": f"{color}30", "hoverinfo": "skip"}
        yield scatter(*outline, "", color, "none", **group | band)
    y, status = np.median(ys, axis=0), statuses[0]
    note = f" ({status})" if set(statuses) == {status} != {"converged"} else ""
    style: dict[str, Any] = {
        "showlegend": listed,
        "line": {"width": 3 if bold else 1.5, "dash": dash},
    }
    yield scatter(x, y, name + note, color, **group | style)
    last = int((y > top).argmax()) if (y > top).any() else -1
    marker = {"symbol": SYMBOLS[status], "size": 12 if bold else 7}
    yield scatter(x[last], min(y[last], top), status, color, "markers", marker=marker, **group)


def _floor(line: _Line) -> Trace:
    style: dict[str, Any] = {"line": {"dash": "dash", "width": 1.3}, "showlegend": False}
    heights = [line.series.floor] * 2
    return scatter(line.x[[1, -1]], heights, "predicted floor", line.series.color, **style)


def _theory(curves: list[dict[str, Any]], across: str, log_x: bool) -> list[Trace]:
    style: dict[str, Any] = {
        "line": {"dash": "dot", "width": 1.3},
        "legendgroup": "theory",
        "hoverinfo": "skip",
    }
    traces: list[Trace] = []
    kept = slice(1 if log_x else 0, None)  # A log axis has no place for step 0.
    for curve in map(thinned, curves):
        if "predicted_gap" in curve and across != "seconds":
            x, y = curve[across][kept], curve["predicted_gap"][kept]
            traces.append(scatter(x, y, "exact theory", INK, showlegend=not traces, **style))
    return traces


def _over_seeds(curves: list[dict[str, Any]], across: str, up: str) -> tuple[Any, Any]:
    """One x, and each seed's y on it. A run that has ended keeps its last value."""
    x = thinned(max(curves, key=lambda curve: curve[across][-1]))[across]
    return x.astype(float), np.array([np.interp(x, curve[across], curve[up]) for curve in curves])


def _first_move(line: _Line) -> float:
    """Where a log axis should start for it: a little before the gap has changed by a fifth."""
    moved = np.abs(line.ys - line.ys[:, :1]).max(axis=0) > 0.2 * np.abs(line.ys[:, 0]).max()
    first = line.x[line.x > 0].min(initial=math.inf)
    return float(max(first, line.x[moved.argmax()] / 3))


def _held(line: _Line, earliest: float) -> _Line:
    """A log axis has no 0, so show a method waiting at its start until its first step.

    Where that step was not recorded, the line leads straight from the start to the next point.
    """
    has_first_step = any(1 in curve["step"][:2] for curve in line.series.curves)
    first = line.x[1] if has_first_step else earliest
    x, ys = np.concatenate([[0, first], line.x[1:]]), np.hstack([line.ys[:, :1], line.ys])
    shown = slice(max(int(np.searchsorted(x, earliest)) - 1, 0), None)
    return line._replace(x=np.maximum(x[shown], earliest), ys=ys[:, shown])

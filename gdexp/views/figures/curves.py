"""The figure of the gap against the work done."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gdexp.store.curves import thinned
from gdexp.views.figures.plot import INK, SYMBOLS, Figure, Trace, axis, padded, scatter, text

_X_TITLES = {"step": "iterations", "epoch": "passes over the data", "seconds": "seconds"}
_MOST_BOLD = 16  # Beyond the palette's size, lines are drawn thin and only some are in the legend.
_LEGEND_OF_MANY = 10  # About so many of them are then listed.
_MOST_LENGTH_RATIO = 20  # On a linear axis, a run that is this much shorter would be a sliver.
_DIVERGED_HEADROOM = 1000  # A diverged run is followed until it has grown by this factor.
_ZERO_BELOW_LEAST = 100  # On a log axis, 0 is drawn this factor below the least positive value.
_SMALLEST_SHARE = 1e-20  # Values below this share of the top are rounding, and drawn at the bottom.
_VISIBLE_CHANGE = 0.2  # On a log axis, a curve looks level until it has changed by this share.
_MARGIN = 3  # This factor is left free at the ends of a log axis.


class Series(NamedTuple):
    """The curves of one setting of one method, with one curve for each seed."""

    name: str
    color: str
    dash: str
    statuses: list[str]  # the typical seed's status, followed by every seed's
    curves: list[dict[str, Any]]
    floor: float | None  # the noise floor that theory predicts


class _Line(NamedTuple):
    series: Series
    x: Any
    ys: Any  # one row for each seed


def descent(
    shown: list[Series],
    x_column: str | None = None,
    xscale: str | None = None,
    yscale: str | None = None,
) -> Figure | None:
    """The gap, or else the loss, against a column of the curves. None if there is nothing to draw.

    By default that column is the step if each step is a pass over the data, and else the epoch.
    """
    counted = [series for series in shown if not any(map(_is_uncounted, series.curves))]
    x_column = x_column or (None if counted else "step")
    left_out = 0 if x_column in ("step", "seconds") else len(shown) - len(counted)
    shown = counted if left_out else shown
    curves = [curve for series in shown for curve in series.curves]
    if not curves or (x_column and not all(x_column in curve for curve in curves)):
        return None
    by_steps = all(curve["epoch"][-1] == curve["step"][-1] for curve in curves)
    x_column = x_column or ("step" if by_steps else "epoch")
    y_column = "gap" if all("gap" in curve for curve in curves) else "loss"
    lines = [_Line(series, *_on_common_x(series.curves, x_column, y_column)) for series in shown]
    few, ends = len(lines) <= _MOST_BOLD, [line.x[-1] for line in lines]
    is_uneven = not by_steps or not few or max(ends) > _MOST_LENGTH_RATIO * min(ends)
    if log_x := max(ends) > 0 and (xscale == "log" if xscale else is_uneven):
        earliest = min(map(_axis_start, lines))
        lines = [_from_earliest(line, earliest) for line in lines]

    # A diverged run leaves through the top of the frame, so that it does not flatten the others.
    heights = np.concatenate([line.ys.ravel() for line in lines])
    ceilings = (
        _DIVERGED_HEADROOM * line.ys[0, 0] if "diverged" in line.series.statuses else line.ys.max()
        for line in lines
    )
    top, bottom = min(heights.max(), max(ceilings)), -math.inf
    if log_y := bool(yscale != "linear" and top > 0 and (heights >= 0).all()):
        least = heights[heights > 0].min()
        bottom = max(least if heights.all() else least / _ZERO_BELOW_LEAST, top * _SMALLEST_SHARE)
        lines = [line._replace(ys=np.maximum(line.ys, bottom)) for line in lines]

    stride = 1 if few else math.ceil(len(lines) / _LEGEND_OF_MANY)
    listed = {*range(0, len(lines), stride), len(lines) - 1}
    traces = [t for i, line in enumerate(lines) for t in _traces(line, top, few, i in listed)]
    theory = _theory(curves, x_column, log_x) if len(curves) <= _MOST_BOLD else []
    floors = [_noise_floor(line) for line in lines if few and line.series.floor and len(line.x) > 1]
    remarks = {
        "Each curve ends in a mark for its status.": True,
        "A method whose passes cannot be counted is left out.": left_out,
        "Lines are medians over seeds, and bands their range.": len(curves) > len(lines),
        "Black dots are the closed form, from the Hessian's spectrum.": theory,
        "Level dashes are the noise floors that theory predicts.": floors,
        "A curve that reaches 0, or all but, ends at the bottom.": heights.min() < bottom,
    }
    layout = {
        "xaxis": axis(_X_TITLES[x_column], log_x),
        "yaxis": axis(
            "J − J*" if y_column == "gap" else "J",
            log_y,
            (bottom / _MARGIN, top * _MARGIN) if log_y else padded([heights.min(), top], 0.05),
        ),
    }
    title = "The gap to the optimum" if y_column == "gap" else "The loss"
    title += " against time" if x_column == "seconds" else ""
    caption = " ".join(remark for remark, applies in remarks.items() if applies)
    return Figure(title, caption, traces + theory + floors, layout)


def _is_uncounted(curve: dict[str, Any]) -> bool:
    return bool(curve["step"][-1] and not curve["epoch"][-1])


def _traces(line: _Line, top: float, bold: bool, listed: bool) -> Iterator[Trace]:
    """Yield the band of a setting's seeds, their median, and the status mark at its end."""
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


def _noise_floor(line: _Line) -> Trace:
    style: dict[str, Any] = {"line": {"dash": "dash", "width": 1.3}, "showlegend": False}
    heights = [line.series.floor] * 2
    return scatter(line.x[[1, -1]], heights, "predicted floor", line.series.color, **style)


def _theory(curves: list[dict[str, Any]], x_column: str, log_x: bool) -> list[Trace]:
    style: dict[str, Any] = {
        "line": {"dash": "dot", "width": 1.3},
        "legendgroup": "theory",
        "hoverinfo": "skip",
    }
    traces: list[Trace] = []
    kept = slice(1 if log_x else 0, None)  # A log axis has no place for step 0.
    for curve in map(thinned, curves):
        if "predicted_gap" in curve and x_column != "seconds":
            x, y = curve[x_column][kept], curve["predicted_gap"][kept]
            traces.append(scatter(x, y, "exact theory", INK, showlegend=not traces, **style))
    return traces


def _on_common_x(curves: list[dict[str, Any]], x_column: str, y_column: str) -> tuple[Any, Any]:
    """The longest run's x, and each seed's y there. A run that has ended keeps its last value."""
    # A solver that is run afresh for each point may by chance get further in less time.
    curves = [c | {x_column: np.minimum.accumulate(c[x_column][::-1])[::-1]} for c in curves]
    x = thinned(max(curves, key=lambda curve: curve[x_column][-1]))[x_column]
    return x.astype(float), np.array(
        [np.interp(x, curve[x_column], curve[y_column]) for curve in curves]
    )


def _axis_start(line: _Line) -> float:
    """Where a log axis should start for this line: a little before it visibly changes."""
    change = np.abs(line.ys - line.ys[:, :1]).max(axis=0)
    moved = change > _VISIBLE_CHANGE * np.abs(line.ys[:, 0]).max()
    first = line.x[line.x > 0].min(initial=math.inf)
    return float(max(first, line.x[moved.argmax()] / _MARGIN))


def _from_earliest(line: _Line, earliest: float) -> _Line:
    """The line on a log axis that starts at `earliest`, level until the method's first step.

    Where that step was not recorded, the line leads straight from the start to the next point.
    """
    has_first_step = any(1 in curve["step"][:2] for curve in line.series.curves)
    first = line.x[1] if has_first_step else earliest
    x, ys = np.concatenate([[0, first], line.x[1:]]), np.hstack([line.ys[:, :1], line.ys])
    shown = slice(max(int(np.searchsorted(x, earliest)) - 1, 0), None)
    return line._replace(x=np.maximum(x[shown], earliest), ys=ys[:, shown])

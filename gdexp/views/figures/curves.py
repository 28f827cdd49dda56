"""The figure of the gap against the work done."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gdexp.store.curves import thinned
from gdexp.text import amount, listing
from gdexp.views.figures.looks import selection
from gdexp.views.figures.plot import (
    SYMBOLS,
    Figure,
    Pen,
    Trace,
    axis,
    marked,
    padded,
    scatter,
    sentences,
    status_key,
    text,
)

_X_TITLES = {"step": "iterations", "epoch": "epochs", "seconds": "seconds"}
_MOST_BOLD = 16  # Beyond the palette's size, lines are drawn thin and only some are in the legend.
_LEGEND_OF_MANY = 6  # So many of them are then listed.
_MOST_LENGTH_RATIO = 10  # On a linear axis, a run that is shorter by more would be a sliver.
_MARKS_ON_A_LINE = 4  # These tell the lines apart in grey print, and hide little of them.
_PALE = "#dddddd"
_RUNAWAYS = "diverged", "no_optimum"  # J may grow or fall without bound.
_REACH_ALONE, _REACH_AMONG_OTHERS = 10, 0.5  # times the rest of a linear axis, for such runs
_DIVERGED_HEADROOM = 1000  # A diverged run is followed until it has grown by this factor.
_ZERO_BELOW_LEAST = 100  # On a log axis, 0 is drawn this factor below the least positive value.
_SMALLEST_SHARE = 1e-20  # Values below this share of the top are rounding, and drawn at the bottom.
_VISIBLE_CHANGE = 0.2  # On a log axis, a curve looks level until it has changed by this share.
_MARGIN = 3  # This factor is left free at the ends of a log axis.


class Series(NamedTuple):
    """The curves of one setting of one method, with one curve for each seed."""

    name: str
    pen: Pen
    statuses: list[str]  # the typical seed's status, followed by every seed's
    curves: list[dict[str, Any]]
    floor: float | None  # the noise floor that theory predicts
    is_best: bool = False


class _Line(NamedTuple):
    series: Series
    x: Any
    ys: Any  # one row for each seed

    @property
    def y(self) -> Any:
        return np.median(self.ys, axis=0)


class _Frame(NamedTuple):
    """The part of the plane that is shown."""

    left: float
    right: float
    bottom: float
    top: float
    log_x: bool
    log_y: bool


def descent(
    shown: list[Series],
    x_column: str | None = None,
    xscale: str | None = None,
    yscale: str | None = None,
    xlim: tuple[float | None, float | None] | None = None,
    with_theory: bool = True,
) -> Figure | None:
    """The gap, or else the loss, against a column of the curves. None if there is nothing to draw.

    By default that column is the step if each step is a pass over the data, and else the epoch.
    """
    counted = [series for series in shown if not any(map(_is_uncounted, series.curves))]
    x_column = x_column or (None if counted else "step")
    uncounted = (series.name for series in shown if any(map(_is_uncounted, series.curves)))
    left_out = "" if x_column in ("step", "seconds") else listing(uncounted)
    shown = counted if left_out else shown
    curves = [curve for series in shown for curve in series.curves]
    if not curves or (x_column and not all(x_column in curve for curve in curves)):
        return None
    by_steps = all(curve["epoch"][-1] == curve["step"][-1] for curve in curves)
    x_column = x_column or ("step" if by_steps else "epoch")
    y_column = "gap" if all("gap" in curve for curve in curves) else "loss"
    lines = [_Line(series, *_on_common_x(series.curves, x_column, y_column)) for series in shown]
    left, right = xlim or (None, None)
    if log_x := xscale == "log" and max(line.x[-1] for line in lines) > 0:
        earliest = min(map(_axis_start, lines))
        lines = [_from_earliest(line, earliest) for line in lines]
    heights = np.concatenate([line.ys.ravel() for line in lines])
    log_y = bool(yscale != "linear" and heights.max() > 0 and (heights >= 0).all())
    bottom, top = (_log_heights if log_y else _linear_heights)(lines, heights)
    if log_y:
        lines = [line._replace(ys=np.maximum(line.ys, bottom)) for line in lines]
    ends = [line.x[_last_inside(line, bottom, top)] for line in lines]
    usual_end = max(ends) if log_x else _end_of_race(lines, ends)
    right = right or (usual_end if usual_end > (left or 0) else max(ends))
    frame = _Frame(left or min(line.x[0] for line in lines), right, bottom, top, log_x, log_y)

    few, best = len(lines) <= _MOST_BOLD, next((k for k in lines if k.series.is_best), None)
    listed = set(map(id, lines if few else selection(lines, _LEGEND_OF_MANY, best)))
    traces = [
        trace
        for index, line in enumerate(lines)
        for trace in _traces(line, frame, index, len(lines), id(line) in listed)
    ]
    theory = _theory(curves, x_column, log_x) if with_theory and len(curves) <= _MOST_BOLD else []
    floors = [_noise_floor(line) for line in lines if few and line.series.floor and len(line.x) > 1]
    cut = [line for line, end in zip(lines, ends, strict=True) if end > right]
    beyond = [f"{k.series.name} ({k.series.statuses[0]} at {amount(k.x[-1])})" for k in cut]
    caption = sentences(
        len(curves) > len(lines) and "Lines are medians over seeds, and bands their range.",
        status_key(k.series.statuses[0] for k, e in zip(lines, ends, strict=True) if e <= right),
        beyond and f"These go on beyond the axis: {listing(beyond, _LEGEND_OF_MANY)}.",
        any(not bottom <= line.y[-1] <= top for line in lines)
        and "A run that leaves the frame is marked where it leaves.",
        not few and f"The legend names {len(listed)} of the {len(lines)} lines.",
        left_out and f"Left out, since its epochs cannot be counted: {left_out}.",
        theory and "The pale, wide lines are the closed form, from the Hessian's spectrum.",
        floors and "Thin level lines are the noise floors that theory predicts.",
        log_y and heights.min() < bottom and "A curve that all but reaches 0 ends at the bottom.",
    )
    layout = {
        "xaxis": axis(_X_TITLES[x_column], log_x, None if log_x else padded([0, right], 0.025)),
        "yaxis": axis(
            "J − J*" if y_column == "gap" else "J",
            log_y,
            (bottom / _MARGIN, top * _MARGIN) if log_y else padded([bottom, top], 0.05),
        ),
    }
    title = "The gap to the optimum" if y_column == "gap" else "The loss"
    title += " against time" if x_column == "seconds" else ""
    return Figure(title, caption, traces + theory + floors, layout)


def _log_heights(lines: list[_Line], heights: Any) -> tuple[float, float]:
    """A diverged run leaves through the top of the frame, so that it does not flatten others."""
    ceilings = (
        _DIVERGED_HEADROOM * line.ys[0, 0] if "diverged" in line.series.statuses else line.ys.max()
        for line in lines
    )
    least = heights[heights > 0].min()
    top = max(min(heights.max(), max(ceilings)), least)
    return max(least if heights.all() else least / _ZERO_BELOW_LEAST, top * _SMALLEST_SHARE), top


def _linear_heights(lines: list[_Line], heights: Any) -> tuple[float, float]:
    """A run that goes off without bound leaves through the top or the bottom of the frame."""
    settled = [k.ys.ravel() for k in lines if set(_RUNAWAYS).isdisjoint(k.series.statuses)]
    kept = np.concatenate([*settled, *(line.ys[:, 0] for line in lines)])
    low, high = padded(kept, _REACH_AMONG_OTHERS if settled else _REACH_ALONE)
    return max(low, np.nanmin(heights)), min(high, np.nanmax(heights))


def _last_inside(line: _Line, bottom: float, top: float) -> int:
    """The index of the line's last point, or of the one with which it leaves the frame for good."""
    inside = np.flatnonzero((bottom <= line.y) & (line.y <= top))
    return min(int(inside.max(initial=0)) + 1, len(line.x) - 1)


def _end_of_race(lines: list[_Line], ends: list[float]) -> float:
    """Where a linear axis ends, so that slow runs do not squeeze the quickest quarter of them.

    A run that failed early does not count as quick, and the best is shown until it has arrived.
    """
    failed = [line.series.statuses[0] in ("stalled", *_RUNAWAYS) for line in lines]
    sound = [end for end, has_failed in zip(ends, failed, strict=True) if end and not has_failed]
    limit = _MOST_LENGTH_RATIO * np.quantile(sound or [max(ends)], 0.25, method="lower")
    for line in (line for line in lines if line.series.is_best):
        lowest = np.nanmin(line.y)
        limit = max(limit, line.x[np.argmax(line.y <= lowest + abs(lowest) * _VISIBLE_CHANGE)])
    return float(min(limit, max(ends)))


def _is_uncounted(curve: dict[str, Any]) -> bool:
    return bool(curve["step"][-1] and not curve["epoch"][-1])


def _traces(line: _Line, frame: _Frame, index: int, count: int, listed: bool) -> Iterator[Trace]:
    """Yield the band of a setting's seeds, their median, its marks, and one for its status."""
    (name, pen, statuses, *_), x, ys = line
    group: dict[str, Any] = {"legendgroup": text(name), "showlegend": False}
    if len(ys) > 1:
        outline = np.append(x, x[::-1]), np.append(ys.max(axis=0), ys.min(axis=0)[::-1])
        band: dict[str, Any] = {"fill": "toself", "fillcolor": f"{pen.color}30"}
        yield scatter(*outline, "", pen.color, "none", hoverinfo="skip", **group | band)
    y, last = line.y, _last_inside(line, frame.bottom, frame.top)
    bold, has_marks = count <= _MOST_BOLD, bool(pen.mark and count > 1)
    stroke = {"width": 2.5 if bold or line.series.is_best else 1.2, "dash": pen.dash}
    own: dict[str, Any] = group | {"showlegend": listed and not has_marks, "line": stroke}
    yield scatter(x, y, name, pen.color, **own)
    if has_marks:
        own |= {"showlegend": listed, "hoverinfo": "skip"}
        across, up = _spots(x[: last + 1], y[: last + 1], frame, (index + 1) / (count + 1))
        yield marked(across, up, name, pen, **own)
    if (status := statuses[0]) != "converged":
        marker = {"symbol": SYMBOLS[status], "size": 12 if bold else 7}
        height = np.clip(y[last], frame.bottom, frame.top)
        share = 1 if height == y[last] else (height - y[last - 1]) / (y[last] - y[last - 1])
        end = x[last] - (1 - share) * (x[last] - x[last - 1]) * (not frame.log_y)
        yield scatter(end, height, status, pen.color, "markers", marker=marker, **group)


def _spots(x: Any, y: Any, frame: _Frame, offset: float) -> list[Any]:
    """The x and y of marks spread evenly along a line, shifted by a share of their spacing.

    A gap follows each, so that their own line shows only in the legend.
    """
    across, up = (np.log if log else np.asarray for log in (frame.log_x, frame.log_y))
    first, end = across([max(frame.left, x[0]), min(frame.right, x[-1])])
    places = first + (end - first) * (np.arange(_MARKS_ON_A_LINE) + offset) / _MARKS_ON_A_LINE
    heights = np.interp(places, across(x), up(y))
    return [
        np.column_stack([np.exp(values) if log else values, values * np.nan])
        for values, log in ((places, frame.log_x), (heights, frame.log_y))
    ]


def _noise_floor(line: _Line) -> Trace:
    style: dict[str, Any] = {"line": {"width": 0.8}, "showlegend": False}
    heights = [line.series.floor] * 2
    return scatter(line.x[[1, -1]], heights, "predicted floor", line.series.pen.color, **style)


def _theory(curves: list[dict[str, Any]], x_column: str, log_x: bool) -> list[Trace]:
    style: dict[str, Any] = {
        "line": {"width": 7},
        "zorder": -1,
        "legendgroup": "theory",
        "hoverinfo": "skip",
    }
    traces: list[Trace] = []
    kept = slice(1 if log_x else 0, None)  # A log axis has no place for step 0.
    for curve in map(thinned, curves):
        if "predicted_gap" in curve and x_column != "seconds":
            x, y = curve[x_column][kept], curve["predicted_gap"][kept]
            traces.append(scatter(x, y, "exact theory", _PALE, showlegend=not traces, **style))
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

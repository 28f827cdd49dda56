"""The path of a θ with one or two entries, over the graph or the contours of J."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gdexp.ranking.record import Run
from gdexp.text import listing
from gdexp.views.figures.frame import OPEN, Limits, Span, within
from gdexp.views.figures.looks import Look
from gdexp.views.figures.plot import (
    INK,
    STAR,
    SYMBOLS,
    Figure,
    Trace,
    axis,
    marked,
    numbers,
    padded,
    scatter,
    sentences,
    status_key,
)
from gdexp.views.figures.scene import Scene

_MOST_SWINGS = 4  # So many points of a diverged run show how it overshoots.
_FARTHEST_SWING = 2  # times the frame's size. A farther one would dwarf the other paths.
_INSET = 0.02  # The mark of a path that leaves stands this share inside the frame, to show whole.
_FAR_OFF = 100  # times its start or first step. A run without an optimum has then run away.
_SHAPE = 1.45  # Contours on equal scales are so much wider than high, like the other figures.
_MOST_WIDENING = 4  # Equal scales are given up if an axis would have to grow by more.
_CONTOUR_OPERATIONS = 1e9  # The contours' grid is as fine as about a second of work allows,
_LEAST_SIDE, _MOST_SIDE = 15, 120  # but has between so many points along each side.
# Contours are evenly spaced in log(gap + offset). The offset is this share of the largest gap,
# so that they do not crowd around the optimum.
_OFFSET_SHARE = 2e-3
# Where J grows exponentially, one corner would set the offset. So a gap counts for that only up
# to this multiple of the median, which no quadratic reaches.
_MOST_OVER_MEDIAN = 100
_CONTOURS = 14
_INFINITE_COLOR = "#f6dcd5"


def path_figure(
    looks: list[Look],
    curves: Callable[[Run], dict[str, Any]],
    model: dict[str, Any],
    scene: Scene,
    limits: Limits = OPEN,
) -> Figure | None:
    """The path of each setting's typical run. `model` is the content of a run's theta.json."""
    if not looks:
        return None
    names = model["names"]
    columns = [f"theta_{j}" for j in range(len(names))]
    paths = [np.array([curves(look.setting.typical)[c] for c in columns]).T for look in looks]
    optima = [model["optimum"]] if model["optimum"] else []
    runaways = [_runs_away(look, path) for look, path in zip(looks, paths, strict=True)]
    framed = _framed(paths, runaways, optima)
    spans = [padded(column, 0.12) for column in framed.T]
    equal = _on_equal_scales(spans) if len(names) == 2 and not any(limits) else None
    spans = equal or within(spans, limits)
    away = listing(look.name for look, is_away in zip(looks, runaways, strict=True) if is_away)
    caption = sentences(
        len(names) == 2 and "Grey lines are contours of J, at uneven heights.",
        "Marks along a path are its recorded steps.",
        any(look.setting.runs[1:] for look in looks) and "Each path is that of the median seed.",
        away and f"What runs away is drawn thin, and marked where it leaves the frame: {away}.",
    )

    if len(names) == 1:
        grid = np.linspace(*spans[0], 300)
        lowest = scene.problem.optimal_loss * scene.problem.loss_scale
        traces = [
            scatter(grid, lowest + scene.gap(grid[:, None]), "J", "#999999", showlegend=False)
        ]
        columns, names = [*columns, "loss"], [*names, "J"]
        spans = [*spans, padded([lowest, *scene.gap(framed) + lowest], 0.12)]
        optima = [[*optimum, lowest] for optimum in optima]
    else:
        x, y, gaps = _gaps_on_grid(scene, spans)
        traces = [_contours(x, y, gaps)] if np.isfinite(gaps).any() else []
        if np.isposinf(gaps).any():
            traces.append(_tinted(x, y, np.isposinf(gaps)))
            caption += " J is infinite in the tinted area: out of bounds, or too large to compute."
    starts = set()
    exits: dict[str, list[Any]] = {}  # by status
    for (setting, name, pen), is_away in zip(looks, runaways, strict=True):
        curve, end = curves(setting.typical), None
        if is_away:
            points = np.column_stack([curve[column] for column in columns])
            end, place = _exit(points, within(spans, limits))
            exits.setdefault(setting.typical.status, []).append(place)
        x, y = (curve[column][:end] for column in columns)
        meta = {"steps": curve["step"][:end].tolist()}
        traces.append(
            marked(x, y, name, pen, 8.5, meta=meta, line={"width": 1.2 if is_away else 2.2})
        )
        starts.add((x[0], y[0]))
    for status, places in exits.items():
        x, y = np.transpose(places)
        mark = {"symbol": SYMBOLS[status], "size": 13}
        traces.append(scatter(x, y, status, INK, "markers", marker=mark))
    ring = {"symbol": "circle-open", "size": 12}
    x, y = zip(*sorted(starts), strict=True)
    traces.append(scatter(x, y, "start", INK, "markers", marker=ring))
    traces += [scatter(x, y, "optimum", INK, "markers", marker=STAR) for x, y in optima]
    layout = {
        key: axis(name, span=span) | {"showgrid": len(model["names"]) == 1}
        for key, name, span in zip(("xaxis", "yaxis"), names, spans, strict=True)
    }
    if equal:
        layout["xaxis"] |= {"constrain": "domain"}
        layout["yaxis"] |= {"constrain": "domain", "scaleanchor": "x"}
    return Figure("The path downhill", sentences(caption, status_key(exits)), traces, layout)


def _runs_away(look: Look, path: Any) -> bool:
    is_far = np.abs(path[-1]).max() > _FAR_OFF * np.abs(path[:2]).max()
    status = look.setting.typical.status
    return status == "diverged" or (status == "no_optimum" and is_far)


def _exit(points: Any, spans: list[Span]) -> tuple[int, Any]:
    """How many points to draw of a path that runs away, and where it first leaves the frame."""
    low, high = np.transpose([padded(span, -_INSET) for span in spans])
    inside = ((low <= points) & (points <= high)).all(axis=1)
    leaving = np.flatnonzero(inside[:-1] & ~inside[1:])
    if not leaving.size:
        return len(points), points[-1]
    last = int(leaving[0])
    start, end = points[last : last + 2]
    if not np.isfinite(end).all():
        return last + 1, start
    edge = end.clip(low, high)
    crossed = edge != end
    share = np.min((edge - start)[crossed] / (end - start)[crossed])
    return last + 2, start + share * (end - start)


def _on_equal_scales(spans: list[tuple[float, float]]) -> list[tuple[float, float]] | None:
    """The spans widened to the figure's shape, so that steps cross contours at true angles."""
    width, height = (high - low for low, high in spans)
    wanted = max(width, _SHAPE * height), max(height, width / _SHAPE)
    if max(wanted[0] / width, wanted[1] / height) > _MOST_WIDENING:
        return None
    centres = ((low + high) / 2 for low, high in spans)
    return [(c - size / 2, c + size / 2) for c, size in zip(centres, wanted, strict=True)]


def _framed(paths: list[Any], diverged: list[bool], optima: list[Any]) -> Any:
    """The points that the frame must hold, which include a diverged run's first near swings."""
    kept = (
        path[:1] if is_diverged else path for path, is_diverged in zip(paths, diverged, strict=True)
    )
    points = np.vstack([*kept, *optima])
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    size = np.ptp(points, axis=0).max() or np.abs(points).max() or 1.0
    ends = [len(path) for path in paths]
    for index in np.flatnonzero(diverged):
        is_far = np.abs(paths[index] - centre).max(axis=1) > _FARTHEST_SWING * size
        ends[index] = int(np.append(is_far, True).argmax()) + 1
    most = max(ends) if all(diverged) and not optima else _MOST_SWINGS
    swings = (path[: min(end - 1, most)] for path, end in zip(paths, ends, strict=True))
    return np.vstack([points, *swings])


def _gaps_on_grid(scene: Scene, spans: list[tuple[float, float]]) -> tuple[Any, Any, Any]:
    """The grid's x and y, and J − J* with a row for each y."""
    affordable = math.sqrt(_CONTOUR_OPERATIONS / scene.problem.gap_cost)
    side = int(np.clip(affordable, _LEAST_SIDE, _MOST_SIDE))
    x, y = (np.linspace(*span, side) for span in spans)
    return x, y, scene.gap(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)).reshape(side, side)


def _contours(x: Any, y: Any, gaps: Any) -> Trace:
    heights = np.where(np.isfinite(gaps), gaps, np.nan)
    heights -= min(0, np.nanmin(heights))  # Without a known optimum, a gap may be negative.
    top = min(np.nanmax(heights), _MOST_OVER_MEDIAN * np.nanmedian(heights) or np.inf)
    levels = np.log10(heights + _OFFSET_SHARE * top + np.finfo(float).tiny)
    if top and not (heights[1:-1, 1:-1] == 0).any() and np.nanmin(gaps) < 0:
        # J falls out of the frame, so there is no bottom for the contours to close in on.
        levels = np.arcsinh(heights / top)
    low, high = float(np.nanmin(levels)), float(np.nanmax(levels))
    size = (high - low) / (_CONTOURS + 1) or 1.0
    return {
        "type": "contour",
        "x": numbers(x),
        "y": numbers(y),
        "z": [numbers(row.round(3)) for row in levels],
        "contours": {"coloring": "none", "start": low + size, "end": high - size, "size": size},
        "line": {"color": "#c0c0c0", "width": 0.7},
        "showlegend": False,
        "showscale": False,
        "hoverinfo": "skip",
    }


def _tinted(x: Any, y: Any, where: Any) -> Trace:
    return {
        "type": "heatmap",
        "x": numbers(x),
        "y": numbers(y),
        "z": [[1 if is_tinted else None for is_tinted in row] for row in where],
        "colorscale": [[0, _INFINITE_COLOR], [1, _INFINITE_COLOR]],
        "showscale": False,
        "hoverinfo": "skip",
    }

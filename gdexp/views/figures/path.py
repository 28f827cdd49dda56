"""The path of a θ with one or two entries, over the graph or the contours of J."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gdexp.ranking.record import Run
from gdexp.views.figures.frame import OPEN, Limits, within
from gdexp.views.figures.looks import Look
from gdexp.views.figures.plot import FEW, INK, STAR, Figure, Trace, axis, numbers, padded, scatter
from gdexp.views.figures.scene import Scene

_MOST_SWINGS = 4  # So many points of a diverged run show how it overshoots.
_FARTHEST_SWING = 2  # times the frame's size. A farther one would dwarf the other paths.
_CONTOUR_OPERATIONS = 1e9  # The contours' grid is as fine as about a second of work allows,
_LEAST_SIDE, _MOST_SIDE = 15, 120  # but has between so many points along each side.
# Contours are evenly spaced in log(gap + offset). The offset is this share of the largest gap,
# so that they do not crowd around the optimum.
_OFFSET_SHARE = 1e-4
# Where J grows exponentially, one corner would set the offset. So a gap counts for that only up
# to this multiple of the median, which no quadratic reaches.
_MOST_OVER_MEDIAN = 100
_CONTOURS = 14
_INFINITE_COLOR = "#f6dcd5"


def with_paths(looks: list[Look]) -> list[Look]:
    """An even selection of the settings, few enough for their paths to be told apart."""
    return looks[:: math.ceil(len(looks) / FEW) or 1]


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
    framed, ends = _framed(paths, [look.setting.gap == np.inf for look in looks], optima)
    caption = "A large dot is a start."
    spans = within([padded(column, 0.18) for column in framed.T], limits)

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
    for (setting, name, color, dash), end in zip(looks, ends, strict=True):
        curve = curves(setting.typical)
        x, y = (curve[column][:end] for column in columns)
        style: dict[str, Any] = {
            "marker": {"size": [14] + [6] * (len(x) - 1)},
            "meta": {"steps": curve["step"][:end].tolist()},
            "line": {"width": 1.6, "dash": dash},
        }
        traces.append(scatter(x, y, name, color, "lines+markers", **style))
    traces += [scatter(x, y, "optimum", INK, "markers", marker=STAR) for x, y in optima]
    layout = {
        key: axis(name, span=span)
        for key, name, span in zip(("xaxis", "yaxis"), names, spans, strict=True)
    }
    return Figure("The path downhill", caption, traces, layout)


def _framed(paths: list[Any], diverged: list[bool], optima: list[Any]) -> tuple[Any, list[int]]:
    """The points that the frame must hold, and how many points of each path to draw.

    The frame holds a diverged run's first swings if they are near. Its path ends at the first
    point that is far away.
    """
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
    swings = (path[: min(end - 1, _MOST_SWINGS)] for path, end in zip(paths, ends, strict=True))
    return np.vstack([points, *swings]), ends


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
    low, high = float(np.nanmin(levels)), float(np.nanmax(levels))
    size = (high - low) / (_CONTOURS + 1) or 1.0
    return {
        "type": "contour",
        "x": numbers(x),
        "y": numbers(y),
        "z": [numbers(row.round(3)) for row in levels],
        "contours": {"coloring": "none", "start": low + size, "end": high - size, "size": size},
        "line": {"color": "#999999", "width": 0.9},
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

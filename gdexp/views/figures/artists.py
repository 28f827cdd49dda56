"""Plotly's traces as Matplotlib's artists."""

from collections.abc import Iterator
from html import unescape
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D

from gdexp.views.figures.plot import Figure, Trace

Lettering = dict[str, Any]  # the properties of Matplotlib's text
_POINTS_PER_PIXEL = 0.5  # A printed figure is smaller, so its lines and marks shrink too.
_DASHES: dict[str, Any] = {
    "solid": "-",
    "dash": (0, (3.5, 1.5)),
    "dot": (0, (1, 1.2)),
    "dashdot": (0, (4, 1.2, 1, 1.2)),
    "longdash": (0, (7, 1.5)),
    "longdashdot": (0, (7, 1.2, 1, 1.2)),
}
_MARKERS = {"circle": "o", "square": "s", "diamond": "D", "star": "*", "x": "X", "cross": "P"}
_MARKERS |= {"pentagon": "p"}
_MARKERS |= {"triangle-up": "^", "triangle-down": "v", "triangle-left": "<", "triangle-right": ">"}
_SCALES = {"square": 0.85, "diamond": 0.8, "star": 1.2}  # These make all marks look equally large.
_BESIDE: dict[str, Lettering] = {
    "middle right": {"xytext": (4, 0), "ha": "left", "va": "center"},
}


def categories(figure: Figure, name: str) -> list[str]:
    """The labels along the x or the y axis, which stand at 0, 1, … if it is one of categories."""
    axis = figure.layout[f"{name}axis"]
    if axis["type"] != "category":
        return []
    found = (label for trace in figure.traces for label in trace[name])
    return list(dict.fromkeys([*axis.get("categoryarray", ()), *found]))


def stroke(line: dict[str, Any]) -> dict[str, Any]:
    """Matplotlib's keywords for a line."""
    style, width = _DASHES[line.get("dash", "solid")], line["width"] * _POINTS_PER_PIXEL
    return {"color": line["color"], "linestyle": style, "linewidth": width}


def draw_traces(figure: Figure, axes: Axes, lettering: Lettering) -> Iterator[tuple[Any, str]]:
    """Draw each trace, and yield the artist and the name of those that the legend lists."""
    for trace in figure.traces:
        x, y = (_places(trace[name], categories(figure, name)) for name in "xy")
        artist: Any = None
        match trace.get("type", "scatter"):
            case "scatter":
                artist = _scatter(trace, x, y, axes, lettering)
            case "contour":
                _contours(trace, x, y, axes)
            case "heatmap":
                _heat_map(trace, x, y, axes, lettering)
            case "bar" if trace["orientation"] == "h" and figure.layout["barmode"] == "overlay":
                artist = axes.barh(y, x, trace["width"], color=trace["marker"]["color"])
            case other:
                raise NotImplementedError(f"A trace of type {other} cannot be printed.")
        if all([name := trace.get("name"), trace.get("showlegend", True)]):
            artist.set_label(name := unescape(name or ""))  # The user may ask for a new legend.
            yield artist, name


def _places(values: Any, labels: list[str]) -> Any:
    return np.array(list(map(labels.index, values)) if labels else values, float)


def _scatter(trace: Trace, x: Any, y: Any, axes: Axes, lettering: Lettering) -> Line2D:
    """Return the trace's line. It is invisible if there is none, and has marks only in a legend."""
    modes = trace["mode"].split("+")
    look: dict[str, Any] = stroke(trace["line"]) | {"markevery": []}
    look |= {} if "lines" in modes else {"linestyle": "none"}
    if trace.get("fill") == "toself":
        axes.fill(x, y, color=trace["fillcolor"], linewidth=0)
    if "markers" in modes and len(x):
        look |= _marks(trace, x, y, axes)
    if "text" in modes:
        where: Lettering = _BESIDE[trace["textposition"]] | {"textcoords": "offset points"}
        for words, place in zip(trace["text"], zip(x, y, strict=True), strict=True):
            axes.annotate(unescape(words).strip(), place, **where | lettering)
    if "lines" not in modes and not (trace["name"] and trace.get("showlegend", True)):
        return Line2D([], [])
    return axes.plot(x, y, zorder=Line2D.zorder + trace.get("zorder", 0) / 10, **look)[0]


def _marks(trace: Trace, x: Any, y: Any, axes: Axes) -> dict[str, Any]:
    """Draw a trace's marks, and return the look of the one that stands for them in the legend."""
    marker, look = trace["marker"], {}
    symbols = np.broadcast_to(marker.get("symbol", "circle"), x.shape)
    sizes = np.broadcast_to(marker["size"], x.shape) * _POINTS_PER_PIXEL
    rim = {"color": marker["color"], "width": 0, **marker.get("line", {})}
    color, opacity = marker["color"], marker.get("opacity")
    for symbol in dict.fromkeys(symbols.tolist()):
        shape, is_open = symbol.removesuffix("-open"), symbol.endswith("-open")
        rows = (symbols == symbol) & (sizes > 0)
        across = sizes[rows] * _SCALES.get(shape, 1)
        face, edge = ("white", color) if is_open else (color, rim["color"])
        width = _POINTS_PER_PIXEL * (1.5 if is_open else rim["width"])
        style = {"marker": _MARKERS[shape], "alpha": opacity}
        paint = {"facecolors": face, "edgecolors": edge, "linewidths": width, "zorder": 2.1}
        axes.scatter(x[rows], y[rows], across**2, **style | paint)
        size = np.median(across) if rows.any() else 0
        look = style | {"mfc": face, "mec": edge, "mew": width, "markersize": size}
    return look


def _contours(trace: Trace, x: Any, y: Any, axes: Axes) -> None:
    z, contours, line = np.array(trace["z"], float), trace.get("contours", {}), trace["line"]
    look = {"colors": line["color"], "linewidths": line["width"] * _POINTS_PER_PIXEL, "zorder": 1}
    if contours.get("type") == "constraint":
        # Plotly shades the part where the constraint is broken.
        value, least, most = contours["value"], np.nanmin(z), np.nanmax(z)
        shaded = {"<": (value, most), ">": (least, value)}[contours["operation"]]
        if shaded[0] < shaded[1]:
            axes.contourf(x, y, z, shaded, colors=[trace["fillcolor"]], zorder=0)
        levels = [value] if least < value < most else []
    elif contours["coloring"] == "none":
        start, end, size = (contours[key] for key in ("start", "end", "size"))
        levels = np.arange(start, end + size / 2, size).tolist()
    else:
        raise NotImplementedError("Filled contours cannot be printed.")
    if levels:
        axes.contour(x, y, z, levels, linestyles="solid", **look)


def _heat_map(trace: Trace, x: Any, y: Any, axes: Axes, lettering: Lettering) -> None:
    z = np.ma.masked_invalid(np.array(trace["z"], float))
    shades = LinearSegmentedColormap.from_list("", [tuple(stop) for stop in trace["colorscale"]])
    gap = max(trace.get("xgap", 0), trace.get("ygap", 0)) * _POINTS_PER_PIXEL
    if not gap:  # One outline is far smaller than a rectangle for each cell.
        axes.contourf(x, y, z, cmap=shades, corner_mask=False, zorder=0)
        return
    cells = axes.pcolormesh(
        *(np.append(centres - 0.5, centres[-1] + 0.5) for centres in (x, y)),
        z,
        cmap=shades,
        edgecolors="white",
        linewidth=gap,
    )
    if trace.get("showscale", True) and z.count():
        key, bar = trace["colorbar"], axes.figure.colorbar(cells, ax=axes)
        ticks = zip(key["tickvals"], key["ticktext"], strict=True)
        shown = {value: words for value, words in ticks if z.min() <= value <= z.max()}
        bar.set_ticks(list(shown), labels=list(shown.values()), **lettering)
        bar.set_label(unescape(key["title"]["text"]), **lettering)
        bar.solids.set_rasterized(False)  # type: ignore[union-attr]

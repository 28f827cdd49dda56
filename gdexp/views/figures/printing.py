"""Drawing a figure with Matplotlib, for print and for notebooks."""

import re
import warnings
from html import unescape
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Sheet
from matplotlib.text import Text
from matplotlib.ticker import LogFormatterSciNotation

from gdexp.views.figures.fonts import families_for, prepare_for_pdf
from gdexp.views.figures.plot import Figure, Trace

_DASHES = {"solid": "-", "dash": "--", "dot": ":", "dashdot": "-."}
_MARKERS = {"circle": "o", "x": "X", "triangle-up": "^", "square": "s", "diamond": "D", "star": "*"}
_POINTS_PER_PIXEL = 0.55  # A printed figure is smaller, so its lines and marks shrink too.
# Publishers refuse Type 3 fonts, and text in an SVG can be edited.
_SETTINGS: Any = {"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}
_SETTINGS |= {"figure.autolayout": False, "figure.constrained_layout.use": False}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class _PlainPowers(LogFormatterSciNotation):
    """Labels such as 2×10⁻³ in plain text. As formulas, they take a third of the drawing time."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        found = re.search(r"(?:([\d.]+)\\times)?10\^\{(-?\d+)\}", label := super().__call__(x, pos))
        if not found:
            return label
        return f"{found[1] + '×' if found[1] else ''}10{found[2].translate(_SUPERSCRIPTS)}"


def save(figure: Figure, stem: Path) -> set[str]:
    """Write the figure as SVG and PDF, and return the characters that no installed font has."""
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        sheet = Sheet(figsize=(6.5, 3.4), layout="constrained")
        draw(figure, sheet.add_subplot())
        sheet.savefig(f"{stem}.svg", metadata={"Date": None, "Description": figure.caption})
        sheet.set_layout_engine(None)  # The layout was worked out for the SVG.
        lacking = {sign for label in sheet.findobj(Text) for sign in prepare_for_pdf(label)}
        sheet.savefig(f"{stem}.pdf", metadata={"CreationDate": None, "Title": figure.title})
    return lacking


def draw(figure: Figure, axes: Axes) -> Axes:
    """Draw lines, marks, bands and vertical limits. Contours and heat maps are not supported."""
    titles = (figure.layout[f"{name}axis"]["title"]["text"] for name in "xy")
    family = families_for("".join([*titles, *(trace["name"] for trace in figure.traces)]))
    plain: dict[str, Any] = {"parse_math": False, "family": family}  # Users' names stay text.
    listed = [(_trace(trace, axes), trace) for trace in figure.traces]
    for limit in figure.layout.get("shapes", ()):
        axes.axvline(limit["x0"], color=limit["line"]["color"], linestyle="--", linewidth=0.8)
        where: dict[str, Any] = {"xycoords": axes.get_xaxis_transform(), "ha": "right", "va": "top"}
        axes.annotate(f"{limit['label']['text']} ", (limit["x0"], 0.99), **where | plain)
    for name in "xy":
        axis = figure.layout[f"{name}axis"]
        axes.set(**{f"{name}scale": axis["type"]})
        if axis["type"] == "log":
            getattr(axes, f"{name}axis").set_major_formatter(_PlainPowers())
            getattr(axes, f"{name}axis").set_minor_formatter(_PlainPowers())
            fonts = [
                *family,
                "DejaVu Sans",
            ]  # This one has superscripts, and comes with Matplotlib.
            axes.tick_params(name, which="both", labelfontfamily=fonts)  # type: ignore[arg-type]
        getattr(axes, f"set_{name}label")(unescape(axis["title"]["text"]), **plain)
        if span := axis.get("range"):
            axes.set(**{f"{name}lim": np.power(10.0, span) if axis["type"] == "log" else span})
        if "tickvals" in axis:
            getattr(axes, f"set_{name}ticks")(axis["tickvals"], axis["ticktext"])
            getattr(axes, f"set_{name}ticks")([], minor=True)
    axes.grid(color="#e8e8e8", linewidth=0.5)
    axes.set_axisbelow(True)
    listed = [(line, t) for line, t in listed if t["name"] and t.get("showlegend", True)]
    legend = axes.legend(
        [line for line, _ in listed],
        [unescape(trace["name"]) for _, trace in listed],
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
    )
    for words in legend.get_texts():
        words.set(**plain)
    return axes


def _trace(trace: Trace, axes: Axes) -> Any:
    """Draw one trace, and return the artist that stands for it in the legend."""
    x, y = (np.array(trace[name], float) for name in "xy")
    line, marker, drawn = trace["line"], trace["marker"], []
    if "fill" in trace:
        drawn += axes.fill(x, y, color=trace["fillcolor"], linewidth=0)
    if "lines" in trace["mode"]:
        style, width = _DASHES[line.get("dash", "solid")], line["width"] * _POINTS_PER_PIXEL
        drawn += axes.plot(x, y, color=line["color"], linestyle=style, linewidth=width)  # type: ignore[arg-type]
    symbols = np.broadcast_to(marker.get("symbol", "circle"), x.shape)
    for symbol in dict.fromkeys(symbols) if "markers" in trace["mode"] else ():
        drawn += axes.plot(  # type: ignore[arg-type]
            x[symbols == symbol],
            y[symbols == symbol],
            _MARKERS[symbol.removesuffix("-open")],
            color=marker["color"],
            markersize=marker["size"] * _POINTS_PER_PIXEL,
            fillstyle="none" if symbol.endswith("-open") else "full",
        )
    return drawn[0] if drawn else None

"""Drawing a figure with Matplotlib, for print and for notebooks."""

import math
import warnings
from collections.abc import Sequence
from html import unescape
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Sheet
from matplotlib.text import Text
from matplotlib.ticker import PercentFormatter

from gdexp.views.figures.artists import Lettering, categories, draw_traces, stroke
from gdexp.views.figures.fonts import families_for, prepare_for_pdf
from gdexp.views.figures.legend import add_legend
from gdexp.views.figures.plot import Figure
from gdexp.views.figures.ticks import number_axis

COLUMN = 3.3, 2.4  # inches, for one column of a paper
_FONT_SIZE = 8  # points, for the axes' titles. Other words are one point smaller.
_MOST_CATEGORIES = 6  # along the x axis. More labels would touch.
# Publishers refuse Type 3 fonts, and text in an SVG can be edited.
_SETTINGS: Any = {"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": ""}
_SETTINGS |= {"figure.autolayout": False, "figure.constrained_layout.use": False}


def save(figure: Figure, stem: Path, size: Sequence[float] | None = None) -> set[str]:
    """Write the figure as SVG and PDF and its caption as text. Return characters that no font has.

    The size is in inches. Without one, the figure fills a column and grows to hold its legend.
    """
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        width, height = size or COLUMN
        sheet = Sheet(figsize=(width, height), layout="constrained")
        legend_height = _draw(figure, sheet.add_subplot())
        sheet.set_figheight(height if size else height + legend_height)
        sheet.savefig(f"{stem}.svg", metadata={"Date": None, "Description": figure.caption})
        sheet.set_layout_engine(None)  # The layout was worked out for the SVG.
        lacking = {sign for label in sheet.findobj(Text) for sign in prepare_for_pdf(label)}
        about = {"CreationDate": None, "Title": figure.title, "Subject": figure.caption}
        sheet.savefig(f"{stem}.pdf", metadata=about)
    Path(f"{stem}.txt").write_text(f"{figure.whole_caption}\n", "utf-8")
    return lacking


def draw(figure: Figure, axes: Axes) -> Axes:
    """Draw the figure on these axes. Its caption is not drawn, but becomes their label."""
    axes.set_label(figure.whole_caption)
    _draw(figure, axes)
    return axes


def _draw(figure: Figure, axes: Axes) -> float:
    """Draw the figure, and return the inches that its legend takes under the axes."""
    lettering = _lettering(figure)
    for name in "xy":
        is_log = figure.layout[f"{name}axis"]["type"] == "log"
        axes.set(**{f"{name}scale": "log" if is_log else "linear"})
    entries = list(draw_traces(figure, axes, lettering))
    for shape in figure.layout.get("shapes", ()):
        _rule(shape, axes, lettering)
    for name in "xy":
        _axis(figure, name, axes, lettering)
    if figure.layout["yaxis"].get("scaleanchor") == "x":
        axes.set_aspect("equal")
    axes.set_axisbelow(True)
    for spine in axes.spines.values():
        spine.set_linewidth(0.6)
    return add_legend(figure, axes, entries, lettering)


def _lettering(figure: Figure) -> Lettering:
    """Users' names stay text, in fonts that have them. A font size set by the user is kept."""
    names = [trace.get("name", "") for trace in figure.traces]
    words = [*names, *categories(figure, "x"), *categories(figure, "y"), repr(figure.layout)]
    size = matplotlib.rcParams["font.size"]
    size = _FONT_SIZE if size == matplotlib.rcParamsDefault["font.size"] else size
    # DejaVu Sans has superscripts, and comes with Matplotlib.
    family = list(dict.fromkeys([*families_for("".join(words)), "DejaVu Sans"]))
    return {"parse_math": False, "family": family, "size": size - 1}


def _rule(shape: dict[str, Any], axes: Axes, lettering: Lettering) -> None:
    """Draw a line right across the axes. An upright one may have a label beside its top."""
    if shape.get("xref") == "paper":
        axes.axhline(shape["y0"], **stroke(shape["line"]))
        return
    axes.axvline(shape["x0"], **stroke(shape["line"]))
    if words := shape["label"]["text"]:
        where: dict[str, Any] = {"xycoords": axes.get_xaxis_transform(), "ha": "right", "va": "top"}
        axes.annotate(f"{unescape(words)} ", (shape["x0"], 0.98), **where | lettering)


def _axis(figure: Figure, name: str, axes: Axes, lettering: Lettering) -> None:
    settings, axis = figure.layout[f"{name}axis"], getattr(axes, f"{name}axis")
    title = unescape(settings["title"]["text"])
    axis.set_label_text(title, **lettering | {"size": lettering["size"] + 1})
    axis.labelpad = 2
    axis.set_tick_params(
        labelsize=lettering["size"],
        labelfontfamily=lettering["family"],
        length=2.5,
        width=0.6,
        pad=2,
    )
    number_axis(axis, name)
    if settings.get("tickformat") == ".0%":
        axis.set_major_formatter(PercentFormatter(1, 0))
    if labels := categories(figure, name):
        stride = math.ceil(len(labels) / settings.get("nticks", len(labels)))
        stride = max(stride, math.ceil(len(labels) / _MOST_CATEGORIES)) if name == "x" else stride
        settings = {
            "tickvals": range(0, len(labels), stride),
            "ticktext": labels[::stride],
        } | settings
    if "tickvals" in settings:
        labels = list(map(unescape, settings["ticktext"]))
        axis.set_ticks(settings["tickvals"], labels, parse_math=False)
    if span := settings.get("range"):
        is_log = settings["type"] == "log"
        axes.set(
            **{f"{name}lim": [10.0**end if is_log and end is not None else end for end in span]}
        )
    if settings.get("autorange") == "reversed":
        axis.set_inverted(True)
    if settings.get("showgrid", True):
        axis.grid(color=settings["gridcolor"], linewidth=0.4)

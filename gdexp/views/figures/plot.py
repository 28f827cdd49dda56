"""The shared look of the figures, which are plain Plotly dictionaries."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np

Trace = dict[str, Any]

# Colour-blind readers can tell these apart: Okabe and Ito's palette, followed by Tol's muted one.
PALETTE = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#777777"),
    *("#332288", "#999933", "#44AA99", "#AA4499", "#117733", "#CC6677", "#663300", "#000000"),
)
# The same, led by a dark, a light and a middling one, which differ in grey print too.
_BY_CONTRAST = tuple(dict.fromkeys(("#332288", "#E69F00", "#009E73", *PALETTE)))
FEW = 8  # A reader can tell this many curves apart at a glance.
DASHES = "solid", "dash", "dashdot", "dot", "longdash", "longdashdot"
# Filled marks tell methods apart, and hollow ones and the cross tell how a run ended.
MARKS = (
    *("circle", "square", "triangle-up", "diamond", "triangle-down", "cross"),
    *("triangle-left", "triangle-right", "pentagon"),
)
STAR = {"symbol": "star", "size": 16, "line": {"color": "white", "width": 1}}
VIRIDIS = ("#440154", "#3B528B", "#21918C", "#5EC962", "#D8C619")
INK = "#222222"
SYMBOLS = {
    "converged": "circle",
    "diverged": "x",
    "max_iter": "triangle-up-open",
    "stalled": "square-open",
    "noise_floor": "triangle-down-open",
    "oscillating": "star-open",
    "local_minimum": "diamond-open",
    "no_optimum": "circle-open",
}
_SIGNS = {"x": "×", "triangle-up-open": "△", "triangle-down-open": "▽", "square-open": "□"}
_SIGNS |= {"star-open": "☆", "diamond-open": "◇", "circle-open": "○"}


class Pen(NamedTuple):
    """How one line is drawn. Its dashes and its marks tell it apart in grey print."""

    color: str
    dash: str = "solid"
    mark: str = ""


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    traces: list[Trace]
    layout: dict[str, Any]

    @property
    def whole_caption(self) -> str:
        return sentences(f"{self.title}.", self.caption)


def status_key(statuses: Iterable[str]) -> str:
    """A caption's sentence that explains the marks of runs that did not converge."""
    present = set(statuses) - {"converged"}
    signs = [f"{_SIGNS[mark]} {status}" for status, mark in SYMBOLS.items() if status in present]
    return f"Marks for runs that did not converge: {', '.join(signs)}." if signs else ""


def sentences(*parts: object) -> str:
    """A caption from those of the parts that are not empty or false."""
    return " ".join(str(part) for part in parts if part)


def text(words: str) -> str:
    """Escape a user's words, since Plotly reads HTML tags in labels."""
    return escape(words, quote=False)


def axis(title: str, log: bool = False, span: Any = None) -> dict[str, Any]:
    settings = {
        "title": {"text": text(title), "standoff": 14},
        "type": "log" if log else "linear",
        **({"exponentformat": "power"} if log else {"tickformat": ",.8~g"}),
        "minorloglabels": "complete",
        "gridcolor": "#e8e8e8",
        "zeroline": False,
        "showline": True,
        "automargin": True,
    }
    if span is not None:
        settings["range"] = (np.log10(span) if log else np.asarray(span)).tolist()
    return settings


def padded(values: Any, margin: float) -> tuple[float, float]:
    """The range of the finite values, widened at each end by this share of it."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    pad = margin * (high - low or abs(high) or 1.0)
    return low - pad, high + pad


def numbers(values: Any) -> list[Any]:
    """The values for JSON: with ten digits, and with None for those that cannot be drawn."""
    return [
        float(f"{value:.10g}") if np.isfinite(value) else None
        for value in np.ravel(values).tolist()
    ]


def scatter(x: Any, y: Any, name: str, color: str, mode: str = "lines", **more: Any) -> Trace:
    return {
        "x": numbers(x),
        "y": numbers(y),
        "name": text(name),
        "mode": mode,
        "hoverlabel": {"namelength": -1},
        **more,
        "line": {"color": color, "width": 2.5, **more.get("line", {})},
        "marker": {"color": color, "size": 10, **more.get("marker", {})},
    }


def pen(index: int) -> Pen:
    """One of a series of pens, of which no two near ones share a colour, dashes or a mark."""
    return Pen(*(kinds[index % len(kinds)] for kinds in (PALETTE, DASHES, MARKS)))


def pens_of(count: int, ordered: bool = False) -> list[Pen]:
    """So many pens, in distinct colours or, for things that have an order, in shades."""
    if count <= len(PALETTE) and not ordered:
        return [pen(i)._replace(color=color) for i, color in enumerate(_BY_CONTRAST[:count])]
    shades = (_shade(index / max(count - 1, 1)) for index in range(count))
    return [pen(i)._replace(color=c) if count <= FEW else Pen(c) for i, c in enumerate(shades)]


def marked(x: Any, y: Any, name: str, pen: Pen, size: float = 9, **more: Any) -> Trace:
    """A line with a mark at each point."""
    line = {"dash": pen.dash, **more.pop("line", {})}
    marker = {"symbol": pen.mark or MARKS[0], "size": size}
    return scatter(x, y, name, pen.color, "lines+markers", line=line, marker=marker, **more)


def _shade(share: float) -> str:
    """The colour at this share of the way along the Viridis scale."""
    channels = [[int(color[i : i + 2], 16) for color in VIRIDIS] for i in (1, 3, 5)]
    stops = np.linspace(0, 1, len(VIRIDIS))
    return "#" + "".join(f"{round(np.interp(share, stops, channel)):02x}" for channel in channels)

"""A legend for print that covers no data: in a free corner, or else under the axes."""

from html import unescape
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.legend import Legend
from matplotlib.transforms import Bbox, ScaledTranslation

from gdexp.views.figures.artists import Lettering
from gdexp.views.figures.plot import Figure

_CORNERS = {"upper right": "NE", "lower left": "SW", "lower right": "SE", "upper left": "NW"}
_CLEARANCE = 0.09  # inches, for the legend's own margin and for the size of a mark
_OVERHANG = 0.3  # inches. Under the axes, a legend may reach so far beneath the y axis's labels.
_COMPACT: dict[str, Any] = {
    **{"frameon": False, "borderpad": 0, "borderaxespad": 0.4, "labelspacing": 0.3},
    **{"handlelength": 3, "handletextpad": 0.5, "columnspacing": 1.1},
}


def add_legend(
    figure: Figure, axes: Axes, entries: list[tuple[Any, str]], lettering: Lettering
) -> float:
    """Add the legend, and return the inches that it takes under the axes."""
    title = unescape(figure.layout.get("legend", {}).get("title", {}).get("text", ""))

    def legend(**where: Any) -> Legend:
        made = axes.legend(
            *zip(*entries, strict=True), title=title, fontsize=lettering["size"], **_COMPACT | where
        )
        for words in (*made.get_texts(), made.get_title()):
            words.set(**lettering)
        return made

    if not entries:
        return 0
    dpi, inside = axes.figure.dpi, legend()
    box = inside.get_window_extent().padded(_CLEARANCE * dpi)
    # Contours, regions and bars reach into every corner.
    if not any("type" in trace for trace in figure.traces) and (corner := _free_corner(axes, box)):
        inside.set_loc(corner)  # type: ignore[arg-type]
        return 0

    labels = axes.xaxis.get_tightbbox() or axes.bbox
    drop = (axes.bbox.y0 - labels.y0) / dpi + _CLEARANCE / 3
    under = axes.transAxes + ScaledTranslation(-_OVERHANG / 2, -drop, axes.figure.dpi_scale_trans)
    room = axes.bbox.width + _OVERHANG * dpi
    # The widest entry says how many columns surely fit. With narrower ones, one more may.
    for columns in range(
        min(int(room / inside.get_window_extent().width) + 1, len(entries)), 0, -1
    ):
        below = legend(
            loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=under, ncols=columns
        )
        if below.get_window_extent().width <= room:
            break
    height = below.get_window_extent().height + _CLEARANCE * dpi
    if not axes.figure.figure.get_layout_engine():
        # Nothing else will make room, so the axes give up some of theirs.
        left, bottom, width, tall = axes.get_position(original=True).bounds
        share = min((height + max(-labels.y0, 0)) / axes.figure.bbox.height, tall / 2)
        axes.set_position((left, bottom + share, width, tall - share))
        axes.set_in_layout(True)
    return float(height / dpi)


def _free_corner(axes: Axes, box: Bbox) -> str | None:
    """The first corner in which a box of this size touches nothing that is drawn."""
    if box.width > axes.bbox.width or box.height > axes.bbox.height:
        return None
    axes.autoscale_view()
    strokes = (line for line in axes.lines if line.get_linestyle() != "None")
    lines = [line.get_transform().transform_path(line.get_path()) for line in strokes]
    bands = [band.get_transform().transform_path(band.get_path()) for band in axes.patches]
    dots = (marks.get_offsets() for marks in axes.collections if isinstance(marks, PathCollection))
    marks = axes.transData.transform(np.vstack([np.empty((0, 2)), *dots]))
    words = [label.get_window_extent() for label in axes.texts]
    for corner, compass in _CORNERS.items():
        place = box.anchored(compass, container=axes.bbox)  # type: ignore[arg-type]
        if not (
            any(line.intersects_bbox(place, filled=False) for line in lines)
            or any(band.intersects_bbox(place) for band in bands)
            or place.count_contains(marks)
            or place.count_overlaps(words)
        ):
            return corner
    return None

"""Figures of a sweep over tolerances. Each function returns None if it does not suit the sweep."""

import math
from typing import Any

from gdexp.grouping import grouped
from gdexp.ranking.comparison import Comparison
from gdexp.ranking.labels import label
from gdexp.settings import NEAR
from gdexp.text import number
from gdexp.views.figures.plot import (
    INK,
    PALETTE,
    SYMBOLS,
    VIRIDIS,
    Figure,
    Trace,
    axis,
    scatter,
    sentences,
)

_LABEL_ROOM = 0.4  # An axis goes on by this share, for the label beside its last point.


def _status_marks(status: str, x: Any, y: Any) -> Trace:
    return scatter(
        [], [], status, INK, "markers", marker={"symbol": SYMBOLS[status], "size": 8}
    ) | {"x": x, "y": y}


def rate_by_tolerance(comparison: Comparison) -> Figure | None:
    """A heat map of the iterations for each η and tolerance."""
    keys = "optimizer.lr", "optimizer.tol"
    if not set(keys) <= set(comparison.varied) or not comparison.best:
        return None
    # Any other key that varies is fixed at the best run's value.
    others = [key for key in comparison.varied if key not in keys]
    best = comparison.best
    runs = [
        r
        for r in comparison.runs
        if all(r.flat.get(key) == best.flat.get(key) for key in others) and "lr" in r.metrics
    ]
    cells = {(number(r.metrics["lr"]), number(r.flat["optimizer.tol"])): r for r in runs}
    x, y = (sorted({cell[i] for cell in cells}, key=float) for i in (0, 1))
    grid = [[cells.get((lr, tol)) for lr in x] for tol in y]
    log_iterations = [
        [
            math.log10(r.metrics["iterations"]) if r and r.status == "converged" else None
            for r in row
        ]
        for row in grid
    ]
    heatmap = {
        "type": "heatmap",
        "x": x,
        "y": y,
        "z": log_iterations,
        "text": [
            [r and f"{r.status}, {r.metrics['iterations']:,.0f} iterations" for r in row]
            for row in grid
        ],
        "hoverinfo": "x+y+text",
        "colorscale": [[i / (len(VIRIDIS) - 1), color] for i, color in enumerate(VIRIDIS)],
        "colorbar": {
            "title": {"text": "iterations"},
            "tickvals": list(range(16)),
            "ticktext": [f"{10**k:,}" for k in range(16)],
        },
        "xgap": 1,
        "ygap": 1,
    }
    failed = grouped(
        (c for c in cells if cells[c].status != "converged"), lambda c: cells[c].status
    )
    marks = [_status_marks(cells[group[0]].status, *zip(*group, strict=True)) for group in failed]
    layout = {
        name: axis(title)
        | {"type": "category", "categoryarray": values, "showgrid": False, "nticks": 12}
        for name, title, values in (("xaxis", "η", x), ("yaxis", "tolerance", y))
    }
    legend = {"legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"}}
    return Figure(
        "η against the tolerance",
        sentences(
            "Coloured cells converged; marks say what became of the rest.",
            others and f"The other keys are those of the best run: {label(best.config, others)}.",
        ),
        [heatmap, *marks],
        layout | legend,
    )


def tolerances(comparison: Comparison) -> Figure | None:
    """The distance from the optimum against the iterations, with a point for each tolerance."""
    runs = [
        run for run in comparison.runs if run.metrics.get("distance") and run.status != "diverged"
    ]
    if comparison.varied != ["optimizer.tol"] or not runs:
        return None
    traces = [
        scatter(
            [run.metrics["iterations"] for run in group],
            [run.metrics["distance"] for run in group],
            group[0].status,
            PALETTE[group[0].status != "converged"],
            "markers+text",
            text=[f" tol = {number(run.flat['optimizer.tol'])}" for run in group],
            textposition="middle right",
            marker={"symbol": SYMBOLS[group[0].status], "size": 13},
        )
        for group in grouped(runs, lambda run: run.status)
    ]
    longest = max(run.metrics["iterations"] for run in runs) or 1
    line = {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": NEAR,
        "y1": NEAR,
        "line": {"dash": "dash", "color": INK, "width": 1},
    }
    return Figure(
        "What each tolerance costs and buys",
        "A run that stops above the dashed line has stopped falsely.",
        traces,
        {
            "xaxis": axis("iterations", span=(-0.04 * longest, (1 + _LABEL_ROOM) * longest)),
            "yaxis": axis("distance from the optimum", True),
            "shapes": [line],
        },
    )

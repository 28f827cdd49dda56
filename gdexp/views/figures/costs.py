"""Figures of what settings cost. Each function returns None if it does not suit the sweep."""

import math
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

from gdexp.ranking.comparison import Comparison, Method, SeedGroup
from gdexp.ranking.record import Run
from gdexp.text import listing, number, power
from gdexp.views.figures.looks import Look, Pens, fewer, left_out
from gdexp.views.figures.plot import (
    INK,
    STAR,
    SYMBOLS,
    Figure,
    axis,
    marked,
    numbers,
    scatter,
    sentences,
    status_key,
    text,
)
from gdexp.views.summary.race import with_symbols

_MOST_METHODS = 24  # The legend has no room for more.
_MOST_LARGE_MARKS = 24  # More of them would overlap along one line.
_MISSES = ": misses the level"  # It follows the name of a method that has no cost to draw.
_MOST_BARS = 16  # The settings' names would overlap beyond that.


def rates(comparison: Comparison, methods: list[Method], pens: Pens) -> Figure | None:
    """The cost against η, with a dashed line where theory gives a sharp stability limit."""
    methods = [m for m in methods if len({s.lr for s in m.settings if s.lr}) > 1]
    total, leading = len(methods), [m for m in comparison.standings if m in methods][:_MOST_METHODS]
    methods = [method for method in methods if method in leading]
    if not methods:
        return None
    level = comparison.level
    # Methods that stop in different ways can be compared only at one accuracy.
    bests = [method.best.typical for method in methods]
    stop_differently = len({run.flat["optimizer.name"] for run in bests}) > 1 or any(
        run.samples for run in bests
    )
    by_cost = stop_differently and any(method.best.cost(level) < math.inf for method in methods)

    def height(setting: SeedGroup) -> float:
        if setting.gap == math.inf:
            return math.nan
        return (
            setting.cost(level)
            if by_cost
            else median(run.metrics["iterations"] for run in setting.runs)
        )

    everything = [setting for method in methods for setting in method.settings]
    # Diverged runs stand above all others, with a row for each method.
    top = 2 * max(filter(math.isfinite, map(height, everything)), default=1)
    traces, limits = [], {}
    missing = [m for m in methods if by_cost and m.best.cost(level) == math.inf]
    for index, (method, run) in enumerate(zip(methods, bests, strict=True)):
        color = (pen := pens[method.name]).color
        settings = sorted((s for s in method.settings if s.lr), key=lambda s: s.lr or 0)
        x, y = [s.lr for s in settings], np.array(list(map(height, settings)))
        statuses = [setting.typical.status for setting in settings]
        size = 8 if len(x) <= _MOST_LARGE_MARKS else 5
        marker = {
            "symbol": [SYMBOLS[status] for status in statuses],
            "size": [0 if status == "converged" else 1.5 * size for status in statuses],
            "opacity": 1,
        }
        marks = scatter(
            x, np.where(np.isnan(y), top * 1.25**index, y), "", color, "markers", marker=marker
        )
        name = with_symbols(method.name) + _MISSES * (method in missing)
        line = marked(x, y, name, pen, size, legendgroup=str(index))
        traces += [line, marks | {"text": statuses, "showlegend": False, "legendgroup": str(index)}]
        if run.limit_is_sharp:
            limits[run.metrics["lr_limit"]] = "limit" if "beta" in run.metrics else "2/L", color
    present = {setting.typical.status for setting in everything if height(setting) != math.inf}
    caption = sentences(
        limits and "The upright dashes are the stability limit, past which descent diverges.",
        status_key(present),
        "diverged" in present and "Diverged runs stand at the top.",
        math.inf in map(height, everything) and "Settings that never get there are not drawn.",
        len(methods) < total and f"Of the {total} methods, the best {len(methods)} are drawn.",
    )
    unit = comparison.unit
    unit = _work_unit(bests) if unit == "epochs" else unit
    layout = {
        "xaxis": _rate_axis(len(missing), len(methods)),
        "yaxis": axis(f"{unit} to {power(level)}" if by_cost else "iterations", True),
        "shapes": [
            _limit_line(limit, *look, alone=len(limits) == 1) for limit, look in limits.items()
        ],
    }
    return Figure("The cost of each η", caption, traces, layout)


def trials(searches: list[tuple[Look, dict[str, Any]]], level: float) -> Figure | None:
    """The trials of `lr=tune`: their cost to the race's level, or their gap if none holds it."""
    searches = [(look, tried) for look, tried in searches if "lr" in tried]
    holding = [s for s in searches if s[0].setting.typical.metrics.get("tune_accuracy") == level]
    y_column, traces = "epochs_to_accuracy" if holding else "gap", []
    for (setting, name, pen), table in holding or searches:
        others = (table[f"tuned_{k}"] == v for k, v in setting.typical.tuned_values.items())
        rows = np.all([table["lr"] > 0, *others], axis=0)  # at the chosen values of other keys
        rates, heights = table["lr"][rows], table[y_column][rows]
        group: dict[str, Any] = {"legendgroup": text(name)}
        drawn = np.where(np.isfinite(heights), rates, np.nan)
        traces.append(marked(drawn, heights, name, pen, 6, line={"width": 1.5}, **group))
        chosen = heights[rates == setting.lr]
        group["showlegend"] = False
        traces.append(
            scatter(setting.lr, chosen, "chosen", pen.color, "markers", marker=STAR, **group)
        )
    heights = [height for trace in traces for height in trace["y"] if height is not None]
    if not heights:
        return None
    drawn_looks = [look for look, _ in holding]
    missing = [look for look, _ in searches if holding and look not in drawn_looks]
    traces += [marked(math.nan, math.nan, look.name + _MISSES, look.pen, 6) for look in missing]
    unit = _work_unit([look.setting.typical for look, _ in searches])
    layout = {
        "xaxis": _rate_axis(len(missing), len(searches)),
        "yaxis": axis(f"{unit} to {power(level)}" if holding else "gap", min(heights) > 0),
    }
    names = listing(look.setting.name for look in missing)
    caption = sentences(
        "Each mark is an η that was tried, and a star is the one that was chosen.",
        holding
        and "A trial is not drawn if it was stopped before it reached the level, or if it passed "
        "the level so narrowly that another seed might fail.",
        missing and f"Nor are the methods that do not hold this level: {names}.",
    )
    return Figure("The search for η", caption, traces, layout)


def _work_unit(runs: list[Run]) -> str:
    """Where each step is one pass over the data, the figure of the gap says iterations too."""
    by_steps = all(run.metrics.get("epochs") == run.metrics["iterations"] for run in runs)
    return "iterations" if by_steps else "epochs"


def _rate_axis(missing: int, total: int) -> dict[str, Any]:
    """Its title counts the methods without a cost, since a panel may lose caption and legend."""
    remark = f" (level missed by {missing} of {total} methods)"
    return axis(f"η{remark}" if missing else "η", True)


def _limit_line(limit: float, name: str, color: str, alone: bool) -> dict[str, Any]:
    line = {"dash": "dash", "color": INK if alone else color, "width": 1.5}
    place = {"textposition": "end", "textangle": 0, "xanchor": "right", "yanchor": "top"}
    words = place | {"text": f"{name} = {number(limit)}" * alone}
    ends = {"x0": limit, "x1": limit, "yref": "paper", "y0": 0, "y1": 1}
    return {"type": "line", "line": line, "label": words, **ends}


def seed_shares(comparison: Comparison, looks: list[Look]) -> Figure | None:
    """For each setting, the share of its seeds that reached the level and that converged."""
    looks = fewer(looks, _MOST_BARS, comparison)
    settings = [look.setting for look in looks]
    if not any(len(setting.runs) > 1 for setting in settings):
        return None
    tests: dict[str, Callable[[Run], bool]] = {
        f"reached {power(comparison.level)}": lambda run: comparison.cost_metric in run.metrics,
        "converged": lambda run: run.status == "converged",
    }
    bars = [
        {
            "type": "bar",
            "name": name,
            "orientation": "h",
            "y": [text(look.name) for look in looks],
            "x": numbers([np.mean(list(map(test, setting.runs))) for setting in settings]),
            "marker": {"color": color},
            "width": width,
        }
        for (name, test), color, width in zip(
            tests.items(), ("#bbbbbb", "#333333"), (0.7, 0.3), strict=True
        )
    ]
    layout = {
        "barmode": "overlay",  # Each bar is then level with its label, even if the other is empty.
        "yaxis": axis("") | {"type": "category", "autorange": "reversed", "dtick": 1},
        "xaxis": axis("share of seeds", span=(0, 1.02)) | {"tickformat": ".0%"},
    }
    return Figure(
        "The share of seeds that got there",
        sentences("Converged also needs the stop rule to be met.", left_out(looks, comparison)),
        bars,
        layout,
    )

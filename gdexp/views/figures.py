"""Figures that compare runs. Each function gives None where its figure does not suit the sweep."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gdexp.text import number
from gdexp.tracking.sweeps import Entry
from gdexp.views.comparison import COST, Contest, Setting, grouped
from gdexp.views.findings import SIZES, Growth, spoken
from gdexp.views.plot import (
    INK,
    PALETTE,
    SYMBOLS,
    VIRIDIS,
    Figure,
    Trace,
    axis,
    numbers,
    scatter,
    shade,
    text,
    thinned,
)

Curves = Callable[[Entry], dict[str, Any]]
_MOST_CURVES = 200


def shown_settings(contest: Contest) -> list[tuple[Setting, str]]:
    """The settings to draw, each with its colour. Among many, each method at its best η."""
    settings = contest.settings
    if (
        len(settings) > len(PALETTE)
        and len({s.runs[0].flat["optimizer.name"] for s in settings}) > 1
    ):
        settings = [method.best for method in contest.methods]
    elif len(settings) > len(PALETTE) and {"optimizer.lr", "optimizer.tol"} <= set(contest.varied):
        # A tolerance only cuts the same path short, so the longest run of each η shows them all.
        paths = grouped(settings, lambda s: str(s.runs[0].config["optimizer"] | {"tol": 0}))
        settings = [max(path, key=lambda s: s.typical.metrics["iterations"]) for path in paths]
    settings = settings[:: math.ceil(len(settings) / _MOST_CURVES) or 1]
    if len(settings) <= len(PALETTE):
        return list(zip(settings, PALETTE, strict=False))
    settings = sorted(settings, key=lambda setting: setting.lr or 0)
    return [(setting, shade(i / (len(settings) - 1))) for i, setting in enumerate(settings)]


def descent(contest: Contest, curves: Curves) -> Figure | None:
    if not (shown := shown_settings(contest)):
        return None
    runs = [run for setting, _ in shown for run in setting.runs]
    by_passes = any(run.metrics["epochs"] != run.metrics["iterations"] for run in runs)
    across = "epoch" if by_passes else "step"
    up = "gap" if "final_gap" in runs[0].metrics else "loss"
    drawn = [(setting, color, _over_seeds(setting, curves, across, up)) for setting, color in shown]
    if by_passes:
        earliest = min((x[1] for _, _, (x, _) in drawn if len(x) > 1), default=1)
        drawn = [(setting, color, _held(*xy, earliest)) for setting, color, xy in drawn]
    ends = [x[-1] for _, _, (x, _) in drawn]
    log_x = by_passes or max(ends) > 20 * min(ends) or len(shown) > len(PALETTE)
    heights = np.concatenate([ys.ravel() for _, _, (_, ys) in drawn])
    log_y = bool((heights > 0).any() and (heights >= 0).all())
    # A diverged run leaves through the top, instead of flattening the others.
    first = max(float(ys[:, 0].max()) for _, _, (_, ys) in drawn)
    steady = [ys.max() for setting, _, (_, ys) in drawn if setting.gap < math.inf]
    top = min(heights.max(), max([1000 * first, *steady]))
    span = (max(heights[heights > 0].min(), top * 1e-26) / 3, top * 3) if log_y else None

    traces: list[Trace] = []
    theory: list[Trace] = []
    step = math.ceil(len(shown) / 10)
    for index, (setting, color, (x, ys)) in enumerate(drawn):
        style = {"legendgroup": str(index), "showlegend": False}
        if len(ys) > 1:
            outline = (
                np.concatenate([x, x[::-1]]),
                np.concatenate([ys.max(axis=0), ys.min(axis=0)[::-1]]),
            )
            keep = outline[0] > 0
            traces.append(
                scatter(
                    outline[0][keep],
                    outline[1][keep],
                    "",
                    color,
                    "none",
                    fill="toself",
                    fillcolor=f"{color}30",
                    hoverinfo="skip",
                    **style,
                )
            )
        y, statuses = np.median(ys, axis=0), {run.status for run in setting.runs}
        status = setting.typical.status
        note = f" ({status})" if statuses == {status} != {"converged"} else ""
        width = {"width": 3 if len(shown) <= len(PALETTE) else 1.5}
        named = style | {"showlegend": index % step == 0 or index == len(drawn) - 1}
        traces.append(scatter(x, y, spoken(setting.name) + note, color, line=width, **named))
        last = int((y > top).argmax()) if (y > top).any() else -1
        marker = {"symbol": SYMBOLS[status], "size": 12 if len(shown) <= len(PALETTE) else 7}
        traces.append(
            scatter(x[last], min(y[last], top), status, color, "markers", marker=marker, **style)
        )
        if (
            len(ys) == 1
            and len(shown) <= len(PALETTE)
            and "predicted_gap" in (curve := curves(setting.typical))
        ):
            kept = thinned(len(curve[across]), 300)[int(log_x) :]
            dashes = {
                "line": {"dash": "dot", "width": 1.3},
                "legendgroup": "theory",
                "showlegend": not theory,
            }
            theory.append(
                scatter(
                    curve[across][kept],
                    curve["predicted_gap"][kept],
                    "exact theory",
                    INK,
                    hoverinfo="skip",
                    **dashes,
                )
            )
    caption = "Each curve ends in a mark for its status."
    caption += " Lines are medians over seeds, and bands their range." * (len(runs) > len(shown))
    caption += " Dotted lines are the closed form, from the Hessian's spectrum." * bool(theory)
    return Figure(
        "The gap to the optimum" if up == "gap" else "The loss",
        caption,
        traces + theory,
        {
            "xaxis": axis("passes over the data" if by_passes else "iterations", log_x),
            "yaxis": axis("J − J*" if up == "gap" else "J", log_y, span),
        },
    )


def _over_seeds(setting: Setting, curves: Curves, across: str, up: str) -> tuple[Any, Any]:
    """One x, and each seed's y on it. A run that has ended keeps its last value."""
    each = [curves(run) for run in setting.runs]
    longest = max((curve[across] for curve in each), key=lambda x: x[-1])
    x = longest[thinned(len(longest), 300)]
    if setting.runs[0].flat.get("optimizer.batch_size") and len(longest) > 300:
        # Points crowd into the first epoch, so space them by their place on the log axis.
        wanted = np.geomspace(longest[1], longest[-1], 400)
        x = longest[np.unique([0, *np.searchsorted(longest, wanted).clip(0, len(longest) - 1)])]
    return x, np.array([np.interp(x, curve[across], curve[up]) for curve in each])


def _held(x: Any, ys: Any, earliest: float) -> tuple[Any, Any]:
    """A log axis has no 0, so show a method waiting at its start until its first step."""
    if len(x) < 2:
        return x, ys
    return np.concatenate([[earliest], x[1:2], x[1:]]), np.hstack([ys[:, :1], ys])


def rates(contest: Contest) -> Figure | None:
    """Cost against η, with the wall where theory puts one."""
    methods = [m for m in contest.methods if len({s.lr for s in m.settings if s.lr}) > 1]
    if not methods:
        return None
    # Methods with different stop behaviour can be compared only at one accuracy.
    by_cost = len({m.best.typical.flat["optimizer.name"] for m in methods}) > 1 or any(
        m.best.typical.flat.get("optimizer.batch_size") for m in methods
    )
    if by_cost and all(math.isinf(m.best.cost) for m in methods):
        by_cost = False

    def height(setting: Setting) -> float:
        return (
            setting.cost
            if by_cost
            else float(np.median([r.metrics["iterations"] for r in setting.runs]))
        )

    heights = [height(s) for m in methods for s in m.settings if s.gap < math.inf]
    top = 2 * max((h for h in heights if h < math.inf), default=1)  # where diverged runs go
    traces, walls = [], {}
    for index, method in enumerate(methods[:24]):
        color = (
            PALETTE[index] if len(methods) <= len(PALETTE) else shade(index / min(len(methods), 24))
        )
        settings = sorted((s for s in method.settings if s.lr), key=lambda s: s.lr or 0)
        statuses = [setting.typical.status for setting in settings]
        x, y = np.array([s.lr for s in settings]), np.array(list(map(height, settings)))
        diverged = np.array(statuses) == "diverged"
        group = {"legendgroup": f"method {index}"}
        traces.append(
            scatter(
                x,
                np.where(diverged, np.nan, y),
                spoken(method.name),
                color,
                **group,
            )
        )
        marker = {
            "symbol": [SYMBOLS[status] for status in statuses],
            "size": 11 if len(x) < 25 else 7,
        }
        traces.append(
            scatter(
                x,
                np.where(diverged, top * 1.25**index, y),
                method.name,
                color,
                "markers",
                marker=marker,
                text=statuses,
                showlegend=False,
                **group,
            )
        )
        run = method.best.typical
        if (
            "lr_limit" in run.metrics
            and not run.flat.get("optimizer.batch_size")
            and "accuracy" not in run.metrics
        ):
            plain = "beta" not in run.metrics
            walls[run.metrics["lr_limit"]] = "2/L" if plain else "limit", color if by_cost else INK
    present = {
        s.typical.status
        for m in methods
        for s in m.settings
        if height(s) < math.inf or s.gap == math.inf
    }
    traces += [
        scatter([np.nan], [np.nan], status, INK, "markers", marker={"symbol": symbol})
        for status, symbol in SYMBOLS.items()
        if status in present
    ]
    shapes = [
        {
            "type": "line",
            "x0": limit,
            "x1": limit,
            "yref": "paper",
            "y0": 0,
            "y1": 1,
            "line": {"dash": "dash", "color": color, "width": 1.5},
        }
        | (
            {
                "label": {
                    "text": f"{name} = {number(limit)}",
                    "textposition": "end",
                    "textangle": 0,
                    "xanchor": "right",
                    "yanchor": "top",
                }
            }
            if len(walls) == 1
            else {}
        )
        for limit, (name, color) in walls.items()
    ]
    caption = "Dashed: the stability limit, past which descent diverges. " * bool(walls)
    caption += "Diverged runs stand at the top. " * ("diverged" in present)
    caption += "Other settings that never reach this accuracy are not drawn." * by_cost
    up = "epochs to close 99.99% of the gap" if by_cost else "iterations"
    return Figure(
        "The cost of each η",
        caption,
        traces,
        {"xaxis": axis("η", True), "yaxis": axis(up, True), "shapes": shapes},
    )


def rate_by_tolerance(contest: Contest) -> Figure | None:
    keys = "optimizer.lr", "optimizer.tol"
    if not set(keys) <= set(contest.varied) or not contest.best:
        return None
    # Whatever else varies is held where the best run has it.
    others = [key for key in contest.varied if key not in keys]
    best = contest.best
    runs = [
        r
        for r in contest.runs
        if all(r.flat.get(key) == best.flat.get(key) for key in others) and "lr" in r.metrics
    ]
    cells = {(number(r.metrics["lr"]), number(r.flat["optimizer.tol"])): r for r in runs}
    x, y = (sorted({cell[i] for cell in cells}, key=float) for i in (0, 1))
    grid = [[cells.get((lr, tol)) for lr in x] for tol in y]
    powers = [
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
        "z": powers,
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
        (item for item in cells.items() if item[1].status != "converged"),
        lambda item: item[1].status,
    )
    marks = [
        scatter(
            [],
            [],
            group[0][1].status,
            INK,
            "markers",
            marker={"symbol": SYMBOLS[group[0][1].status], "size": 8},
            showlegend=True,
        )
        | {"x": [cell[0] for cell, _ in group], "y": [cell[1] for cell, _ in group]}
        for group in failed
    ]
    layout = {
        name: axis(title)
        | {"type": "category", "categoryarray": values, "showgrid": False, "nticks": 12}
        for name, title, values in (("xaxis", "η", x), ("yaxis", "tolerance", y))
    }
    legend = {"legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"}}
    return Figure(
        "η against the tolerance",
        "Coloured cells converged; marks say what became of the rest.",
        [heatmap, *marks],
        layout | legend,
    )


def tolerances(contest: Contest) -> Figure | None:
    runs = [run for run in contest.runs if run.metrics.get("distance") and run.status != "diverged"]
    if contest.varied != ["optimizer.tol"] or not runs:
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
            cliponaxis=False,
            marker={"symbol": SYMBOLS[group[0].status], "size": 13},
        )
        for group in grouped(runs, lambda run: run.status)
    ]
    line = {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": 1e-3,
        "y1": 1e-3,
        "line": {"dash": "dash", "color": INK, "width": 1},
    }
    return Figure(
        "What each tolerance costs and buys",
        "A run that stops above the dashed line has stopped falsely.",
        traces,
        {
            "xaxis": axis("iterations"),
            "yaxis": axis("distance from the optimum", True),
            "shapes": [line],
        },
    )


def seed_shares(contest: Contest) -> Figure | None:
    settings = [setting for setting, _ in shown_settings(contest)]
    if not any(len(setting.runs) > 1 for setting in settings):
        return None
    tests: dict[str, Callable[[Entry], bool]] = {
        "closed 99.99% of the gap": lambda run: COST in run.metrics,
        "converged": lambda run: run.status == "converged",
    }
    bars = [
        {
            "type": "bar",
            "name": name,
            "x": [text(spoken(setting.name)).replace(" η", "<br>η") for setting in settings],
            "y": numbers([np.mean(list(map(test, setting.runs))) for setting in settings]),
            "marker": {"color": color},
        }
        for (name, test), color in zip(tests.items(), PALETTE, strict=False)
    ]
    layout = {
        "xaxis": axis("") | {"type": "category"},
        "yaxis": axis("share of seeds", span=(0, 1.02)) | {"tickformat": ".0%"},
    }
    return Figure(
        "The share of seeds that got there",
        "Converged also needs the stop rule to be met.",
        bars,
        layout,
    )


def scaling(fits: list[Growth]) -> list[Figure]:
    """Time against each size, with the other at its largest."""
    figures = []
    for key in fits[0].exponents:
        other = next(name for name in SIZES if name != key)
        held = max(run.flat[other] for run in fits[0].runs)
        traces = []
        for fit, color in zip(fits, PALETTE, strict=False):
            runs = sorted(
                (run for run in fit.runs if run.flat[other] == held), key=lambda run: run.flat[key]
            )
            x, y = [run.flat[key] for run in runs], [run.metrics["solve_seconds"] for run in runs]
            traces.append(
                scatter(
                    x, y, f"{fit.method}: exponent {fit.exponents[key]:.1f}", color, "lines+markers"
                )
            )
        caption = f"At {held:,} {SIZES[other]}. Exponents are fitted to all the runs."
        layout = {"xaxis": axis(SIZES[key], True), "yaxis": axis("seconds", True)}
        figures.append(Figure(f"Time as the {SIZES[key]} grow", caption, traces, layout))
    return figures

"""The figure of the gap against the work done."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gdexp.verdict.ranking import Comparison, SeedGroup, grouped
from gdexp.verdict.record import Run
from gdexp.views.findings import spoken
from gdexp.views.plot import (
    INK,
    PALETTE,
    SYMBOLS,
    Figure,
    Trace,
    axis,
    scatter,
    shade,
    text,
    thinned,
)

Curves = Callable[[Run], dict[str, Any]]
_MOST_CURVES = 200


def shown_settings(comparison: Comparison) -> list[tuple[SeedGroup, str]]:
    """The settings to draw, each with its colour. Among many, each method at its best η."""
    settings = comparison.settings
    if (
        len(settings) > len(PALETTE)
        and len({s.runs[0].flat["optimizer.name"] for s in settings}) > 1
    ):
        settings = [method.best for method in comparison.methods]
    elif len(settings) > len(PALETTE) and {"optimizer.lr", "optimizer.tol"} <= set(
        comparison.varied
    ):
        # A tolerance only cuts the same path short, so the longest run of each η shows them all.
        paths = grouped(settings, lambda s: str(s.runs[0].config["optimizer"] | {"tol": 0}))
        settings = [max(path, key=lambda s: s.typical.metrics["iterations"]) for path in paths]
    settings = settings[:: math.ceil(len(settings) / _MOST_CURVES) or 1]
    if len(settings) <= len(PALETTE):
        return list(zip(settings, PALETTE, strict=False))
    settings = sorted(settings, key=lambda setting: setting.lr or 0)
    return [(setting, shade(i / (len(settings) - 1))) for i, setting in enumerate(settings)]


class _Line(NamedTuple):
    setting: SeedGroup
    color: str
    x: Any
    ys: Any  # one row for each seed


def descent(comparison: Comparison, curves: Curves) -> Figure | None:
    if not (shown := shown_settings(comparison)):
        return None
    runs = [run for setting, _ in shown for run in setting.runs]
    by_passes = any(run.metrics["epochs"] != run.metrics["iterations"] for run in runs)
    across, up = (
        "epoch" if by_passes else "step",
        "gap" if "final_gap" in runs[0].metrics else "loss",
    )
    lines = [
        _Line(setting, color, *_over_seeds(setting, curves, across, up)) for setting, color in shown
    ]
    few, ends = len(lines) <= len(PALETTE), [line.x[-1] for line in lines]
    if log_x := by_passes or not few or max(ends) > 20 * min(ends):
        earliest = min((line.x[1] for line in lines if len(line.x) > 1), default=1)
        lines = [_held(line, earliest) if by_passes else line for line in lines]

    # A diverged run leaves through the top, instead of flattening the others.
    heights = np.concatenate([line.ys.ravel() for line in lines])
    ceilings = (
        line.ys.max() if line.setting.gap < math.inf else 1000 * line.ys[0, 0] for line in lines
    )
    top = min(heights.max(), max(ceilings))
    log_y = bool(top > 0 and (heights >= 0).all())
    span = (max(heights[heights > 0].min(), top * 1e-26) / 3, top * 3) if log_y else None

    named = {*range(0, len(lines), math.ceil(len(lines) / 10)), len(lines) - 1}
    traces = [t for i, line in enumerate(lines) for t in _traces(line, top, few, i in named)]
    theory = _theory(runs, curves, across, log_x) if len(runs) <= len(PALETTE) else []
    caption = "Each curve ends in a mark for its status."
    caption += " Lines are medians over seeds, and bands their range." * (len(runs) > len(lines))
    caption += " Dotted lines are the closed form, from the Hessian's spectrum." * bool(theory)
    floors = [(line, line.setting.typical.metrics.get("predicted_floor")) for line in lines if few]
    for line, floor in floors:
        if floor and len(line.x) > 1:
            dashes: dict[str, Any] = {"line": {"dash": "dash", "width": 1.3}, "showlegend": False}
            theory.append(
                scatter(line.x[[1, -1]], [floor] * 2, "predicted floor", line.color, **dashes)
            )
    if any(floor for _, floor in floors):
        caption += " Dashed lines are the noise floors that theory predicts."
    layout = {
        "xaxis": axis("passes over the data" if by_passes else "iterations", log_x),
        "yaxis": axis("J − J*" if up == "gap" else "J", log_y, span),
    }
    return Figure(
        "The gap to the optimum" if up == "gap" else "The loss", caption, traces + theory, layout
    )


def _traces(line: _Line, top: float, bold: bool, named: bool) -> Iterator[Trace]:
    """A setting's band, its median, and the mark at its end."""
    setting, color, x, ys = line
    group: dict[str, Any] = {"legendgroup": text(setting.name), "showlegend": False}
    if len(ys) > 1:
        outline = np.append(x, x[::-1]), np.append(ys.max(axis=0), ys.min(axis=0)[::-1])
        band: dict[str, Any] = {"fill": "toself", "fillcolor": f"{color}30", "hoverinfo": "skip"}
        yield scatter(*outline, "", color, "none", **group | band)
    y, status = np.median(ys, axis=0), setting.typical.status
    note = f" ({status})" * ({run.status for run in setting.runs} == {status} != {"converged"})
    style: dict[str, Any] = {"showlegend": named, "line": {"width": 3 if bold else 1.5}}
    yield scatter(x, y, spoken(setting.name) + note, color, **group | style)
    last = int((y > top).argmax()) if (y > top).any() else -1
    marker = {"symbol": SYMBOLS[status], "size": 12 if bold else 7}
    yield scatter(x[last], min(y[last], top), status, color, "markers", marker=marker, **group)


def _theory(runs: list[Run], curves: Curves, across: str, log_x: bool) -> list[Trace]:
    style: dict[str, Any] = {
        "line": {"dash": "dot", "width": 1.3},
        "legendgroup": "theory",
        "hoverinfo": "skip",
    }
    traces: list[Trace] = []
    for curve in map(curves, runs):
        if "predicted_gap" in curve:
            kept = thinned(len(curve[across]), 300)[int(log_x) :]
            x, y = curve[across][kept], curve["predicted_gap"][kept]
            traces.append(scatter(x, y, "exact theory", INK, showlegend=not traces, **style))
    return traces


def _over_seeds(setting: SeedGroup, curves: Curves, across: str, up: str) -> tuple[Any, Any]:
    """One x, and each seed's y on it. A run that has ended keeps its last value."""
    each = [curves(run) for run in setting.runs]
    longest = max((curve[across] for curve in each), key=lambda x: x[-1])
    x = longest[thinned(len(longest), 300)]
    if setting.runs[0].samples and len(longest) > 300:
        # Points crowd into the first epoch, so space them by their place on the log axis.
        wanted = np.geomspace(longest[1], longest[-1], 400)
        x = longest[np.unique([0, *np.searchsorted(longest, wanted).clip(0, len(longest) - 1)])]
    return x, np.array([np.interp(x, curve[across], curve[up]) for curve in each])


def _held(line: _Line, earliest: float) -> _Line:
    """A log axis has no 0, so show a method waiting at its start until its first step."""
    if len(line.x) < 2:
        return line
    x, ys = (
        np.concatenate([[earliest], line.x[1:2], line.x[1:]]),
        np.hstack([line.ys[:, :1], line.ys]),
    )
    return line._replace(x=x, ys=ys)

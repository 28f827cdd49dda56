"""What a sweep found, in sentences computed from its runs."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gdexp.grouping import grouped
from gdexp.ranking.comparison import Comparison, SeedGroup
from gdexp.ranking.labels import short_value
from gdexp.ranking.record import Run
from gdexp.text import count, listing, number, point
from gdexp.verdict.status import Status
from gdexp.views.summary.race import setting_name, winner

_MOST_VALUES = 6  # A sentence stays readable if it lists no more.
_CLEAR_LEAD = 10  # A gap that is this many times smaller is plainly lower on a log axis.
_SAME_PLACE = 2  # Runs whose θ agree to so many decimals are in one minimum.


def findings(comparison: Comparison) -> list[str]:
    """What one problem's runs show, the most important first. Each opens with its gist."""
    if overshoot := _overshoot(comparison):  # It also says which runs diverged.
        return [overshoot, winner(comparison)]
    main = _starts(comparison) or _tolerances(comparison) or winner(comparison)
    return [main, *_divergence(comparison)]


def early_lead(comparison: Comparison, curve: Callable[[Run], dict[str, Any]]) -> list[str]:
    """Tell of a method whose median curve is far below the winner's after one epoch."""

    def after_one_epoch(run: Run) -> float:
        points = curve(run)
        if "gap" not in points or points["epoch"][-1] < 1:
            return np.nan
        if not run.samples:  # θ stays where it is until a step has been paid for in full.
            return float(points["gap"][points["epoch"] <= 1][-1])
        # Between its points a curve is drawn straight, on a log axis.
        logs = np.log(np.maximum(points["gap"], np.finfo(float).tiny))
        return float(np.exp(np.interp(1, points["epoch"], logs)))

    def gap(setting: SeedGroup) -> float:
        return float(np.median(list(map(after_one_epoch, setting.runs))))

    if not (best := comparison.winner):
        return []
    gaps = {method.best: gap(method.best) for method in comparison.methods}
    ahead = [setting for setting in gaps if _CLEAR_LEAD * gaps[setting] < gaps[best]]
    if not (early := min(ahead, key=gaps.__getitem__, default=None)):
        return []
    return [
        f"After one epoch {setting_name(early)} is ahead, with a gap of {number(gaps[early], 2)} "
        f"against {number(gaps[best], 2)} for {setting_name(best)}."
    ]


def methods_used(comparison: Comparison) -> str:
    """A sentence that names each method with its η, which the runs' names may leave out."""
    parts = []
    for same in grouped(comparison.settings, lambda setting: setting.method):
        flat, rates = same[0].runs[0].flat, sorted({s.lr for s in same if s.lr})
        typed = {str(s.runs[0].flat.get("optimizer.lr")) for s in same}
        span = " to ".join(dict.fromkeys(map(number, rates[:1] + rates[-1:])))
        how = (
            f" ({typed.pop()})"
            if len(typed) == 1 and isinstance(flat.get("optimizer.lr"), str)
            else ""
        )
        schedules = dict.fromkeys(s.runs[0].flat.get("optimizer.schedule") for s in same)
        schedule = (
            f", {' or '.join(map(str, schedules))}" if set(schedules) - {None, "constant"} else ""
        )
        parts.append(
            f"{same[0].method} with η = {span}{how}{schedule}" if rates else same[0].method
        )
    parts += ["analytic"] if comparison.reference else []
    return f"{'Methods' if parts[1:] else 'Method'}: {'; '.join(parts)}."


def _values(runs: Iterable[Run], key: str) -> str:
    return listing(dict.fromkeys(short_value(run.flat[key]) for run in runs), _MOST_VALUES)


def winner_unless_trivial(comparison: Comparison) -> str | None:
    """Tolerances all take one path, so none of them is faster."""
    return None if _tolerances(comparison) else winner(comparison)


def _divergence(comparison: Comparison) -> list[str]:
    """Which methods diverged, and at which η."""

    def tell(runs: list[Run]) -> str:
        diverged = [run for run in runs if run.status == Status.DIVERGED]
        rates = sorted({run.metrics["lr"] for run in diverged if "lr" in run.metrics})
        name = f"{runs[0].flat['optimizer.name']} diverged"
        above = [run for run in runs if rates and run.metrics.get("lr", 0) >= rates[0]]
        if len(above) != len(diverged):  # Something other than η decides.
            return name + f" in {len(diverged):,} of {len(runs):,} runs" * (len(runs) > 1)
        where = f"every η from {number(rates[0])} up" if rates[1:] else f"η = {number(rates[0])}"
        limit, *others = {run.limit_is_sharp and run.metrics.get("lr_limit") for run in runs}
        if others or not limit or rates[0] < limit:
            return f"{name} at {where}"
        return f"{name} at {where}, past its stability limit of {number(limit)}"

    methods = grouped(comparison.runs, lambda run: run.flat["optimizer.name"])
    parts = [tell(runs) for runs in methods if any(r.status == Status.DIVERGED for r in runs)]
    return [f"{'; '.join(parts)}."] if parts else []


def _starts(comparison: Comparison) -> str | None:
    """Where each start ends, in a sweep over the starts on a function."""
    if comparison.varied != ["optimizer.init"] or "dataset" in comparison.runs[0].config:
        return None

    def place(run: Run) -> str:
        keys = (f"theta_{j}" for j in range(len(run.metrics)))
        return point(round(run.metrics[key], _SAME_PLACE) for key in keys if key in run.metrics)

    def fate(run: Run) -> str:
        is_only = len({place(r) for r in comparison.runs if r.status == run.status}) == 1
        if run.status == Status.LOCAL_MINIMUM:
            return "in a local minimum" if is_only else f"in the local minimum at {place(run)}"
        if run.status != Status.CONVERGED:
            return f"as {run.status}"
        is_lowest = is_only and comparison.has_optimum
        return "in the lowest minimum" if is_lowest else f"in the minimum at {place(run)}"

    caveat = "" if comparison.has_optimum else " Nothing certifies that no minimum is lower."
    if len(ends := grouped(comparison.runs, fate)) == 1:
        return f"From every start the descent ends {fate(ends[0][0])}.{caveat}"
    parts = (f"{_values(runs, 'optimizer.init')} it ends {fate(runs[0])}" for runs in ends)
    return f"The start decides how the descent ends. From {'; from '.join(parts)}.{caveat}"


def _tolerances(comparison: Comparison) -> str | None:
    """The loosest tolerance that converges, in a sweep over tolerances."""
    if comparison.varied != ["optimizer.tol"]:
        return None
    runs = sorted(
        (r for r in comparison.runs if "distance" in r.metrics),
        key=lambda r: -r.flat["optimizer.tol"],
    )
    if not (good := [run for run in runs if run.status == "converged"]):
        return None

    def cost_and_distance(run: Run) -> str:
        cost = count(run.metrics["iterations"], "iteration")
        return f"{cost} for a distance of {number(run.metrics['distance'], 2)}"

    sentence = f"tol = {_values(good[:1], 'optimizer.tol')} is the loosest that converges."
    sentence += f" It takes {cost_and_distance(good[0])}"
    if len(good) > 1:
        sentence += f"; {_values(good[-1:], 'optimizer.tol')} takes {cost_and_distance(good[-1])}"
    if false := [run for run in runs if run.status == "stalled"]:
        sentence += (
            f"; {_values(false, 'optimizer.tol')} {'stop' if false[1:] else 'stops'} falsely"
        )
    return f"{sentence}."


def _overshoot(comparison: Comparison) -> str | None:
    """On a parabola, η·L alone decides the shape of the path."""
    is_parabola = comparison.runs[0].config["objective"]["_target_"] == "gdexp.Parabola"
    if comparison.varied != ["optimizer.lr"] or not is_parabola:
        return None
    for run in comparison.runs:
        is_gradient_step = "lr_limit" in run.metrics and "beta" not in run.metrics
        moved = run.metrics.get("epochs_to_99") != 0 and run.status != "oscillating"
        constant = run.flat.get("optimizer.schedule") == "constant"
        moved &= run.metrics["iterations"] > 0
        if not (is_gradient_step and moved and constant) or "optimizer.warmup" in run.flat:
            return None

    limit = comparison.runs[0].metrics["lr_limit"]

    def manner(run: Run) -> str:
        factor = 1 - 2 * run.metrics["lr"] / limit  # Each step multiplies w by 1 − η·L.
        if factor < 0:
            return "overshoots and settles" if factor > -1 else "overshoots by more each time"
        return "descends smoothly" if factor else "lands on the minimum in one step"

    def rates(runs: list[Run]) -> str:
        return listing(dict.fromkeys(number(run.metrics["lr"]) for run in runs), _MOST_VALUES)

    parts = (f"η = {rates(runs)} {manner(runs[0])}" for runs in grouped(comparison.runs, manner))
    return (
        f"The descent overshoots above η = 1/L = {number(limit / 2)}, and diverges above "
        f"2/L = {number(limit)}. Here {'; '.join(parts)}."
    )

"""Power laws through a sweep: time against size, and cost against the condition number."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gdexp.grouping import grouped
from gdexp.ranking.record import Run
from gdexp.settings import LEVELS
from gdexp.store.sweeps import Sweep
from gdexp.text import count, listing, number, power
from gdexp.verdict.status import Status
from gdexp.views.figures.looks import method_pens
from gdexp.views.figures.plot import INK, Figure, Pen, axis, marked

SIZES = {"dataset.n_samples": "rows", "dataset.n_features": "features"}
_CONDITION = "dataset.condition"
_LEAST_SECONDS = 0.005  # Where no run takes longer, the times are mostly the clock's and Python's.
_MOST_ERROR = 0.25  # With a larger standard error, an exponent of 1 cannot be told from 1.5.
_CLOSED_FORM = Pen(INK, "solid", "star")  # It takes no steps, so no other figure has a pen for it.
_LEAST_VALUES = 3  # Any two points lie on a power law.


class Growth(NamedTuple):
    """A power law that was fitted to one method's time or cost."""

    method: str
    runs: list[Run]
    values: list[float]
    exponents: dict[str, float]  # empty if the values are too small or too scattered for a fit


class Laws(NamedTuple):
    sentences: list[str]
    fits: list[Growth]
    axes: dict[str, str]  # the title of each key that varies
    quantity: str


def laws(sweep: Sweep) -> Laws | None:
    """The power laws of a sweep over the condition number, or over sizes with fresh times."""
    if any(run.status == Status.DIVERGED for run in sweep.results):
        return None
    keys = [
        key
        for key in (*SIZES, _CONDITION)
        if len({run.flat.get(key) for run in sweep.results} - {None}) >= _LEAST_VALUES
    ]
    if set(sweep.varied) - {*keys, "optimizer.name", "seed"}:
        return None
    if keys == [_CONDITION]:
        return _conditioning(sweep)
    return _scaling(sweep, keys) if keys and sweep.fresh and _CONDITION not in keys else None


def _fits(
    runs: list[Run], keys: list[str], value: Callable[[Run], float], least: float
) -> list[Growth]:
    """Fit log(value) to the logs of the keys for each method, if some value reaches `least`."""
    found = []
    measured = (run for run in runs if 0 < value(run) < math.inf and keys[0] in run.flat)
    for own in grouped(measured, lambda run: run.flat["optimizer.name"]):
        logs = np.log([[math.e, *(run.flat[key] for key in keys)] for run in own])
        values = list(map(value, own))
        slopes, residual, *_ = np.linalg.lstsq(logs, np.log(values))
        variances = (
            residual.sum() / max(len(own) - len(slopes), 1) * np.diag(np.linalg.pinv(logs.T @ logs))
        )
        reliable = len(residual) and max(values) >= least and (slopes[1:] > 0).all()
        reliable = reliable and (variances[1:] < _MOST_ERROR**2).all()
        exponents = dict(zip(keys, slopes[1:].tolist(), strict=True)) if reliable else {}
        found.append(Growth(own[0].flat["optimizer.name"], own, values, exponents))
    return found


def _law(fits: list[Growth], axes: dict[str, str], opening: str) -> str:
    def product(fit: Growth) -> str:
        return " · ".join(f"{axes[key]}^{power:.1f}" for key, power in fit.exponents.items())

    reliable = listing(f"{product(fit)} for {fit.method}" for fit in fits if fit.exponents)
    others = listing(fit.method for fit in fits if not fit.exponents)
    doubt = f"The figures of {others} are too small or too uneven to bear an exponent."
    return " ".join(
        filter(None, [reliable and f"{opening} grows as {reliable}.", others and doubt])
    )


def _scaling(sweep: Sweep, keys: list[str]) -> Laws | None:
    if not (
        fits := _fits(sweep.results, keys, lambda run: run.metrics["solve_seconds"], _LEAST_SECONDS)
    ):
        return None
    axes = {key: SIZES[key] for key in keys}
    largest = [max(fit.runs, key=lambda run: [run.flat[key] for key in keys]) for fit in fits]
    largest.sort(key=lambda run: run.metrics["solve_seconds"])
    times = (
        f"{run.flat['optimizer.name']} takes {number(run.metrics['solve_seconds'], 2)} s"
        for run in largest
    )
    size = " and ".join(count(largest[0].flat[key], axes[key][:-1]) for key in keys)
    return Laws([_law(fits, axes, "Time"), f"At {size}, {listing(times)}."], fits, axes, "seconds")


def _conditioning(sweep: Sweep) -> Laws | None:
    runs = [run for run in sweep.results if not run.is_analytic]
    common = (level for level in LEVELS if all(run.cost(level) < math.inf for run in runs))
    level = sweep.accuracy or min(common, default=max(LEVELS))
    if not (fits := _fits(runs, [_CONDITION], lambda run: run.cost(level), 0)):
        return None
    axes = {_CONDITION: "κ"}
    sentence = _law(
        fits, axes, f"With the condition number κ, the cost of cutting the gap to {power(level)}"
    )
    return Laws([sentence], fits, axes, f"epochs to {power(level)}")


def growth_figures(laws: Laws, sweep: Sweep) -> list[Figure]:
    """A figure for each key that varies, with the other keys at their largest values."""
    figures, pens = [], method_pens(sweep)
    for key, name in laws.axes.items():
        runs = laws.fits[0].runs
        fixed = {other: max(run.flat[other] for run in runs) for other in laws.axes if other != key}
        traces = []
        for fit in sweep.style.ordered(laws.fits, lambda fit: fit.method):
            pairs = zip(fit.runs, fit.values, strict=True)
            points = sorted(
                (run.flat[key], value) for run, value in pairs if fixed.items() <= run.flat.items()
            )
            exponent = f": exponent {fit.exponents[key]:.1f}" if fit.exponents else ""
            x, y = np.reshape(points, (-1, 2)).T
            traces.append(marked(x, y, fit.method + exponent, pens.get(fit.method, _CLOSED_FORM)))
        caption = "".join(f"At {size:,} {laws.axes[other]}. " for other, size in fixed.items())
        layout = {"xaxis": axis(name, True), "yaxis": axis(laws.quantity, True)}
        title = f"{'Time' if laws.quantity == 'seconds' else 'The cost'} against {name}"
        figures.append(
            Figure(title, f"{caption}Exponents are fitted to all the runs.", traces, layout)
        )
    return figures

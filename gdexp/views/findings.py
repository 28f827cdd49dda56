"""What a sweep found, in sentences computed from its runs."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gdexp.errors import listing
from gdexp.store.sweeps import Sweep
from gdexp.text import count, number
from gdexp.verdict.labels import short_value
from gdexp.verdict.ranking import Comparison, SeedGroup, grouped
from gdexp.verdict.record import Run

SIZES = {"dataset.n_samples": "rows", "dataset.n_features": "features"}


def findings(comparison: Comparison) -> list[str]:
    """The sentences that apply, the most telling first."""
    tellers = (_starts, _tolerances, _head_start, _overshoot, _winner, _divergence)
    return [sentence for tell in tellers if (sentence := tell(comparison))]


def spoken(name: str) -> str:
    return name.replace("lr=", "η = ").replace("tol=", "tol = ").replace("init=", "init = ")


def _values(runs: Iterable[Run], key: str) -> str:
    return listing(dict.fromkeys(short_value(run.flat[key]) for run in runs), 6)


def _winner(comparison: Comparison) -> str | None:
    if not comparison.ranking:
        if comparison.reference and not comparison.settings:
            loss = number(comparison.reference.metrics["final_loss"], 6)
            return f"The analytic solution has a loss of {loss}."
        return f"Every setting diverged, so none wins. {comparison.settings[0].typical.reason}"
    best, rivals = comparison.ranking[0], comparison.ranking[1:]
    name = spoken(best.name)
    if (
        len(comparison.settings) == 1
        and len(ends := grouped(best.runs, lambda run: run.status)) > 1
    ):
        tally = listing(f"{len(runs)} as {runs[0].status}" for runs in ends)
        return f"The seed decides how {name} ends: {tally}."
    if len(comparison.settings) == 1:
        return f"{name} ({best.typical.status}): {best.typical.reason}"
    if comparison.varied == ["optimizer.tol"] and _tolerances(comparison):
        return None  # They all take one path, so none is faster.
    if best.typical.status == "no_optimum":
        return f"No setting can converge. {best.typical.reason}"
    # A rival is another method if there is one, and never the winner's own path cut elsewhere.
    rivals = [s for s in rivals if _method(s) != _method(best)] or [
        s for s in rivals if s.rank[0] != best.cost or s.lr != best.lr
    ]
    if math.isinf(best.cost):
        figure = "gap" if "final_gap" in best.typical.metrics else "loss"
        against = (
            f", against {number(rivals[0].gap, 3)} for {spoken(rivals[0].name)}" if rivals else ""
        )
        opening = "no setting closes 99.99% of the gap, and it" if figure == "gap" else "it"
        smallest = f"the smallest {figure}, {number(best.gap, 3)}"
        return f"{name} wins: {opening} ends with {smallest}{against}."
    seeds = f" (the median of {len(best.runs)} seeds)" * (len(best.runs) > 1)
    closes = f"closes 99.99% of the gap in {count(best.cost, 'epoch')}{seeds}"
    if not rivals:
        return f"{name} wins: it {closes}."
    if math.isinf(rivals[0].cost):
        return f"{name} wins: it {closes}, and {spoken(rivals[0].name)}, the next best, never does."
    if rivals[0].cost == best.cost:
        return f"{name} ties with {spoken(rivals[0].name)}: each {closes}."
    ratio = number(rivals[0].cost / best.cost, 3) if best.cost else "∞"
    margin = f"{ratio} times as fast as the next best, {spoken(rivals[0].name)}"
    return f"{name} wins: it {closes}, {margin}."


def _method(setting: SeedGroup) -> str:
    return str(setting.runs[0].flat["optimizer.name"])


def _divergence(comparison: Comparison) -> str | None:
    diverged = [run for run in comparison.runs if run.status == "diverged"]
    if not diverged:
        return None
    tally = f"{len(diverged):,} of {count(len(comparison.runs), 'run')} diverged"
    limits = {run.metrics.get("lr_limit") for run in diverged}
    if len(limits) > 1 or not (limit := limits.pop()):
        return f"{tally}."
    lowest = min(run.metrics["lr"] for run in diverged)
    return f"{tally}, from η = {number(lowest)} up; every η below {number(limit)} is stable."


def _starts(comparison: Comparison) -> str | None:
    if comparison.varied != ["optimizer.init"] or "dataset" in comparison.runs[0].config:
        return None

    def place(run: Run) -> str:
        theta = (value for name, value in sorted(run.metrics.items()) if name.startswith("theta_"))
        return f" at ({', '.join(number(round(value, 2) + 0.0) for value in theta)})"

    several = len({place(run) for run in comparison.runs if run.status == "converged"}) > 1

    def fate(run: Run) -> str:
        if run.status == "converged":
            return f"in the minimum{place(run)}" if several else "in the lowest minimum"
        return "in a local minimum" if run.status == "local_minimum" else f"as {run.status}"

    ends = grouped(comparison.runs, fate)
    parts = (
        f"from {_values(runs, 'optimizer.init')} the descent ends {fate(runs[0])}" for runs in ends
    )
    return (
        f"{'The start decides' if len(ends) > 1 else 'Every start ends alike'}: {'; '.join(parts)}."
    )


def _tolerances(comparison: Comparison) -> str | None:
    if comparison.varied != ["optimizer.tol"]:
        return None
    runs = sorted(
        (r for r in comparison.runs if "distance" in r.metrics),
        key=lambda r: -r.flat["optimizer.tol"],
    )
    if not (good := [run for run in runs if run.status == "converged"]):
        return None

    def price(run: Run) -> str:
        cost = count(run.metrics["iterations"], "iteration")
        return f"{cost} for a distance of {number(run.metrics['distance'], 2)}"

    sentence = f"tol = {_values(good[:1], 'optimizer.tol')} is the loosest that converges"
    sentence += f", at {price(good[0])}"
    if len(good) > 1:
        sentence += f"; {_values(good[-1:], 'optimizer.tol')} costs {price(good[-1])}"
    if false := [run for run in runs if run.status == "stalled"]:
        sentence += (
            f"; {_values(false, 'optimizer.tol')} {'stop' if false[1:] else 'stops'} falsely"
        )
    return f"{sentence}."


def _head_start(comparison: Comparison) -> str | None:
    """A sampling method that is nearly there before a full batch has moved."""
    methods = [method.best.typical for method in comparison.methods]
    sampled = [run for run in methods if run.samples]
    if (
        len(methods) != 2
        or len(sampled) != 1
        or not 0 < sampled[0].metrics.get("epochs_to_99", 1) < 1
    ):
        return None
    quick, full = sampled[0], next(run for run in methods if run is not sampled[0])
    rows = count(round(quick.metrics["epochs_to_99"] * quick.metrics["n_samples"]), "row")
    ends = (
        f"{run.flat['optimizer.name']} ends with a gap of {number(run.metrics['final_gap'], 2)}"
        for run in (quick, full)
    )
    return (
        f"{quick.flat['optimizer.name']} closes 99% of the gap within {rows} of "
        f"{quick.metrics['n_samples']:,.0f}, before {full.flat['optimizer.name']} has made one "
        f"step; then {' and '.join(ends)}."
    )


def _overshoot(comparison: Comparison) -> str | None:
    """On a parabola, η·L alone decides the shape of the path."""
    if (
        comparison.varied != ["optimizer.lr"]
        or "objective.curvature" not in comparison.runs[0].flat
    ):
        return None
    for run in comparison.runs:
        plain = "lr_limit" in run.metrics and "beta" not in run.metrics
        moved = run.metrics.get("epochs_to_99") != 0 and run.status != "oscillating"
        if not (plain and moved and run.flat["optimizer.schedule"] == "constant"):
            return None

    def manner(run: Run) -> str:
        if run.status == "diverged":
            return "overshoots by more each time"
        return (
            "overshoots and settles"
            if run.metrics["lr"] > run.metrics["lr_limit"] / 2
            else "descends smoothly"
        )

    parts = (
        f"η = {_values(runs, 'optimizer.lr')} {manner(runs[0])}"
        for runs in grouped(comparison.runs, manner)
    )
    limit = comparison.runs[0].metrics["lr_limit"]
    turns = f"1/L = {number(limit / 2)} and 2/L = {number(limit)}"
    return f"{'; '.join(parts)}; the turning points are {turns}."


class Growth(NamedTuple):
    """A fit of time ∝ rowsᵃ · featuresᵇ for one method."""

    method: str
    runs: list[Run]
    exponents: dict[str, float]

    @property
    def law(self) -> str:
        powers = self.exponents.items()
        return " · ".join(f"{SIZES[key]}^{power:.1f}" for key, power in powers)


def growths(sweep: Sweep) -> list[Growth]:
    """Empty unless the sweep measured its times anew, and is about size alone."""
    sizes = [key for key in SIZES if len({run.flat.get(key) for run in sweep.results}) >= 3]
    measured = sweep.fresh and all(run.status != "diverged" for run in sweep.results)
    if not (measured and sizes) or set(sweep.varied) - {*sizes, "optimizer.name", "seed"}:
        return []
    timed = (
        run for run in sweep.results if run.metrics["solve_seconds"] > 0 and sizes[0] in run.flat
    )
    found = []
    for runs in grouped(timed, lambda run: run.flat["optimizer.name"]):
        logs = np.log([[math.e, *(run.flat[key] for key in sizes)] for run in runs])
        slopes = np.linalg.lstsq(logs, np.log([run.metrics["solve_seconds"] for run in runs]))[0]
        found.append(
            Growth(
                runs[0].flat["optimizer.name"],
                runs,
                dict(zip(sizes, slopes[1:].tolist(), strict=True)),
            )
        )
    return found


def growth_findings(fits: list[Growth]) -> list[str]:
    def size(run: Run) -> tuple[int, ...]:
        return tuple(run.flat[key] for key in SIZES)

    largest = sorted(
        (max(fit.runs, key=size) for fit in fits), key=lambda run: run.metrics["solve_seconds"]
    )
    times = (
        f"{run.flat['optimizer.name']} takes {number(run.metrics['solve_seconds'], 2)} s"
        for run in largest
    )
    laws = (f"{fit.law} for {fit.method}" for fit in fits)
    rows, features = size(largest[0])
    return [f"Time grows as {listing(laws)}.", f"At {rows:,} × {features:,}, {listing(times)}."]

"""What a sweep found, in sentences computed from its runs."""

from collections.abc import Iterable

from gdexp.grouping import grouped
from gdexp.ranking.comparison import Comparison
from gdexp.ranking.labels import short_value
from gdexp.ranking.record import Run
from gdexp.text import count, listing, number
from gdexp.verdict.status import Status
from gdexp.views.summary.race import winner

_MOST_VALUES = 6  # A sentence stays readable if it lists no more.


def findings(comparison: Comparison) -> list[str]:
    """The sentences that apply to one problem's runs, the most important first."""
    finders = (_starts, _tolerances, _head_start, _overshoot, winner_unless_trivial, _divergence)
    return [sentence for find in finders if (sentence := find(comparison))]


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
    """Where each start ends, in a sweep over the starts on a function."""
    if comparison.varied != ["optimizer.init"] or "dataset" in comparison.runs[0].config:
        return None
    certified = comparison.has_optimum

    def place(run: Run) -> str:
        theta = (
            run.metrics[k] for j in range(len(run.metrics)) if (k := f"theta_{j}") in run.metrics
        )
        return f" at ({', '.join(number(round(value, 2) + 0.0) for value in theta)})"

    several = len({place(run) for run in comparison.runs if run.status == "converged"}) > 1

    def fate(run: Run) -> str:
        if run.status == "converged":
            return (
                f"in the minimum{place(run)}"
                if several or not certified
                else "in the lowest minimum"
            )
        return "in a local minimum" if run.status == "local_minimum" else f"as {run.status}"

    ends = grouped(comparison.runs, fate)
    parts = (
        f"from {_values(runs, 'optimizer.init')} the descent ends {fate(runs[0])}" for runs in ends
    )
    opening = "The start decides" if len(ends) > 1 else "Every start ends alike"
    caveat = "" if certified else " Nothing certifies that no minimum is lower."
    return f"{opening}: {'; '.join(parts)}.{caveat}"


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

    sentence = f"tol = {_values(good[:1], 'optimizer.tol')} is the loosest that converges"
    sentence += f", at {cost_and_distance(good[0])}"
    if len(good) > 1:
        sentence += f"; {_values(good[-1:], 'optimizer.tol')} costs {cost_and_distance(good[-1])}"
    if false := [run for run in runs if run.status == "stalled"]:
        sentence += (
            f"; {_values(false, 'optimizer.tol')} {'stop' if false[1:] else 'stops'} falsely"
        )
    return f"{sentence}."


def _head_start(comparison: Comparison) -> str | None:
    """Tell of a stochastic method that is nearly there before a full batch's first step."""
    methods = [method.best.typical for method in comparison.methods]
    if any(run.status == Status.DIVERGED for run in methods):
        return None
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
        is_gradient_step = "lr_limit" in run.metrics and "beta" not in run.metrics
        moved = run.metrics.get("epochs_to_99") != 0 and run.status != "oscillating"
        constant = run.flat.get("optimizer.schedule") == "constant"
        if not (is_gradient_step and moved and constant) or "optimizer.warmup" in run.flat:
            return None

    def manner(run: Run) -> str:
        if run.status == "diverged":
            return "overshoots by more each time"
        return (
            "overshoots and settles"
            if run.metrics["lr"] > run.metrics["lr_limit"] / 2
            else "descends smoothly"
        )

    def rates(runs: list[Run]) -> str:
        return listing(dict.fromkeys(number(run.metrics["lr"]) for run in runs), _MOST_VALUES)

    parts = (f"η = {rates(runs)} {manner(runs[0])}" for runs in grouped(comparison.runs, manner))
    limit = comparison.runs[0].metrics["lr_limit"]
    turns = f"1/L = {number(limit / 2)} and 2/L = {number(limit)}"
    return f"{'; '.join(parts)}; the turning points are {turns}."

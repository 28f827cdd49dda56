"""What a sweep found, in sentences computed from its runs."""

import math
import re
from collections.abc import Iterable

from gdexp.grouping import grouped
from gdexp.ranking.comparison import Comparison, SeedGroup
from gdexp.ranking.labels import short_value
from gdexp.ranking.record import Run
from gdexp.settings import LEVELS
from gdexp.text import count, listing, number
from gdexp.verdict.status import Status

# A sentence stays readable if it lists no more than these.
_MOST_VALUES, _MOST_NAMES, _MOST_OUTCOMES = 6, 3, 5


def findings(comparison: Comparison) -> list[str]:
    """The sentences that apply to one problem's runs, the most important first."""
    finders = (_starts, _tolerances, _head_start, _overshoot, winner, _divergence)
    return [sentence for find in finders if (sentence := find(comparison))]


def with_symbols(name: str) -> str:
    """A run's name as prose has it: `η = 0.1` for `lr=0.1`."""
    return name.replace("lr=", "η = ").replace("tol=", "tol = ").replace("init=", "init = ")


def setting_name(setting: SeedGroup, always: bool = False) -> str:
    """A setting's name, with the number behind an η such as `optimal`.

    With `always`, η is added even if the sweep does not vary it.
    """
    name = with_symbols(setting.name)
    if not setting.lr or not (always or "η = " in name):
        return name
    if "η = " not in name:
        return f"{name}, η = {number(setting.lr)}"
    return re.sub(r"η = ([a-z]+)", rf"η = {number(setting.lr)} (\1)", name)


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


def closes(setting: SeedGroup, level: float) -> str:
    seeds = f" (the median of {len(setting.runs)} seeds)" if setting.runs[1:] else ""
    return f"closes {LEVELS[level]}% of the gap in {count(setting.cost(level), 'epoch')}{seeds}"


def winner(comparison: Comparison) -> str | None:
    """The sentence that says which setting is best, and by how much."""
    if not (ranking := comparison.ranking()):
        if comparison.reference and not comparison.settings:
            loss = number(comparison.reference.metrics["final_loss"], 6)
            return f"The analytic solution has a loss of {loss}."
        return f"Every setting diverged, so none wins. {comparison.settings[0].typical.reason}"
    best, name = ranking[0], setting_name(ranking[0])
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
    if best.typical.status == Status.NO_OPTIMUM:
        return f"No setting can converge. {best.typical.reason}"
    if not comparison.has_optimum:
        loss, epochs = number(best.gap, 6), count(best.typical.metrics["epochs"], "epoch")
        return (
            f"No optimum is certified, so runs are compared by their losses alone: {name} ends at "
            f"{loss} ({best.typical.status}) after {epochs}."
        )
    if not (reached := [level for level in best.held if level >= comparison.level]):
        return f"No setting closes 99% of the gap; {name} gets nearest, to {number(best.gap, 3)}."
    level = min(reached)
    return f"{_early_lead(comparison, best, level)}{name} {_margin(ranking, level)}."


def _margin(ranking: list[SeedGroup], level: float) -> str:
    """How the winner compares with the next best: another method if there is one.

    A setting that takes the winner's own path and only stops elsewhere counts last.
    """
    best, cost = ranking[0], ranking[0].cost(level)
    others = [s for s in ranking[1:] if s.path != best.path] or ranking[1:]
    competitors = [s for s in others if s.method != best.method] or others
    if tied := [setting_name(s) for s in competitors if s.cost(level) == cost]:
        return f"ties with {listing(tied, _MOST_NAMES)}: each {closes(best, level)}"
    wins = f"wins: it {closes(best, level)}"
    if not competitors:
        return wins
    runner_up = min(competitors, key=lambda s: s.cost(level))
    if runner_up.cost(level) == math.inf:
        kind = "setting" if runner_up.method == best.method else "method"
        return f"{wins}, and no other {kind} does"
    if runner_up.cost(level) < cost:
        return f"{wins}; {setting_name(runner_up)} is sooner there, but stops falsely"
    ratio = number(runner_up.cost(level) / cost, 3) if cost else "∞"
    return f"{wins}, {ratio} times as fast as {setting_name(runner_up)}, the next best"


def _early_lead(comparison: Comparison, best: SeedGroup, level: float) -> str:
    """The opening of a sentence, if another setting is ahead at coarser accuracy levels."""
    leaders = {coarse: comparison.ranking(coarse)[0] for coarse in LEVELS if coarse > level}
    ahead = [coarse for coarse, s in leaders.items() if s.cost(coarse) < best.cost(coarse)]
    if not ahead:
        return ""
    early = leaders[ahead[0]]
    lead = closes(early, min(coarse for coarse in ahead if leaders[coarse] is early))
    ends = "reaches its cap" if early.typical.status == Status.MAX_ITER else "stalls"
    fate = "is overtaken" if level in early.held else f"{ends} at a gap of {number(early.gap, 2)}"
    start = LEVELS[max(fine for fine in LEVELS if fine < min(ahead))]
    return f"{setting_name(early)} leads early: it {lead}, but {fate}. From {start}% on, "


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
        theta = (value for name, value in sorted(run.metrics.items()) if name.startswith("theta_"))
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


def overall(groups: list[Comparison]) -> str:
    """One sentence that sums up several problems."""

    def leader(comparison: Comparison) -> str:
        if ranking := comparison.ranking():
            contested = len(comparison.settings) > 1
            return (
                f"{setting_name(ranking[0])} is best"
                if contested
                else f"{ranking[0].name} ends as {ranking[0].typical.status}"
            )
        return (
            "every setting diverged" if comparison.settings else "the analytic solution was found"
        )

    outcomes = sorted(grouped(groups, leader), key=len, reverse=True)
    if len(outcomes) == 1:
        return f"On all {len(groups):,} problems, {leader(groups[0])}."
    parts = [
        f"{leader(same[0])} on {listing((c.name for c in same), _MOST_NAMES)}"
        for same in outcomes[:_MOST_OUTCOMES]
    ]
    if rest := sum(map(len, outcomes[_MOST_OUTCOMES:])):
        parts.append(f"{rest:,} more differ")
    return f"Of {len(groups):,} problems, {'; '.join(parts)}."

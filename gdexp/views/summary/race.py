"""The sentences that say who won a race on one problem, or that it is too close to tell."""

import math
import re

from gdexp.grouping import grouped
from gdexp.ranking.comparison import Comparison, SeedGroup
from gdexp.ranking.wins import LEAST_LEAD, MOST_SEEDS, Costs, seeds_to_settle
from gdexp.settings import LEVELS
from gdexp.text import count, listing, number, power
from gdexp.verdict.status import Status

_MOST_NAMES = 4  # A sentence stays readable if it lists no more.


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


def winner(comparison: Comparison) -> str:
    """The sentence that says which setting is best, and by how much."""
    settings, ranking = comparison.settings, comparison.ranking()
    if not settings:
        return f"The analytic solution has a loss of {number(comparison.runs[0].loss, 6)}."
    if not settings[1:] and len(ends := grouped(settings[0].tried, lambda run: run.status)) > 1:
        tally = listing(f"{len(runs)} as {runs[0].status}" for runs in ends)
        return f"The seed decides how {setting_name(settings[0])} ends: {tally}."
    if not ranking:
        runs = [run for setting in settings for run in setting.runs]
        diverged = [run for run in runs if run.status == Status.DIVERGED]
        seeds = " on at least half of its seeds" if len(diverged) < len(runs) else ""
        return f"Every setting diverged{seeds}, so none wins. {diverged[0].reason}"
    best, name = ranking[0], setting_name(ranking[0])
    if not settings[1:]:
        return f"{name} ({best.typical.status}): {best.typical.reason}"
    if best.typical.status == Status.NO_OPTIMUM:
        return f"No setting can converge. {best.typical.reason}"
    if not comparison.has_optimum:
        opening = "No optimum is certified, so runs are compared by their losses alone"
        if comparison.leaders:
            return f"{_outcome(comparison)}. {opening}, and the lowest is {number(best.gap, 6)}."
        run, seed = best.typical, " on its median seed" if best.runs[1:] else ""
        total = count(run.total(comparison.unit), comparison.unit[:-1])
        end = f"ends at {number(run.loss, 6)} ({run.status}) after {total}{seed}"
        return f"{opening}: {name} {end}."
    if not comparison.leaders:
        if not best.held:
            nearest = f"{name} gets nearest, to a gap of {number(best.gap, 3)}"
            return f"No setting {_cuts(max(LEVELS))}; {nearest}."
        cost = _cost(comparison, best, level := min(best.held))
        nearest = f"{name} gets nearest, to {power(level)} in {cost}"
        return f"No setting {_cuts(comparison.level)}; {nearest}."
    return f"{_outcome(comparison)}."


def _cuts(level: float) -> str:
    return f"cuts the gap to {power(level)} of its start"


def _cost(comparison: Comparison, setting: SeedGroup, level: float | None = None) -> str:
    cost = count(comparison.costs(setting, level).median, comparison.unit[:-1])
    return f"a median of {cost}" if setting.tried[1:] else cost


def _reaches(comparison: Comparison, setting: SeedGroup) -> str:
    goal = _cuts(comparison.level) if comparison.has_optimum else "converges"
    return f"{goal} in {_cost(comparison, setting)}"


def _outcome(comparison: Comparison) -> str:
    """How the best setting compares with its nearest rival."""
    best, level = comparison.leaders[0], comparison.level
    if comparison.is_undecided:
        return _tie(comparison) if comparison.leaders[1:] else _unproven_lead(comparison)
    wins = f"{setting_name(best)} wins: it {_reaches(comparison, best)}"
    rivals = comparison.rivals(best)
    costs = {s: comparison.costs(s, level).median for s in (best, *rivals)}
    if not (runner_up := min(rivals, key=costs.__getitem__, default=None)):
        return f"{setting_name(best)} {_reaches(comparison, best)}"
    if costs[runner_up] == math.inf:
        kind = "setting" if runner_up.method == best.method else "method"
        return f"{wins}, and no other {kind} does"
    if runner_up in comparison.outclassed and costs[runner_up] <= costs[best]:
        return f"{wins}; {setting_name(runner_up)} is there as soon, but stops falsely"
    ratio = number(costs[runner_up] / costs[best], 3) if costs[best] else "∞"
    return f"{wins}, {ratio} times as fast as {setting_name(runner_up)}"


def _tie(comparison: Comparison) -> str:
    """Name the leaders, and say what would settle the race between the first two."""
    best, second, *_ = leaders = comparison.leaders
    first_costs, second_costs = comparison.costs(best), comparison.costs(second)
    *names, last = map(setting_name, leaders)
    who = (
        listing([*names, last], _MOST_NAMES)
        if len(leaders) > _MOST_NAMES
        else f"{listing(names)} and {last}"
    )
    opening = f"{who} are too close to tell"
    reaches = _reaches(comparison, best)
    if second_costs.median == first_costs.median:
        facts = f"each {reaches}" if len(leaders) == 2 else f"the first two tie, as each {reaches}"
    elif second_costs.median < math.inf:
        cost = count(second_costs.median, comparison.unit[:-1])
        facts = f"{names[0]} {reaches}, and {setting_name(second)} in {cost}"
    else:
        facts = (
            f"{names[0]} {reaches}, and {setting_name(second)} does so on {_share(second_costs)}"
        )
    return f"{opening}: {facts}. {_to_settle(comparison, best, second)}"


def _unproven_lead(comparison: Comparison) -> str:
    """The best setting is the only unbeaten one to hold the level, but that may be luck."""
    best, rival, *_ = comparison.unbeaten
    costs = comparison.costs(best)
    cause = (
        f"but does so on only {_share(costs)}"
        if costs.reached < len(costs.by_seed)
        else f"and {setting_name(rival)} does not, but so few seeds cannot rule out luck"
    )
    opening = f"{setting_name(best)} leads without a sure win: it {_reaches(comparison, best)}"
    return f"{opening}, {cause}. {_to_settle(comparison, best, rival)}"


def _share(costs: Costs) -> str:
    return f"{costs.reached} of {count(len(costs.by_seed), 'seed')}"


def _to_settle(comparison: Comparison, best: SeedGroup, rival: SeedGroup) -> str:
    lead = LEAST_LEAD[comparison.unit]
    needed = seeds_to_settle(comparison.costs(best), comparison.costs(rival), lead)
    if needed is None:
        more = ", so more seeds would not settle it" * (best.is_random or rival.is_random)
        return f"A win needs a lead of {lead - 1:.0%}{more}"
    if needed == MOST_SEEDS:
        return f"Even {needed:,} seeds might not settle it"
    return f'About {needed} seeds might settle it: "seed=range({needed})"'

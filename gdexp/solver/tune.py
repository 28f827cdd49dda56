"""`lr=tune`: a search in log η for the fewest epochs to a level of accuracy.

It goes in rounds of a few η. At first each round runs longer than the last, around the η that has
the smallest gap, until one holds the level aimed at or the caps are reached. Then runs that are cut
soon after the best cost close in on the cheapest η, and the leader is run for ever longer until it
has been seen to hold its level. Under a noise floor, `noise_edge.py` takes over from that leader.

The constants trade the search's work against its accuracy, which docs/mathematics.md reports.
"""

import math
from collections.abc import Iterable

from gdexp.settings import LEVELS
from gdexp.solver.noise_edge import LEAST_RUNS, below_the_edge
from gdexp.solver.trials import Trials, on_grid

_BUDGET = 10  # No new η is tried that would take the search beyond this many of its best runs.
_SHORTEST_RUN = 30  # epochs. A shorter one counts as this long, or the first rounds would take all.
_LEAST_SEEDS = 3  # Where seeds differ, an η must do well on so many, so as not to win by luck.
_ROUND = 4  # the most η in a round

_GROWTH = 4  # A longer run is this many times as long as the last.
_LEAST_GROWTHS, _MOST_FIRST_EPOCHS = 3, 16  # These make the first rounds cost next to nothing.
_MOST_ROUNDS = 40  # These take the search for the smallest gap over 40 decades of η.
# Twice the η has at most about 8 times the noise floor. A neighbour whose gap is further above the
# leader's than this is unstable, and a smaller η would then only be slower.
_NOISE_RISE = 20
_ALMOST = 3  # A gap within this factor of a level may get below it at a nearby η.

# An interval beside the leader is split until its ends are within these ratios. Sampling blurs the
# results, so it takes wider ones.
_RATIO_FOR_GAP, _NOISY_RATIO_FOR_GAP = 1.15, 2.1
_RATIO_FOR_COST, _SAMPLED_RATIO_FOR_COST = 1.06, 1.12
_REACH = 8  # Where the leader has no neighbour, the interval reaches this factor beyond it.

# A trial is cut at this multiple of the best cost, by when it has lost. With noise it goes on for
# longer, to show whether it stays below the level.
_PATIENCE, _NOISY_PATIENCE = 1.15, 3.0
_TIE = 1.05  # Noisy costs within this ratio count as equal.
_SETBACK = 1.5  # A leader whose cost grows by this factor in a longer run had only dipped.
_DOUBT = 1.2  # The same is then expected of each larger η, and of those within this ratio below.
_LAST_GAP = 1e-14  # A run that converges stops at about this share of its first gap.
# The η of the early rounds are coarse, so a setting is given up only at this many times the cost
# that it has to beat.
_HOPELESS = 2


def best_rate(trials: Trials, level: float, to_beat: float = math.inf) -> float:
    """The cheapest η that holds the level, or else the one with the smallest gap.

    Where other values of the method's keys hold it at the cost `to_beat`, the search ends as soon
    as it is clear that these do not do better.
    """
    if not trials.tunes_lr:
        return _as_set(trials, level, to_beat)
    if trials:  # An earlier search for a finer level has gone as far as the caps.
        return _cheapest(trials, level, to_beat) or _lowest_gap(trials, math.inf)
    horizon, rates = _first_round(trials)
    for _ in range(_MOST_ROUNDS):
        trials.run(_untried(trials, rates, horizon), horizon)
        if lr := _cheapest(trials, level, to_beat):
            return lr
        last, (horizon, rates) = horizon, _next_round(trials, horizon)
        if not rates or horizon > last >= _HOPELESS * to_beat:
            break
    return _lowest_gap(trials, last)


def projected_cost(trials: Trials, lr: float, level: float) -> float:
    """The cost of an η. If it does not hold the level, this is what its gap so far suggests."""
    trial = trials[lr]
    if (cost := trial.cost(level)) < math.inf:
        return cost
    share = trial.gap / trials.first_gap
    return _extrapolated(min(trial.horizon, trials.whole_run), share, level) if share < 1 else cost


def _as_set(trials: Trials, level: float, to_beat: float) -> float:
    """Try a method whose η is not tuned, or that has none."""
    lr = trials.default_lr
    if not trials:
        trials.run([lr], _NOISY_PATIENCE * to_beat)
    while trials[lr].cost(level) < to_beat and _is_unproven(trials, lr):
        trials.run_again(lr, math.inf)
    return lr


def _first_round(trials: Trials) -> tuple[float, list[float]]:
    if trials.anneals:  # The start of such a run says nothing of its end.
        return math.inf, _times(trials.default_lr, 1 / 9, 1 / 3, 1, 3)
    horizon = trials.whole_run / _GROWTH**_LEAST_GROWTHS
    while horizon > _MOST_FIRST_EPOCHS:
        horizon /= _GROWTH
    return horizon or math.inf, _times(trials.default_lr, 1 / 2, 1, 2, 4)


def _next_round(trials: Trials, horizon: float) -> tuple[float, list[float]]:
    """The horizon and the η of the next round in the search for the smallest gap."""
    best = trials[lr := _lowest_gap(trials, 0)]
    low, high = _neighbours(trials, lr, horizon)
    is_at_cliff = high is not None and trials[high].gap > _NOISE_RISE * abs(best.gap)
    is_whole = horizon == math.inf
    if best.gap == math.inf:  # All have diverged.
        return horizon, _times(lr, 1 / 4, 1 / 16, 1 / 64, 1 / 256)
    if best.horizon < horizon:  # Those that have run for longer have done worse.
        return horizon, _times(lr, 1 / 2, 1)

    if lr == max(trials) and not is_whole:
        rates = _times(lr, 2, 4, 8, 16)
    elif not high and (lr == max(trials) or not best.has_settled):
        rates = _times(lr, 2, 4)
    elif not low and best.has_settled and (is_whole or not is_at_cliff):
        rates = _times(lr, 1 / 4, 1 / 2)
    elif is_whole:
        almost = any(1 < best.gap / trials.first_gap / level < _ALMOST for level in LEVELS)
        ratio = _NOISY_RATIO_FOR_GAP if trials.is_noisy and not almost else _RATIO_FOR_GAP
        low = low or lr / (4 if trials.is_noisy else 2)  # Noise can hide that a gap has settled.
        rates = _splits(low, lr, high or lr, ratio, most=2)
    elif high and is_at_cliff:
        rise = min(high / lr, 4)
        return _longer(trials, horizon), _times(lr, 1, math.sqrt(rise), rise)
    else:  # A longer run reaches the lower floor of a smaller η.
        larger = [] if best.has_settled else [2]
        return _longer(trials, horizon), _times(lr, 1 / 4, 1 / 2, 1, *larger)
    rates = _untried(trials, rates, horizon)
    is_too_dear = is_whole and len(rates) * trials.whole_run > _left(trials, trials.whole_run)
    return horizon, [] if is_too_dear else rates


def _cheapest(trials: Trials, level: float, to_beat: float) -> float | None:
    """Close in on the cheapest η that holds the level, if any does."""
    least_horizon = 0.0
    while (lr := _leader(trials, level)) and (cost := trials[lr].cost(level)):
        best_run = _best_run(trials, level, cost)
        left = _left(trials, best_run)
        horizon = max((_NOISY_PATIENCE if trials.is_noisy else _PATIENCE) * cost, least_horizon)
        affordable = int(left / min(horizon, trials.whole_run))
        if rates := _rivals(trials, lr, level, min(affordable, _ROUND)):
            trials.run(rates, horizon)
        elif cost >= to_beat:
            break
        elif trials.has_noise_floor:
            most_lr = _most_useful_rate(trials, lr, level)
            runs = int(_BUDGET - sum(trials.epochs.values()) / best_run)
            lr = below_the_edge(trials, min(lr, most_lr), most_lr, level, runs)
            return lr if trials[lr].cost(level) < math.inf else None
        elif _is_unproven(trials, lr):
            proven = [r for r in trials if level in trials[r].costs and not _is_unproven(trials, r)]
            rival = min(proven, key=lambda rate: trials[rate].cost(level), default=None)
            if rival and left < 0 and trials[rival].cost(level) <= _PATIENCE * cost:
                return rival  # What is left to gain is not worth going over the budget.
            trials.run_again(lr, horizon := _longer(trials, trials[lr].horizon))
            if trials[lr].cost(level) > _SETBACK * cost:
                least_horizon = max(least_horizon, trials[lr].epochs)
                _doubt_shorter_trials(trials, lr, horizon)
        else:
            break
    return lr


def _most_useful_rate(trials: Trials, lr: float, level: float) -> float:
    """The η beyond which the level comes no sooner, so that more noise would be for nothing."""
    cost = trials[lr].cost(level)
    high = _neighbours(trials, lr, cost)[1] or lr
    if trials[high].cost(level) > _SETBACK * cost:  # The edge may be anywhere short of it.
        return max(lr, on_grid(high / _SAMPLED_RATIO_FOR_COST))
    return min(rate for rate, trial in trials.items() if trial.cost(level) <= _TIE * cost)


def _is_unproven(trials: Trials, lr: float) -> bool:
    lacks_seeds = trials.depends_on_seed and trials.seeds[lr] < _LEAST_SEEDS
    return lacks_seeds or trials[lr].horizon < math.inf


def _leader(trials: Trials, level: float) -> float | None:
    """The cheapest η so far that holds the level."""
    held = [lr for lr, trial in trials.items() if trial.cost(level) < math.inf]
    return min(held, key=lambda lr: (trials[lr].cost(level), trials[lr].gap), default=None)


def _rivals(trials: Trials, lr: float, level: float, most: int) -> list[float]:
    """Some η beside the leader that may yet be cheaper."""
    cost = trials[lr].cost(level)
    low, high = _neighbours(trials, lr, cost)
    if low:  # A cost falls no faster than 1/η, which rules out the η just above a slow one.
        share = trials[low].gap / trials.first_gap
        slow = trials[low].costs.get(level) or _extrapolated(trials[low].epochs, share, level)
        low = min(low * max(slow / cost, 1), lr)
    ratio = _SAMPLED_RATIO_FOR_COST if trials.samples else _RATIO_FOR_COST
    return _untried(trials, _splits(low or lr / _REACH, lr, high or lr * _REACH, ratio, most), cost)


def _doubt_shorter_trials(trials: Trials, failed: float, horizon: float) -> None:
    """Withdraw the levels that a longer run has shown to be mere dips at such an η."""
    least = failed if trials.is_noisy else failed / _DOUBT  # With noise, it may be bad luck.
    for lr, trial in trials.items():
        if lr > least and trial.horizon < horizon:
            trials[lr] = trial._replace(costs={}, gap=max(trial.gap, trials[failed].gap))


def _best_run(trials: Trials, level: float, cost: float) -> float:
    """About how many epochs the run at the best η will take."""
    ended = [t.epochs for t in trials.values() if t.horizon == math.inf and level in t.costs]
    guess = math.inf if trials.is_noisy else _extrapolated(cost, level, _LAST_GAP)
    return min(max(min(ended, default=guess), _SHORTEST_RUN), trials.whole_run)


def _left(trials: Trials, best_run: float) -> float:
    """The epochs that new η may take. The rest of the budget is for the leader's longer runs."""
    kept_back = _LEAST_SEEDS - 1 if trials.depends_on_seed else 1
    kept_back = LEAST_RUNS + 1 if trials.has_noise_floor else kept_back
    return (_BUDGET - kept_back) * best_run - sum(trials.epochs.values())


def _extrapolated(epochs: float, share: float, level: float) -> float:
    """The epochs to a level, if a gap that has fallen to this share goes on at the same rate."""
    return epochs * math.log(level) / math.log(share) if level < share < 1 else epochs


def _longer(trials: Trials, horizon: float) -> float:
    """The next horizon. A run is not cut once it has gone half of the way to its cap."""
    return _GROWTH * horizon if _GROWTH * horizon < trials.whole_run / 2 else math.inf


def _lowest_gap(trials: Trials, horizon: float) -> float:
    """The η with the smallest gap, among those that were not cut before `horizon`.

    Among equals it is the nearest to the default η, or the smallest if all have diverged.
    """

    def rank(lr: float) -> tuple[float, float]:
        gap = trials[lr].gap if trials[lr].horizon >= horizon else math.inf
        return gap, lr if gap == math.inf else abs(math.log(lr / trials.default_lr))

    return min(trials, key=rank)


def _neighbours(trials: Trials, lr: float, horizon: float) -> tuple[float | None, float | None]:
    """The next η below and above, among those that were not cut before `horizon`."""
    known = [rate for rate, trial in trials.items() if trial.horizon >= horizon]
    low = max((rate for rate in known if rate < lr), default=None)
    return low, min((rate for rate in known if rate > lr), default=None)


def _untried(trials: Trials, rates: Iterable[float], horizon: float) -> list[float]:
    return [lr for lr in dict.fromkeys(rates) if lr not in trials or trials[lr].horizon < horizon]


def _splits(low: float, lr: float, high: float, ratio: float, most: int) -> list[float]:
    """At most so many η, evenly within each side of `lr` that is wider than `ratio`."""
    sides, rates = [side for side in (low / lr, high / lr) if not 1 / ratio <= side <= ratio], []
    for side in sides:
        count = min(most // len(sides), int(abs(math.log(side, ratio))))
        rates += _times(lr, *(side ** (k / (count + 1)) for k in range(1, count + 1)))
    return rates


def _times(lr: float, *factors: float) -> list[float]:
    return [on_grid(lr * factor) for factor in factors]

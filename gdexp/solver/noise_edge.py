"""The largest η whose noise stays safely below a level.

At a constant η, a sampled run falls to a floor and then jitters. A larger η gets to the level
sooner, until the jitter crosses it. Whether one run holds the level says little about where that
starts. How far its late gaps stay from the level says much more, so each whole run gives an
estimate of the edge, and the estimates are pooled.
"""

import math
from statistics import fmean, geometric_mean, median_low

import numpy as np

from gdexp.engine.arrays import EPS
from gdexp.solver.trials import Trials, WholeRun, on_grid
from gdexp.verdict.levels import LAST_TENTH

LEAST_RUNS = 4  # The choice rests on so many whole runs near it, each on a seed of its own.
_NEAR = 1.6  # A run says something of the η within this factor of its own.
_CLOSE = 1.1  # The choice should be within this factor of the edge.
_MOST_STEP = 4  # The next run's η is within this factor of the last.
# Peaks grow as η with independent rows, and faster in shuffled passes. A step down reckons with the
# first of these powers and a step up with the second, so that both err on the low side.
_EXPONENTS = 1, 1.8
_MEAN_ORDER = 4  # Peaks are pooled by a power mean, which rises with their spread.
# The level must be so many times the typical peak of a settled run, or most runs would cross it
# once more and have their cost counted from then on,
_PEAK_MARGIN = 1.35
_END_MARGIN = 1.6  # and so many times that of the last tenth, where a crossing loses the level.
_SETTLING = 2  # A run has settled after so many times the epochs at which it first met the level.
_LATEST = 0.6  # An η is too slow if it first meets the level after this share of a run.


def below_the_edge(trials: Trials, lr: float, most_lr: float, level: float, runs: int) -> float:
    """Move from `lr` to the edge, but not beyond `most_lr`, in about so many whole runs.

    Afterwards the η that is returned is the cheapest to claim the level, if it can be relied on.
    """
    edge = _edge(trials, lr, most_lr, level) if _near(trials, lr) else lr
    for made in range(1, max(runs, 2) + LEAST_RUNS):
        trials.run_again(lr := edge, math.inf)
        edge, near = _edge(trials, lr, most_lr, level), _near(trials, lr)
        # An η above the edge does far more harm than one below it.
        safe = max((run.lr for run in near if run.lr <= edge and level in run.costs), default=0)
        is_spent = made >= runs - 1 or safe == most_lr
        if is_spent and len(near) >= LEAST_RUNS and (safe * _CLOSE >= edge or edge == lr):
            break
    lr = safe or lr
    costs = [run.costs.get(level, math.inf) for run in near if run.lr == lr]
    end = _pooled_peak(near, [LAST_TENTH] * len(near), lr)
    holds = end * max(run.margin for run in near) <= level
    trials.decide(lr, level, median_low(costs) if holds else math.inf)
    return lr


def _near(trials: Trials, lr: float) -> list[WholeRun]:
    near = (run for run in trials.whole_runs if 1 / _NEAR < run.lr / lr < _NEAR)
    return [run for run in near if run.lr == lr or run.gaps[-1] < math.inf]


def _edge(trials: Trials, lr: float, most_lr: float, level: float) -> float:
    """Where the runs near an η place the edge, less the margins."""
    near = _near(trials, lr)
    if any(run.gaps[-1] == math.inf for run in near):
        return on_grid(lr / _NEAR**2)
    firsts = [_first_share(run, level) for run in near]
    centre = geometric_mean(run.lr for run in near)
    settled = [min(_SETTLING * first, LAST_TENTH) for first in firsts]
    room = min(
        level / _PEAK_MARGIN / _pooled_peak(near, settled, centre),
        level / _END_MARGIN / _pooled_peak(near, [LAST_TENTH] * len(near), centre),
    )
    edge = centre * room ** (1 / _EXPONENTS[room > 1])
    slowest = [run.lr * f / _LATEST for run, f in zip(near, firsts, strict=True) if 0 < f < 1]
    edge = max(edge, geometric_mean(slowest)) if slowest else edge
    return min(on_grid(min(max(edge, lr / _MOST_STEP), lr * _MOST_STEP)), most_lr)


def _first_share(run: WholeRun, level: float) -> float:
    """The share of the run after which it first met the level, or 1 if it never did."""
    cost = run.costs.get(level, run.epochs)  # It is finer than the curve.
    return float(run.shares[run.gaps <= level].min(initial=cost / run.epochs))


def _pooled_peak(runs: list[WholeRun], shares: list[float], lr: float) -> float:
    """The typical largest gap at this η, from each run's share of its epochs on."""
    peaks = [
        run.gaps[run.shares >= share].max(initial=EPS**2) * (lr / run.lr) ** fmean(_EXPONENTS)
        for run, share in zip(runs, shares, strict=True)
    ]
    return float(np.mean(np.power(peaks, _MEAN_ORDER)) ** (1 / _MEAN_ORDER))

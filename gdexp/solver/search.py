"""Tuning a method: the keys that have an interval, and η at each of their values."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gdexp.engine.problem import Problem
from gdexp.errors import Unsuited
from gdexp.methods.base import Iterative
from gdexp.settings import LEVELS, Config
from gdexp.solver.intervals import Intervals, with_seed, with_values
from gdexp.solver.trials import Trials
from gdexp.solver.tune import best_rate, projected_cost
from gdexp.verdict.evidence import Evidence

# These shares of an interval are tried first. The ends come last, when a slow run can be cut.
_SCAN, _SCAN_STEP = (0.5, 0.75, 0.25, 1.0, 0.0), 0.25
_BRENT_POINTS = 9, 5  # for one key, and in each of the two turns that several keys get
_RESOLUTION = 0.002  # of an interval. A momentum near 1 needs this much.
_WORST_SCORE = 1e3  # the logarithm of the cost of a setting that diverges; any other is far below


class Tuning(NamedTuple):
    values: Config  # of the keys that have an interval
    lr: float | None  # if it is tuned
    level: float | None  # None if none is held, and the choice has the smallest gap instead
    finest_level: float | None  # that any trial held, where the one asked for is not held
    trials: dict[str, Any]  # the columns of a table with a row for each setting that was tried
    run: Evidence | None  # the chosen setting's run, if the search has made it already

    def applied_to(self, optimizer: Iterative) -> Iterative:
        chosen = with_values(optimizer, self.values)
        return chosen.at_rate(self.lr) if self.lr else chosen


def tune(
    problem: Problem, optimizer: Iterative, intervals: Intervals, accuracy: float | None
) -> Tuning:
    """Find the cheapest setting that holds `accuracy`, or without one the finest level it can.

    The runs of a sweep that differ only in their seed share one search.
    """
    name = repr((with_seed(optimizer, 0), intervals, accuracy))
    return problem.remembered(name, lambda: _Search(problem, optimizer, intervals).run(accuracy))


Point = tuple[float, ...]  # a value for each key that has an interval


class _Search:
    def __init__(self, problem: Problem, optimizer: Iterative, intervals: Intervals) -> None:
        self.problem, self.optimizer, self.intervals = problem, optimizer, intervals
        self.trials: dict[Point, Trials] = {}
        self.level = min(LEVELS)
        self.rates: dict[Point, float] = {}  # the best η for that level at each point
        self.refusal: Unsuited | None = None

    def run(self, accuracy: float | None) -> Tuning:
        self._explore(accuracy or self.level)
        while not (accuracy or self._holds) and (coarser := self._finest_level):
            self._explore(coarser)
        point = min(self.rates, key=self._rank)
        lr, values = self.rates[point], dict(zip(self.intervals, point, strict=True))
        return Tuning(
            values,
            lr if self.optimizer.is_tuned else None,
            self.level if self._holds else None,
            None if self._holds else self._finest_level,
            self._table(),
            self.trials[point][lr].run,
        )

    def _explore(self, level: float) -> None:
        self.level, self.rates = level, {}
        if self.intervals:
            minimize(self._score, len(self.intervals))
        else:
            self._score(())
        if self.refusal and not self.rates:
            raise self.refusal

    def _score(self, shares: Sequence[float]) -> float:
        """The logarithm of the cost at a point of the unit cube, at that point's best η."""
        pairs = zip(self.intervals.values(), shares, strict=True)
        point = tuple(interval.at(float(share)) for interval, share in pairs)
        if point not in self.rates:
            try:
                if point not in self.trials:
                    values = dict(zip(self.intervals, point, strict=True))
                    self.trials[point] = Trials(self.problem, with_values(self.optimizer, values))
                self.rates[point] = best_rate(self.trials[point], self.level, self._least_cost)
            except Unsuited as refusal:  # Other values may suit, as a shorter warm-up does.
                self.refusal = refusal
                return _WORST_SCORE
        cost = projected_cost(self.trials[point], self.rates[point], self.level)
        return min(math.log(cost or math.ulp(1)), _WORST_SCORE)

    def _rank(self, point: Point) -> tuple[float, float]:
        trial = self.trials[point][self.rates[point]]
        return trial.cost(self.level), trial.gap

    @property
    def _least_cost(self) -> float:
        return min((self._rank(point)[0] for point in self.rates), default=math.inf)

    @property
    def _holds(self) -> bool:
        return self._least_cost < math.inf

    @property
    def _finest_level(self) -> float | None:
        """The finest of the coarser levels that a trial has held to its end."""
        every = [trial for trials in self.trials.values() for trial in trials.values()]
        whole = [trial for trial in every if trial.horizon == math.inf]
        coarser = (level for level in sorted(LEVELS) if level > self.level)
        return next((k for k in coarser if any(t.cost(k) < math.inf for t in whole)), None)

    def _table(self) -> dict[str, Any]:
        rows = [
            {f"tuned_{key}": value for key, value in zip(self.intervals, point, strict=True)}
            | ({"lr": lr} if trials.tunes_lr else {})
            | {
                "epochs_to_accuracy": trials[lr].cost(self.level),
                "gap": trials[lr].gap * self.problem.loss_scale,
                "epochs_run": trials.epochs[lr],
            }
            for point, trials in sorted(self.trials.items())
            for lr in sorted(trials)
        ]
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def minimize(score: Callable[[Sequence[float]], float], dimensions: int) -> None:
    """Call `score` on points of the unit cube in search of its least value, one axis at a time.

    A scan comes first, since Brent's method never tries the ends and is lost where all diverge.
    """
    from scipy.optimize import minimize_scalar

    best = [0.5] * dimensions
    for turn in range(1 if dimensions == 1 else 2 * dimensions):
        axis = turn % dimensions

        def along(share: float, axis: int = axis) -> float:
            return score([*best[:axis], share, *best[axis + 1 :]])

        start = min(_SCAN, key=along) if turn < dimensions else best[axis]
        bounds = max(start - _SCAN_STEP, 0), min(start + _SCAN_STEP, 1)
        options = {"maxiter": _BRENT_POINTS[dimensions > 1], "xatol": _RESOLUTION}
        found = minimize_scalar(along, bounds=bounds, method="bounded", options=options)
        best[axis] = min(start, found.x, key=along)

"""`lr=tune`: a search in log η for the fewest epochs to a level of accuracy.

It has three phases. Short runs first look for a good η to start from. Whole runs then find the
finest level that the caps allow. Last, runs that are cut soon after the best cost close in on the
cheapest η, and the leader is run for ever longer until it has been seen to hold the level.

The constants trade the search's work against its accuracy, which docs/mathematics.md reports.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gdexp.descent.plan import Plan, starting_point
from gdexp.engine.problem import Problem
from gdexp.methods.base import Iterative
from gdexp.settings import LEVELS
from gdexp.verdict.evidence import Evidence
from gdexp.verdict.levels import LAST_TENTH

_FIRST_SEED = 2**31 - 1  # Trials count down from here, far from the seeds that people report.
_LEAST_SEEDS = 3  # A sampling method's η must do well on so many, so that it does not win by luck.
_MOST_TRIALS = 45  # No new η is tried after so many,
_MOST_WHOLE_RUNS = 11  # nor once the trials' epochs add up to this many whole runs.
_EPOCH_ROUNDING = 1e-9  # A run that is cut may end this share short of its horizon.

# The short runs at the start.
_SHORT_RUN = 500  # epochs
_LEAST_CAP_FOR_SHORT_RUNS = 40 * _SHORT_RUN  # Under a lower cap they would save too little.
_MOST_SHORT_RUNS = 13  # Their rates span nearly six decades.
_GROWTH = 3  # η is multiplied by this from one short run to the next: about half a decade.
_CLEAR_GAIN = 0.9  # That goes on while the gap falls to this share or less.

# The search ends once the rates beside the leader are within these ratios of it. Sampling blurs
# the costs, so it takes wider ones.
_RATIO_FOR_GAP, _NOISY_RATIO_FOR_GAP = 1.15, 2.0
_RATIO_FOR_COST, _SAMPLED_RATIO_FOR_COST = 1.04, 1.1
_WORSE_WIDENING = 20  # An interval beside an η that costs 5% more may stay twice as wide.
_MOST_EXPANSION = 1000  # A new η lies at most this factor beyond those that have been tried.
# An adaptive method is also tried at these multiples of the first η, for a share of a whole run.
_ADAPTIVE_GRID, _ADAPTIVE_SHARE = np.geomspace(0.01, 100, 25), 0.05

# A trial is cut at this multiple of the best cost, by when it has lost.
_PATIENCE, _NOISY_PATIENCE = 1.3, 2.0
_EXTENSION = 4  # Each new run of the leader is this many times as long as its last.


class Trial(NamedTuple):
    """What is known of one η. Where it ran on several seeds, that is the worst of them."""

    costs: dict[float, float]  # the epochs to each level that it has held
    gap: float  # the largest gap in its last tenth
    horizon: float  # the epochs at which it was cut; infinite if it ran to its own end
    epochs: float  # the epochs of all its runs together
    runs: int = 1


class Tuning(NamedTuple):
    lr: float
    level: float | None  # None where no level was held, and η has the smallest gap instead
    trials: dict[str, Any]  # the columns of a table with a row for each η


def tune(problem: Problem, optimizer: Iterative, accuracy: float | None) -> Tuning:
    """Find the best η. The runs of a sweep that differ only in their seed share one search."""
    name = repr((optimizer.for_trial(1.0, 0), accuracy))
    return problem.remembered(name, lambda: _Search(problem, optimizer).best(accuracy))


class _Search:
    def __init__(self, problem: Problem, optimizer: Iterative) -> None:
        self.problem, self.optimizer = problem, optimizer
        self.trials: dict[float, Trial] = {}
        self.proposals = 0
        # The trials show these: the epochs of a run that reaches its cap, and how the method moves.
        self.whole_run, self.samples, self.is_noisy = 0.0, False, False
        self.is_adaptive = optimizer.traits.is_adaptive
        plan = self._plan(1.0, _FIRST_SEED)
        self.initial_gap = problem.gap(plan.start[None])[0] or 1.0
        self.first_lr = _rounded(optimizer.default_lr(plan.start, plan.objective))

    def best(self, accuracy: float | None) -> Tuning:
        aim = accuracy or min(LEVELS)
        short_runs = self._raise_first_lr()
        self._find_finest_level(aim)
        found = ((self._cheapest(level), level) for level in sorted(LEVELS) if level >= aim)
        lr, level = next(((lr, level) for lr, level in found if lr), (self._lowest_gap(), None))
        for rate, short in short_runs.items():  # They count towards the work that is reported.
            later = self.trials.get(rate, short._replace(epochs=0))
            self.trials[rate] = later._replace(epochs=later.epochs + short.epochs)
        rates = sorted(self.trials)
        trials = [self.trials[rate] for rate in rates]
        columns = {
            "lr": rates,
            "epochs_to_accuracy": [trial.costs.get(level or 0, math.inf) for trial in trials],
            "gap": [trial.gap * self.problem.loss_scale for trial in trials],
            "epochs_run": [trial.epochs for trial in trials],
        }
        return Tuning(lr, level, {name: np.array(values) for name, values in columns.items()})

    def _raise_first_lr(self) -> dict[float, Trial]:
        """A whole run at a slow η is costly, so raise the first η while short runs gain by it.

        The short runs are returned and kept out of `trials`, as they may rank otherwise in the end.
        """
        lr, least_gap, short_runs = self.first_lr, math.inf, dict[float, Trial]()
        cap = min(filter(None, self.optimizer.caps()), default=0)
        if self.is_adaptive or cap < _LEAST_CAP_FOR_SHORT_RUNS:
            return short_runs
        while (trial := self._attempt(lr, _SHORT_RUN)).horizon < math.inf:
            short_runs[lr] = self.trials.pop(lr)
            if not 0 < trial.gap < _CLEAR_GAIN * least_gap or len(short_runs) == _MOST_SHORT_RUNS:
                return short_runs
            self.first_lr, least_gap, lr = lr, trial.gap, _rounded(_GROWTH * lr)
        self.first_lr = lr if min(LEVELS) in trial.costs else self.first_lr
        return short_runs

    def _find_finest_level(self, aim: float) -> None:
        """Look for the smallest gap by whole runs, until some η holds the level aimed at."""
        lr: float | None = self.first_lr
        while lr:
            if aim in (self.trials.get(lr) or self._attempt(lr, math.inf)).costs:
                return
            leader = self._lowest_gap()
            share = self.trials[leader].gap / self.initial_gap
            almost_holds = any(level < share < 2 * level for level in LEVELS)
            ratio = _NOISY_RATIO_FOR_GAP if self.is_noisy and not almost_holds else _RATIO_FOR_GAP
            shortfalls = {rate: 0.0 if rate == leader else math.inf for rate in self.trials}
            lr = self._next_lr(shortfalls, ratio)
        if self.is_adaptive and self.whole_run and not self.is_noisy:
            # These may converge quickly within a narrow band of η, and bounce on either side of it.
            for rate in {*map(_rounded, self.first_lr * _ADAPTIVE_GRID)} - {*self.trials}:
                self._attempt(rate, _ADAPTIVE_SHARE * self.whole_run)

    def _cheapest(self, level: float) -> float | None:
        """Close in on the η that holds a level after the fewest epochs, if any holds it."""

        def cost(trial: Trial) -> float:
            return trial.costs.get(level, math.inf)

        while 0 < cost(best := self.trials[leader := self._leader(cost)]) < math.inf:
            shortfalls = {lr: cost(trial) / cost(best) - 1 for lr, trial in self.trials.items()}
            ratio = _SAMPLED_RATIO_FOR_COST if self.samples else _RATIO_FOR_COST
            if lr := self._next_lr(shortfalls, ratio):
                self._attempt(lr, (_NOISY_PATIENCE if self.is_noisy else _PATIENCE) * cost(best))
            elif best.horizon < math.inf or (self.samples and best.runs < _LEAST_SEEDS):
                self._attempt(leader, _EXTENSION * best.horizon)
            else:
                break
        return leader if cost(best) < math.inf else None

    def _lowest_gap(self) -> float:
        """The η whose whole run has ended with the smallest gap."""
        return self._leader(lambda trial: trial.gap if trial.horizon == math.inf else math.inf)

    def _leader(self, score: Callable[[Trial], float]) -> float:
        """The η with the least score.

        Among equals it is the nearest to the first η, or the smallest if all have diverged.
        """

        def rank(lr: float) -> tuple[float, float]:
            value = score(self.trials[lr])
            return value, lr if value == math.inf else abs(math.log(lr / self.first_lr))

        return min(self.trials, key=rank)

    def _next_lr(self, shortfalls: dict[float, float], ratio: float) -> float | None:
        """The middle of the widest interval in log η, or None once all are narrower than `ratio`.

        An η's shortfall is the share by which it is worse than the leader. An interval counts as
        narrower the larger the shortfalls at its ends are.
        """
        spent = sum(trial.epochs for trial in self.trials.values())
        if self.proposals >= _MOST_TRIALS or (spent > _MOST_WHOLE_RUNS * self.whole_run > 0):
            return None
        self.proposals += 1
        points = sorted((math.log(lr), shortfall) for lr, shortfall in shortfalls.items())
        # One more interval at each end lets the search double its range.
        low, high = points[0][0], points[-1][0]
        beyond = 2 * min(max(math.log(_GROWTH), high - low), math.log(_MOST_EXPANSION))
        points = [(low - beyond, math.inf), *points, (high + beyond, math.inf)]
        middles = (
            (
                (right - left) / (1 + _WORSE_WIDENING * min(left_shortfall, right_shortfall)),
                _rounded(math.exp((left + right) / 2)),
            )
            for (left, left_shortfall), (right, right_shortfall) in pairwise(points)
        )
        width, lr = max((pair for pair in middles if pair[1] not in self.trials), default=(0, 0))
        return lr if width > math.log(ratio) else None

    def _plan(self, lr: float, seed: int) -> Plan:
        optimizer = self.optimizer.for_trial(lr, seed)
        return Plan.of(self.problem, optimizer, starting_point(self.problem, optimizer, seed), seed)

    def _attempt(self, lr: float, horizon: float) -> Trial:
        """Run an η for at most `horizon` epochs. Each further run of it takes a new seed."""
        before = self.trials.get(lr)
        run = Evidence.gather(self._plan(lr, _FIRST_SEED - (before.runs if before else 0)), horizon)
        trace, epochs = run.trace, float(run.trace.epochs[-1])
        self._learn_from(run)
        is_cut = trace.ending == "cap" and epochs >= horizon * (1 - _EPOCH_ROUNDING)
        costs = trace.epochs_to_level if is_cut else run.confirmed_epochs_to_level
        if (
            self.problem.optimum is None
            and trace.ending == "rule"
            and run.is_at_lowest_known_minimum
        ):
            costs = dict.fromkeys(LEVELS, epochs)  # There is no gap, so converging has to do.
        gap = float(trace.gaps[trace.epochs >= LAST_TENTH * epochs].max())
        if trace.ending == "blowup" or run.is_unstable:
            costs, gap = {}, math.inf
        trial = Trial(costs, gap, horizon if is_cut else math.inf, epochs)
        if before:
            # Noise may lift a run above a level by chance. That counts as slow, not as failed.
            lost = _NOISY_PATIENCE * epochs if self.is_noisy and gap < math.inf else math.inf
            costs = {k: max(cost, costs.get(k, lost)) for k, cost in before.costs.items()}
            trial = trial._replace(costs=costs, epochs=epochs + before.epochs, runs=before.runs + 1)
        self.trials[lr] = trial
        return trial

    def _learn_from(self, run: Evidence) -> None:
        steps, epochs = self.optimizer.caps(run.trace.sampled)
        per_step = float(run.trace.epochs[-1]) / max(run.iterations, 1)
        self.whole_run = min(epochs or math.inf, math.inf if steps is None else steps * per_step)
        self.samples |= run.trace.sampled
        self.is_noisy |= run.is_noisy
        self.is_adaptive |= run.traits.is_adaptive


def _rounded(lr: float) -> float:
    """Round to three significant digits, so that a reported η can be typed again exactly."""
    return float(f"{lr:.3g}")

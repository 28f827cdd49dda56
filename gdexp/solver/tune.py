"""`lr=tune`: a search in log η for the fewest epochs to a level of accuracy.

Whole runs first find the finest level that the budget allows. Runs that are cut soon after the
best cost then close in on the cheapest η, and the leader is run for ever longer until it has held.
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

_FIRST_SEED = 2**31 - 1  # Trials count down from here, far from the seeds that people report.
_MOST_TRIALS, _LEAST_SEEDS = 45, 3
_SCOUTING = 500  # epochs
_MOST_BUDGETS = 11  # No new η is tried once the trials add up to this many whole runs.


class Trial(NamedTuple):
    """What is known of one η. Where it ran on several seeds, that is the worst of them."""

    costs: dict[float, float]  # the epochs to each level that it has held
    gap: float  # the most in its last tenth
    horizon: float  # the epochs at which it was cut; infinite if it ran to its own end
    epochs: float  # of all its runs
    runs: int = 1


class Tuning(NamedTuple):
    lr: float
    level: float | None  # None where no level was held, and η has the smallest gap instead
    trials: dict[str, Any]  # columns


def tune(problem: Problem, optimizer: Iterative, accuracy: float | None) -> Tuning:
    """The runs of a sweep that differ only in their seed share one search."""
    name = repr((optimizer.for_trial(1.0, 0), accuracy))
    return problem.remembered(name, lambda: _Search(problem, optimizer).best(accuracy))


class _Search:
    def __init__(self, problem: Problem, optimizer: Iterative) -> None:
        self.problem, self.optimizer = problem, optimizer
        self.trials: dict[float, Trial] = {}
        self.budget = 0.0  # the epochs of a run that reaches its cap
        self.samples, self.is_noisy, self.proposals = False, False, 0
        plan = self._plan(1.0, _FIRST_SEED)
        self.is_adaptive, self.initial = plan.is_adaptive, problem.gap(plan.start[None])[0] or 1.0
        self.first = _rounded(optimizer.default_lr(plan.start, plan.objective))

    def best(self, accuracy: float | None) -> Tuning:
        aim = accuracy or min(LEVELS)
        scouts = self._scout()
        self._deepen(aim)
        found = ((self._cheapest(level), level) for level in sorted(LEVELS) if level >= aim)
        lr, level = next(((lr, level) for lr, level in found if lr), (self._nearest(), None))
        for rate, scout in scouts.items():
            later = self.trials.get(rate, scout._replace(epochs=0))
            self.trials[rate] = later._replace(epochs=later.epochs + scout.epochs)
        rates = sorted(self.trials)
        trials = [self.trials[rate] for rate in rates]
        columns = {
            "lr": rates,
            "epochs_to_accuracy": [trial.costs.get(level or 0, math.inf) for trial in trials],
            "gap": [trial.gap * self.problem.loss_scale for trial in trials],
            "epochs_run": [trial.epochs for trial in trials],
        }
        return Tuning(lr, level, {name: np.array(values) for name, values in columns.items()})

    def _scout(self) -> dict[float, Trial]:
        """A whole run at a slow η is dear, so the first η is tripled while short runs gain by it.

        The search does not rely on the runs that were cut, which may rank otherwise in the end.
        """
        lr, least, scouts = self.first, math.inf, dict[float, Trial]()
        if self.is_adaptive or min(filter(None, self.optimizer.caps()), default=0) < 40 * _SCOUTING:
            return scouts
        while (trial := self._attempt(lr, _SCOUTING)).horizon < math.inf:
            scouts[lr] = self.trials.pop(lr)
            if not 0 < trial.gap < 0.9 * least or len(scouts) > 12:
                return scouts
            self.first, least, lr = lr, trial.gap, _rounded(3 * lr)
        self.first = lr if min(LEVELS) in trial.costs else self.first
        return scouts

    def _deepen(self, aim: float) -> None:
        """Look for the smallest gap, until some η holds the level aimed at."""
        lr: float | None = self.first
        while lr:
            if aim in (self.trials.get(lr) or self._attempt(lr, math.inf)).costs:
                return
            leader = self._nearest()
            share = self.trials[leader].gap / self.initial
            almost = any(level < share < 2 * level for level in LEVELS)
            shortfalls = {rate: 0.0 if rate == leader else math.inf for rate in self.trials}
            lr = self._next(shortfalls, 2.0 if self.is_noisy and not almost else 1.15)
        if self.is_adaptive and self.budget and not self.is_noisy:
            # These may converge quickly within a narrow band of η, and bounce on either side of it.
            for rate in {*map(_rounded, self.first * np.geomspace(0.01, 100, 25))} - {*self.trials}:
                self._attempt(rate, self.budget / 20)

    def _cheapest(self, level: float) -> float | None:
        def cost(trial: Trial) -> float:
            return trial.costs.get(level, math.inf)

        while 0 < cost(best := self.trials[leader := self._leader(cost)]) < math.inf:
            shortfalls = {lr: cost(trial) / cost(best) - 1 for lr, trial in self.trials.items()}
            if lr := self._next(shortfalls, 1.1 if self.samples else 1.04):
                self._attempt(lr, (2 if self.is_noisy else 1.3) * cost(best))
            elif best.horizon < math.inf or (self.samples and best.runs < _LEAST_SEEDS):
                self._attempt(leader, 4 * best.horizon)
            else:
                break
        return leader if cost(best) < math.inf else None

    def _nearest(self) -> float:
        return self._leader(lambda trial: trial.gap if trial.horizon == math.inf else math.inf)

    def _leader(self, score: Callable[[Trial], float]) -> float:
        """Among equals the nearest to the first η, or the smallest if all have diverged."""

        def rank(lr: float) -> tuple[float, float]:
            value = score(self.trials[lr])
            return value, lr if value == math.inf else abs(math.log(lr / self.first))

        return min(self.trials, key=rank)

    def _next(self, shortfalls: dict[float, float], ratio: float) -> float | None:
        """The middle of the widest interval. Those beside a worse η may stay wider."""
        spent = sum(trial.epochs for trial in self.trials.values())
        if self.proposals >= _MOST_TRIALS or (spent > _MOST_BUDGETS * self.budget > 0):
            return None
        self.proposals += 1
        points = sorted((math.log(lr), shortfall) for lr, shortfall in shortfalls.items())
        low, high = points[0][0], points[-1][0]
        beyond = 2 * min(max(math.log(3), high - low), math.log(1000))
        points = [(low - beyond, math.inf), *points, (high + beyond, math.inf)]
        middles = (
            ((right - left) / (1 + 20 * min(a, b)), _rounded(math.exp((left + right) / 2)))
            for (left, a), (right, b) in pairwise(points)
        )
        width, lr = max((pair for pair in middles if pair[1] not in self.trials), default=(0, 0))
        return lr if width > math.log(ratio) else None

    def _plan(self, lr: float, seed: int) -> Plan:
        optimizer = self.optimizer.for_trial(lr, seed)
        return Plan.of(self.problem, optimizer, starting_point(self.problem, optimizer, seed), seed)

    def _attempt(self, lr: float, horizon: float) -> Trial:
        """Each longer run of an η takes a new seed, so that it cannot lead by luck."""
        before = self.trials.get(lr)
        plan = self._plan(lr, _FIRST_SEED - (before.runs if before else 0))
        run = Evidence(**vars(plan), trace=plan.run(horizon))
        trace, epochs = run.trace, float(run.trace.epochs[-1])
        is_cut = trace.ending == "cap" and epochs >= horizon * (1 - 1e-9)
        steps, most_epochs = self.optimizer.caps(trace.sampled)
        each = epochs / max(run.iterations, 1)
        self.budget = min(most_epochs or math.inf, math.inf if steps is None else steps * each)
        self.samples |= trace.sampled
        self.is_noisy |= run.is_noisy
        costs = trace.milestones if is_cut else run.costs
        if self.problem.optimum is None and trace.ending == "rule" and run.near:
            costs = dict.fromkeys(LEVELS, epochs)  # There is no gap, so converging has to do.
        gap = float(trace.gaps[trace.epochs >= 0.9 * epochs].max())
        if trace.ending == "blowup" or run.unstable:
            costs, gap = {}, math.inf
        trial = Trial(costs, gap, horizon if is_cut else math.inf, epochs)
        if before:
            lost = 2 * epochs if self.is_noisy and gap < math.inf else math.inf
            costs = {k: max(cost, costs.get(k, lost)) for k, cost in before.costs.items()}
            trial = trial._replace(costs=costs, epochs=epochs + before.epochs, runs=before.runs + 1)
        self.trials[lr] = trial
        return trial


def _rounded(lr: float) -> float:
    return float(f"{lr:.3g}")

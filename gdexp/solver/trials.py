"""The trials of `lr=tune`: running them in rounds, and keeping what they have shown."""

import math
from collections import Counter, defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np

from gdexp.descent.dynamics import Stability
from gdexp.descent.plan import Plan, starting_point
from gdexp.engine.lockstep import together
from gdexp.engine.problem import Problem
from gdexp.methods.base import Iterative
from gdexp.methods.custom import Custom
from gdexp.settings import LEVELS
from gdexp.verdict.evidence import Evidence
from gdexp.verdict.levels import LAST_TENTH

_FIRST_SEED = 2**31 - 1  # Trials count down from here, far from the seeds that people report.
_EPOCH_ROUNDING = 1e-9  # A run that is cut may end this share short of its horizon.
# Noise may lift a run above a level by chance. That counts as a cost of this many times its length.
_CHANCE_FAILURE = 2


class Trial(NamedTuple):
    """What is known of one η. Where it ran on several seeds, its costs are the worst of them."""

    costs: dict[float, float]  # the epochs to each level that it has held
    gap: float  # the largest gap in the last tenth of its latest run; infinite if that diverged
    epochs: float  # of its latest run
    horizon: float = math.inf  # the epochs at which that was cut, unless it ran to its own end
    has_settled: bool = False  # whether the gap had stopped falling
    run: Evidence | None = None  # It is kept where it is the very run that the user would get.

    def cost(self, level: float) -> float:
        return self.costs.get(level, math.inf)


class Trials(dict[float, Trial]):
    """The trial of each η so far."""

    def __init__(self, problem: Problem, optimizer: Iterative) -> None:
        self._problem, self._optimizer = problem, optimizer
        self.epochs: dict[float, float] = defaultdict(float)  # of all the runs of each η
        self.seeds = Counter[float]()  # how many seeds each η has run on
        plan = self._plan(1.0, _FIRST_SEED)
        self.default_lr = optimizer.default_lr(plan.start, plan.objective)
        self.first_gap = float(problem.first_gap(plan.start)) or 1.0
        self.anneals = bool(plan.schedule and plan.schedule.ends_at_zero)
        # Only its runs show these of a plug-in.
        self.samples, self.is_noisy = False, False
        self._epochs_per_step = (optimizer.rows_per_step or 0) / max(problem.count, 1) or 1.0

    @property
    def whole_run(self) -> float:
        """The epochs of a run that reaches its cap."""
        steps, epochs = self._optimizer.caps(self.samples)
        return min(epochs or math.inf, math.inf if steps is None else steps * self._epochs_per_step)

    def run(self, rates: list[float], horizon: float) -> None:
        """Run these η for at most `horizon` epochs, on one seed, so that they share the rows."""
        for lr, trial in zip(rates, self._round(rates, horizon, _FIRST_SEED), strict=True):
            self[lr], self.seeds[lr] = trial, 1

    def run_again(self, lr: float, horizon: float) -> None:
        """Run an η once more, on a new seed if that can matter."""
        if not self._optimizer.uses_seed:
            self.run([lr], horizon)
            return
        (trial,) = self._round([lr], horizon, _FIRST_SEED - self.seeds[lr])
        by_chance = self.is_noisy and trial.gap < math.inf
        failure = _CHANCE_FAILURE * trial.epochs if by_chance else math.inf
        costs = {k: max(cost, trial.costs.get(k, failure)) for k, cost in self[lr].costs.items()}
        self[lr] = trial._replace(costs=costs)
        self.seeds[lr] += 1

    def _round(self, rates: list[float], horizon: float, seed: int) -> list[Trial]:
        horizon = horizon if horizon < self.whole_run else math.inf
        tasks = [partial(self._descend, lr, horizon, seed) for lr in rates]
        # A user's code may not be safe on threads.
        is_users = self._problem.interpreted or isinstance(self._optimizer, Custom)
        runs = together(self._problem, tasks, workers=1 if is_users else None) if tasks else []
        trials = [self._trial(run, horizon) if run else Trial({}, math.inf, 0) for run in runs]
        for lr, trial in zip(rates, trials, strict=True):
            self.epochs[lr] += trial.epochs
        return trials

    def _plan(self, lr: float, seed: int) -> Plan:
        optimizer = self._optimizer.for_trial(lr, seed)
        start = starting_point(self._problem, optimizer, seed)
        return Plan.of(self._problem, optimizer, start, seed)

    def _descend(self, lr: float, horizon: float, seed: int) -> Evidence | None:
        """The run, or None where theory proves that it would diverge."""
        plan = self._plan(lr, seed)
        diverges = plan.dynamics.stability == Stability.UNSTABLE
        return None if diverges else Evidence.gather(plan, horizon)

    def _trial(self, run: Evidence, horizon: float) -> Trial:
        """What a run shows of its η. What it shows of the method is noted on the way."""
        trace, epochs = run.trace, float(run.trace.epochs[-1])
        self.samples |= trace.sampled
        self.is_noisy |= run.is_noisy
        if run.stepper.is_plugin and epochs and run.iterations:
            self._epochs_per_step = epochs / run.iterations
        if trace.ending == "blowup" or run.is_unstable:
            return Trial({}, math.inf, epochs)

        costs = run.confirmed_epochs_to_level
        has_no_gap = self._problem.optimum is None  # Converging then has to do.
        if has_no_gap and trace.ending == "rule" and run.is_at_lowest_known_minimum:
            costs = dict.fromkeys(LEVELS, epochs)
        gap = float(trace.gaps[trace.epochs >= LAST_TENTH * epochs].max())
        late = trace.gaps[trace.epochs >= epochs / 2]
        is_cut = trace.ending == "cap" and epochs >= horizon * (1 - _EPOCH_ROUNDING)
        is_final = horizon == math.inf and not self._optimizer.uses_seed
        return Trial(
            costs,
            gap,
            epochs,
            horizon if is_cut else math.inf,
            has_settled=bool(len(late) > 2 and gap >= np.median(late)),
            run=run if is_final else None,
        )

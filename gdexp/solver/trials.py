"""The trials of a search for η: running them in rounds, and keeping what they have shown."""

import math
from collections import Counter, defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np

from gdexp.descent.dynamics import Stability
from gdexp.descent.plan import Plan, starting_point
from gdexp.engine.arrays import Array
from gdexp.engine.lockstep import together
from gdexp.engine.problem import Problem
from gdexp.errors import Unsuited
from gdexp.methods.base import Iterative
from gdexp.methods.custom import Custom
from gdexp.settings import LEVELS
from gdexp.solver.intervals import with_seed
from gdexp.verdict.evidence import Evidence
from gdexp.verdict.levels import LAST_TENTH

_FIRST_SEED = 2**31 - 1  # Trials count down from here, far from the seeds that people report.
_EPOCH_ROUNDING = 1e-9  # A run that is cut may end this share short of its horizon.
_RATES_PER_DOUBLING = 16  # Every η is on a grid with this many, so neighbours are 4% apart.
# Where seeds differ, a run that ends just below a level may have been lucky. It must be below it by
# the square of the factor by which its late gaps jitter, kept between these two.
_LEAST_MARGIN, _MOST_MARGIN = 1.1, 1.4
_UNCOUNTED = (
    "Tuning compares epochs, and this plug-in's cannot be counted, as it never calls the "
    "objective. Sweep its keys over numbers instead, with report.cost=seconds."
)


def on_grid(lr: float) -> float:
    """The nearest η of the grid. It has three digits, so that it can be typed again."""
    step = round(_RATES_PER_DOUBLING * math.log2(lr))
    return float(f"{2 ** (step / _RATES_PER_DOUBLING):.3g}")


class WholeRun(NamedTuple):
    """The curve of a noisy run that was not cut."""

    lr: float
    epochs: float
    shares: Array  # of its epochs
    gaps: Array  # as shares of the first; infinite if it diverged
    costs: dict[float, float]
    margin: float = _MOST_MARGIN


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
    """The trial of each η so far. A method whose η is not tuned has one, under any number."""

    def __init__(self, problem: Problem, optimizer: Iterative) -> None:
        self._problem, self._optimizer = problem, optimizer
        self.epochs: dict[float, float] = defaultdict(float)  # of all the runs of each η
        self.seeds = Counter[float]()  # how many seeds each η has run on
        self.whole_runs: list[WholeRun] = []
        self.tunes_lr = optimizer.is_tuned
        plan = self._plan(1.0, _FIRST_SEED)
        self.default_lr = optimizer.default_lr(plan.start, plan.objective) if self.tunes_lr else 1.0
        self.first_gap = float(problem.first_gap(plan.start)) or 1.0
        self.anneals = bool(plan.schedule and plan.schedule.ends_at_zero)
        # Only its runs show these of a plug-in.
        self.samples = self.is_noisy = self.depends_on_seed = False
        self._epochs_per_step = (optimizer.rows_per_step or 0) / max(problem.count, 1) or 1.0

    @property
    def whole_run(self) -> float:
        """The epochs of a run that reaches its cap."""
        steps, epochs = self._optimizer.caps(self.samples)
        return min(epochs or math.inf, math.inf if steps is None else steps * self._epochs_per_step)

    @property
    def has_noise_floor(self) -> bool:
        return self.is_noisy and not self.anneals and self._problem.optimum is not None

    def run(self, rates: list[float], horizon: float) -> None:
        """Run these η for at most `horizon` epochs, on one seed, so that they share the rows."""
        for lr, trial in zip(rates, self._round(rates, horizon, _FIRST_SEED), strict=True):
            self[lr], self.seeds[lr] = trial, 1

    def run_again(self, lr: float, horizon: float) -> None:
        """Run an η once more, on a new seed if that can matter."""
        if not self._optimizer.uses_seed:
            self.run([lr], horizon)
            return
        # Rivals meet the same seeds, but runs that are pooled across η must be independent.
        used = 1 + len(self.whole_runs) if self.has_noise_floor else 0
        (trial,) = self._round([lr], horizon, _FIRST_SEED - max(used, self.seeds[lr]))
        before = self.get(lr, trial).costs
        costs = {level: max(cost, trial.cost(level)) for level, cost in before.items()}
        self[lr] = trial._replace(costs=costs)
        self.seeds[lr] += 1

    def decide(self, lr: float, level: float, cost: float) -> None:
        """Note that this η holds the level at this cost. Those that seemed cheaper were lucky."""
        for rate, trial in self.items():
            if trial.cost(level) <= cost:
                self[rate] = trial._replace(costs=trial.costs | {level: math.inf})
        self[lr] = self[lr]._replace(costs=self[lr].costs | {level: cost})

    def _round(self, rates: list[float], horizon: float, seed: int) -> list[Trial]:
        horizon = horizon if horizon < self.whole_run else math.inf
        tasks = [partial(self._descend, lr, horizon, seed) for lr in rates]
        # A user's code may not be safe on threads.
        is_users = self._problem.interpreted or isinstance(self._optimizer, Custom)
        runs = together(self._problem, tasks, workers=1 if is_users else None) if tasks else []
        trials = [self._trial(run, horizon) if run else Trial({}, math.inf, 0) for run in runs]
        for lr, trial, run in zip(rates, trials, runs, strict=True):
            self.epochs[lr] += trial.epochs
            if run and self.has_noise_floor and horizon == math.inf:
                self.whole_runs.append(_whole_run(lr, run, trial.gap == math.inf))
        return trials

    def _plan(self, lr: float, seed: int) -> Plan:
        optimizer = with_seed(self._optimizer, seed)
        optimizer = optimizer.at_rate(lr) if self.tunes_lr else optimizer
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
        if run.is_uncounted:
            raise Unsuited(_UNCOUNTED)
        self.samples |= trace.sampled
        self.depends_on_seed |= run.has_drawn_on_seed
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
        if costs and self.depends_on_seed and trace.ending == "cap" and not is_cut:
            end = (gap if self.has_noise_floor else trace.gaps[-1]) * _margin(run)
            costs = {k: cost for k, cost in costs.items() if end <= k * trace.gaps[0]}
        is_final = horizon == math.inf and not self._optimizer.uses_seed
        return Trial(
            costs,
            gap,
            epochs,
            horizon if is_cut else math.inf,
            has_settled=bool(len(late) > 2 and gap >= np.median(late)),
            run=run if is_final else None,
        )


def _margin(run: Evidence) -> float:
    late = np.maximum(run.gaps_between(0.5, 1), math.ulp(0))
    jitter = (late / np.minimum.accumulate(late)).max()
    return float(np.clip(jitter**2, _LEAST_MARGIN, _MOST_MARGIN))


def _whole_run(lr: float, run: Evidence, has_diverged: bool) -> WholeRun:
    epochs, gaps = run.trace.epochs, run.trace.gaps
    if has_diverged or not (epochs[-1] and gaps[0]):
        return WholeRun(lr, 1.0, np.ones(1), np.array([math.inf]), {})
    costs = run.confirmed_epochs_to_level
    return WholeRun(lr, float(epochs[-1]), epochs / epochs[-1], gaps / gaps[0], costs, _margin(run))

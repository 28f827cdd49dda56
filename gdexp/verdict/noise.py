"""Whether it is sampling noise that holds a run's gap up, and not the way still to go."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from gdexp.descent.plan import Plan
from gdexp.engine.arrays import Array, Indices
from gdexp.engine.loop import update
from gdexp.engine.models import Model
from gdexp.engine.monitor import Trace
from gdexp.engine.objective import Objective
from gdexp.methods.batch import Batch
from gdexp.methods.learning_rate import Descent
from gdexp.reference.theory import gap_without_noise
from gdexp.verdict.evidence import Evidence
from gdexp.verdict.pace import conditioning

_REPLAY_BUDGET = 10**8  # rough operations, unless the run itself took more
_MOST_REPLAYED_STEPS = 2000  # They are interpreted, which takes some hundredths of a second.
_PLUGIN_STEP = 10_000  # rough operations that an interpreted step is worth
_RESTART_EPOCHS = 10  # enough for noise to show, and for its trend


def noise_floor(run: Evidence) -> float | None:
    """The gap, if noise makes up at least half of it."""
    if not run.is_noisy or run.minimum is None or run.above_start or run.iterations < 4:
        return None
    floor = run.gap if run.decays else float(np.median(run.between(0.75, 1)))
    # Noise also shortens an adaptive method's steps, but a curve that only falls is on no floor.
    if run.is_adaptive and (np.diff(run.between(0.25, 1)) <= 0).all():
        return None
    if run.stepper.is_users and _is_calm_at_the_optimum(run, floor):
        return None
    # Each way to tell gives None where it does not apply, or would cost too much.
    ways = _replay_halves, _theory_halves, _noise_alone_halves
    halves = next((found for way in ways if (found := way(run, floor)) is not None), None)
    is_noise = _jitters(run) and not conditioning(run) if halves is None else halves
    return floor if is_noise else None


def averaging_bias(run: Evidence) -> float | None:
    """The gap that averaged steps at a constant η tend to, if it is half of the run's or more.

    Averaging removes the spread of the noise, but not the shift that it causes where J is not
    symmetric about θ*. From θ* itself, the first dies down and the second stays.
    """
    sampled = run.averages and run.trace.sampled and run.minimum is not None
    if not (sampled and run.lr) or run.decays or run.above_start or run.near:
        return None
    trace = _from_the_optimum(run, max(_affordable_epochs(run), _RESTART_EPOCHS))
    assert trace
    early, late = np.interp(np.array([0.25, 1]) * trace.epochs[-1], trace.epochs, trace.gaps)
    is_long = trace.epochs[-1] >= _RESTART_EPOCHS
    return float(late) if is_long and 2 * late > max(early, run.gap) else None


def _is_calm_at_the_optimum(run: Evidence, floor: float) -> bool:
    """Whether a plug-in's noise vanishes at θ*, as with variance reduction. It cannot say so."""
    if not (trace := _from_the_optimum(run, _RESTART_EPOCHS)):
        return False
    # SVRG never leaves θ*. SAGA does, while it fills its memory, and then comes back.
    early = np.median(trace.gaps[4 * trace.steps <= trace.steps[-1]])
    return bool(_late_gap(trace.steps, trace.gaps, False) < max(1e-9 * floor, early / 10))


def _replay_halves(run: Evidence, floor: float) -> bool | None:
    """Take the same steps again with exact gradients."""
    problem, optimizer = run.problem, run.optimizer
    cost = run.iterations * problem.count * problem.row_cost(False)
    if run.iterations > _MOST_REPLAYED_STEPS or cost > _REPLAY_BUDGET:
        return None
    objective = _WithoutNoise(problem, run.start, run.objective.seed, run.objective.batch, False)
    steps = np.linspace(0.75 * run.iterations, run.iterations, 21).round().astype(np.int64)
    theta, late = run.start.copy(), np.empty((len(steps), problem.size))
    try:
        stepper = optimizer.start(theta, objective)
        for count, after in zip(np.diff(steps, prepend=0), late, strict=True):
            for _ in range(count):
                update(stepper, objective, theta)
            after[:] = theta
    except Exception:  # A plug-in need not expect gradients without noise.
        return None
    return _late_gap(steps, problem.gap(late) - run.baseline, run.decays) <= floor / 2


class _WithoutNoise(Objective):
    @cached_property
    def by_rows(self) -> Model:
        return _AllRows(self.full_batch, self.all_rows)


class _AllRows(Model):
    """Answers for all the rows, whichever it is asked about."""

    def __init__(self, full_batch: Model, rows: Indices) -> None:
        self.full_batch, self.rows = full_batch, rows

    def loss(self, theta: Array, rows: Indices) -> float:
        return self.full_batch.loss(theta, self.rows)

    def gradient(self, theta: Array, rows: Indices, scale: float, out: Array) -> None:
        self.full_batch.gradient(theta, self.rows, scale, out)


def _noise_alone_halves(run: Evidence, floor: float) -> bool | None:
    """A run on the same rows from θ* has only the noise, so the difference of the two has none."""
    if _affordable_epochs(run) < run.trace.epochs[-1] or not (trace := _from_the_optimum(run)):
        return None
    assert run.minimum is not None
    without_noise = run.minimum + run.trace.theta - trace.theta
    has_noise = _late_gap(trace.steps, trace.gaps, run.decays) > floor / 10
    return has_noise and bool(run.problem.gap(without_noise[None])[0] - run.baseline <= floor / 2)


def _late_gap(steps: Indices, gaps: Array, decays: bool) -> float:
    """The last one if η dies down, and else the usual one in the last quarter."""
    return float(gaps[-1] if decays else np.median(gaps[4 * steps >= 3 * steps[-1]]))


def _affordable_epochs(run: Evidence) -> float:
    cost = run.objective.work * run.problem.row_cost(True)
    cost += run.iterations * _PLUGIN_STEP * run.stepper.is_users
    return float(run.trace.epochs[-1] * _REPLAY_BUDGET / cost)


def _from_the_optimum(run: Evidence, epochs: float = np.inf) -> Trace | None:
    """The same method on the same rows, but started at θ*, and for no longer than the run."""
    optimizer = replace(run.optimizer, stop="step", tol=0)
    if run.schedule and isinstance(optimizer, Descent):  # An automatic η depends on the start.
        optimizer = replace(optimizer, lr=run.lr, schedule=run.schedule.name)  # type: ignore[arg-type]
    assert run.minimum is not None
    try:
        plan = Plan.of(run.problem, optimizer, run.minimum, run.objective.seed)
        trace = plan.run(min(epochs, run.trace.epochs[-1]))
    except Exception:  # A plug-in need not expect a start at which the gradient is 0.
        return None
    return replace(trace, gaps=trace.gaps - run.baseline)


def _theory_halves(run: Evidence, floor: float) -> bool | None:
    """Many short steps with exact gradients follow the path of plain descent."""
    problem, schedule = run.problem, run.schedule
    # Until momentum has rung out, its steps are not those of a plain descent.
    still_rings = run.gaps[0] * run.beta**run.iterations > floor / 100
    if not (run.rate and schedule) or still_rings or problem.optimum is None:
        return None
    shares = [schedule.at(step) / schedule.lr for step in np.linspace(0, run.iterations - 1, 100)]
    # At a constant η, the floor is the gap in the middle of the last quarter.
    time = run.rate * float(np.mean(shares)) * run.iterations * (1 if run.decays else 0.875)
    if problem.quadratic:
        left = gap_without_noise(run.curvature, problem.from_optimum(run.start), time)
        if left is not None:
            return left <= floor / 2
    needed = int(np.ceil(time * run.objective.L))
    affordable = max(run.trace.epochs[-1] / 2, _REPLAY_BUDGET / problem.scoring_cost, 1)
    steps = int(min(needed, affordable))
    replay = Batch(lr=time / needed, stop="gap", tol=floor / 2, max_iter=steps)
    halved = Plan.of(problem, replay, run.start, 0).run().ending == "rule"
    return halved if halved or steps == needed else None


def _jitters(run: Evidence) -> bool:
    """The curve's own evidence: it jumps about by more than it falls."""
    first, last = (0.3, 0.7) if run.decays else (0.5, 1.0)
    gaps, middle = run.between(first, last), (first + last) / 2
    typical = float(np.median(gaps))
    jumps = float(np.maximum(np.diff(gaps), 0).max(initial=0)) > 0.2 * typical
    if run.decays:  # As η dies down, noise does, and the way still to go does not.
        return jumps and run.gap < typical / 4
    return jumps and bool(
        np.median(run.between(middle, last)) > np.median(run.between(first, middle)) / 2
    )

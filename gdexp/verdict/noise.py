"""Whether it is sampling noise that holds a run's gap up, and not the way still to go."""

from dataclasses import replace

import numpy as np

from gdexp.engine.monitor import Trace
from gdexp.methods.batch import Batch
from gdexp.reference.theory import gap_without_noise
from gdexp.verdict.evidence import Evidence
from gdexp.verdict.pace import conditioning
from gdexp.verdict.plan import Plan

_REPLAY_BUDGET = 10**8  # rough operations, unless the run itself took more
_PLUGIN_STEP = 10_000  # rough operations that an interpreted step is worth
_RESTART_EPOCHS = 10  # enough for noise to show, and for its trend


def noise_floor(run: Evidence) -> float | None:
    """The gap, if noise makes up at least half of it."""
    if not run.is_noisy or run.problem.optimum is None or run.above_start or run.iterations < 4:
        return None
    floor = run.gap if run.decays else float(np.median(run.between(0.75, 1)))
    closes = _exact_gradients_halve(run, floor)
    if closes is None:
        closes = _noise_alone_halves(run, floor)
    if closes is None:
        closes = _jitters(run) and not conditioning(run)
    return floor if closes else None


def averaging_bias(run: Evidence) -> float | None:
    """The gap that averaged steps at a constant η tend to, if it is half of the run's or more.

    Averaging removes the spread of the noise, but not the shift that it causes where J is not
    symmetric about θ*. From θ* itself, the first dies down and the second stays.
    """
    sampled = run.averages and run.trace.sampled and run.problem.optimum is not None
    if not (sampled and run.lr) or run.decays or run.above_start or run.near:
        return None
    trace = _from_the_optimum(run, max(_affordable_epochs(run), _RESTART_EPOCHS))
    early, late = np.interp(np.array([0.25, 1]) * trace.epochs[-1], trace.epochs, trace.gaps)
    is_long = trace.epochs[-1] >= _RESTART_EPOCHS
    return float(late) if is_long and 2 * late > max(early, run.gap) else None


def _noise_alone_halves(run: Evidence, floor: float) -> bool | None:
    """For steps that theory does not cover: measure the noise, by taking the same rows from θ*.

    That run has only the noise, and the difference of the two has only the way still to go. None
    where it would be too dear. A plug-in cannot declare that it has no noise at θ*, so it always
    gets a few epochs to show that.
    """
    is_whole = _affordable_epochs(run) >= run.trace.epochs[-1]
    if not (is_whole or run.stepper.is_users):
        return None
    try:
        trace = _from_the_optimum(run, np.inf if is_whole else _RESTART_EPOCHS)
    except Exception:  # A plug-in need not expect a start at which the gradient is 0.
        return None
    noise = (
        trace.gaps[-1]
        if run.decays
        else np.median(trace.gaps[4 * trace.steps >= 3 * trace.steps[-1]])
    )
    if not is_whole:
        return False if noise < floor / 100 else None
    without_noise = run.problem.nearest_optimum(run.trace.theta) + run.trace.theta - trace.theta
    return bool(noise > floor / 10 and run.problem.gap(without_noise[None])[0] <= floor / 2)


def _affordable_epochs(run: Evidence) -> float:
    cost = run.objective.work * run.problem.row_cost(True)
    cost += run.iterations * _PLUGIN_STEP * run.stepper.is_users
    return float(run.trace.epochs[-1] * _REPLAY_BUDGET / cost)


def _from_the_optimum(run: Evidence, epochs: float) -> Trace:
    """The same method on the same rows, but started at θ*, and for no longer than the run."""
    optimizer = replace(run.optimizer, tol=0)
    if run.schedule:  # An automatic η depends on the start.
        optimizer = replace(optimizer, lr=run.lr, schedule=run.schedule.name)  # type: ignore[call-arg]
    start = run.problem.nearest_optimum(run.trace.theta)
    plan = Plan.of(run.problem, optimizer, start, run.objective.seed)
    return plan.run(min(epochs, run.trace.epochs[-1]))


def _exact_gradients_halve(run: Evidence, floor: float) -> bool | None:
    """Whether the same steps would have, without sampling. None where that cannot be told."""
    problem, schedule = run.problem, run.schedule
    # Until momentum has rung out, its steps are not those of a plain descent.
    still_rings = run.gaps[0] * run.beta**run.iterations > floor / 100
    if not (run.rate and schedule) or still_rings:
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

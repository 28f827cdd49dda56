"""Whether it is sampling noise that holds a run's gap up, and not the way still to go.

The definition is simple: noise is to blame if the same steps with exact gradients would leave at
most half of the gap. Taking those steps costs a pass over the data for each one, so it is done
only for short runs, and `_noise_is_most_of_gap` estimates the answer for the others.
"""

from dataclasses import replace

import numpy as np

from gdexp.descent import reruns
from gdexp.descent.reruns import RERUN_BUDGET
from gdexp.engine.arrays import Array, Indices
from gdexp.engine.monitor import Trace
from gdexp.reference.theory import gap_without_noise
from gdexp.verdict.curve import ends_above_start
from gdexp.verdict.evidence import Evidence

ILL_CONDITIONED = 1e5  # Gradient descent needs about κ steps, and its default cap is this many.
_LEAST_STEPS = 4  # A shorter run has no last quarter.
_MOST_REPLAYED_STEPS = 2000  # They are interpreted, which takes some hundredths of a second.
_REPLAYED_POINTS = 21  # The median gap of a replay's last quarter is taken over so many points.
_SCHEDULE_POINTS = 100  # The mean of a schedule is taken over so many points.
_MIDDLE_OF_LAST_QUARTER = 0.875
_RUNG_OUT = 0.01  # Momentum has rung out once its swings are below this share of the floor.
_SOME_NOISE = 0.1  # Noise alone must give this share of the floor, or it explains nothing.
_NEAR_OPTIMUM = 0.1  # A gap below this share of the first one counts as near θ*.
_BIAS_EPOCHS = 10  # So many epochs tell an average's lasting bias from its fading noise.
_JUMP = 0.2  # A curve jitters if it rises by this share of its usual gap between two points.
_NOISY_MIDDLE = 0.3, 0.7  # the part of a decaying run that is past its descent, and still has noise


def noise_floor(run: Evidence) -> float | None:
    """The gap at which the run ends, if noise makes up at least half of it."""
    if not run.is_noisy or run.minimum is None or run.iterations < _LEAST_STEPS:
        return None
    if ends_above_start(run) or run.misses_a_column:
        return None
    # Noise also shortens an adaptive method's steps, but a curve that only falls is on no floor.
    if run.traits.is_adaptive and (np.diff(run.gaps_between(0.25, 1)) <= 0).all():
        return None
    floor = run.gap if run.dynamics.decays else float(np.median(run.gaps_between(0.75, 1)))
    return floor if _noise_is_most_of_gap(run, floor) else None


def averaging_bias(run: Evidence) -> float | None:
    """The gap that averaged steps at a constant η tend to, if it is half of the run's or more.

    Averaging removes the spread of the noise, but not the shift that it causes where J is not
    symmetric about θ*. In a run from θ* itself, the first dies down and the second stays.
    """
    if not (run.traits.averages and run.trace.sampled) or run.minimum is None:
        return None
    if run.dynamics.decays or ends_above_start(run) or run.is_at_lowest_known_minimum:
        return None
    trace = _from_the_minimum(run, max(_affordable_epochs(run), _BIAS_EPOCHS))
    if not trace or trace.epochs[-1] < _BIAS_EPOCHS:
        return None
    # Mere noise would fall to a quarter between these two points, and a bias stays above half.
    early, late = np.interp(np.array([0.25, 1]) * trace.epochs[-1], trace.epochs, trace.gaps)
    return float(late) if late > max(early, run.gap) / 2 else None


def _noise_is_most_of_gap(run: Evidence, floor: float) -> bool:
    """Ask the most accurate estimate first. Each gives None if it does not apply or costs much."""
    estimates = _by_replay, _by_gradient_flow, _by_subtracting_the_noise, _by_averaging
    for estimate in estimates:
        if (answer := estimate(run, floor)) is not None:
            return answer
    # On ill-conditioned data, a level and jittery curve may be far from its floor.
    return _jitters(run) and run.problem.data_condition < ILL_CONDITIONED


def _by_replay(run: Evidence, floor: float) -> bool | None:
    """Take the same steps again with exact gradients."""
    problem = run.problem
    cost = run.iterations * problem.count * problem.row_cost(False)
    if run.iterations > _MOST_REPLAYED_STEPS or cost > RERUN_BUDGET:
        return None
    steps = (np.linspace(0.75, 1, _REPLAYED_POINTS) * run.iterations).round().astype(np.int64)
    if (thetas := reruns.with_exact_gradients(run, steps)) is None:
        return None
    return _final_gap(run, steps, problem.gap(thetas) - run.baseline) <= floor / 2


def _by_gradient_flow(run: Evidence, floor: float) -> bool | None:
    """Many short steps follow the flow dθ/dt = −∇J, for a time that is the sum of their rates."""
    problem, dynamics = run.problem, run.dynamics
    still_rings = run.gaps[0] * dynamics.beta**run.iterations > _RUNG_OUT * floor
    if not dynamics.effective_rate or still_rings or problem.optimum is None:
        return None
    time = _flow_time(run, 0)
    if problem.quadratic and (left := _left_on_a_parabola(run, time)) is not None:
        return left <= floor / 2
    # Without a closed form, gradient descent at η = 1/L follows the flow in far fewer steps.
    needed = int(np.ceil(time * run.objective.L))
    affordable = max(run.trace.epochs[-1] / 2, RERUN_BUDGET / problem.gap_cost, 1)
    if needed > affordable and problem.has_costly_gap and _surely_settles(run, floor):
        return True
    lr = time / needed if needed <= affordable else 1 / run.objective.L
    if reruns.gradient_descent_reaches(run, floor / 2, lr, int(min(needed, affordable))):
        return True
    return False if needed <= affordable else None


def _flow_time(run: Evidence, first: int) -> float:
    """The sum of the effective rates from this step up to where the floor is measured."""
    last = run.iterations * (1 if run.dynamics.decays else _MIDDLE_OF_LAST_QUARTER)
    time = (run.dynamics.effective_rate or 0.0) * max(last - first, 0)
    if schedule := run.schedule:
        steps = np.linspace(first, max(last - 1, first), _SCHEDULE_POINTS)
        time *= float(np.mean([schedule.at(step) for step in steps])) / schedule.lr
    return time


def _left_on_a_parabola(run: Evidence, time: float) -> float | None:
    """The gap that the flow would leave if J had everywhere the curvature that it has at θ*."""
    return gap_without_noise(run.curvature_at_optimum, run.problem.from_optimum(run.start), time)


def _surely_settles(run: Evidence, floor: float) -> bool:
    """Whether the flow gets below half the floor in just the time that the run spent near θ*.

    Only there is J about a parabola. Once its gap jumps up, a run is as near as noise lets it be.
    """
    jumps = np.append(False, run.gaps[1:] > (1 + _JUMP) * run.gaps[:-1])
    near = run.trace.steps[jumps | (run.gaps <= _NEAR_OPTIMUM * run.gaps[0])]
    if run.problem.needs_prox or not near.size:
        return False
    left = _left_on_a_parabola(run, _flow_time(run, int(near[0])))
    return left is not None and left <= floor / 2


def _by_averaging(run: Evidence, floor: float) -> bool | None:
    """Noise cancels in the mean of the late θ. A steady descent leaves that above the last gap."""
    if run.dynamics.decays:
        return None
    averaged = run.problem.gap(run.problem.projected(run.trace.late_mean)[None])[0] - run.baseline
    return True if averaged <= run.gaps_between(0.75, 1).min() / 2 else None


def _by_subtracting_the_noise(run: Evidence, floor: float) -> bool | None:
    """A run on the same rows from θ* has only the noise, so the difference of the two has none."""
    epochs = run.trace.epochs[-1]
    if _affordable_epochs(run) < epochs or not (trace := _from_the_minimum(run, epochs)):
        return None
    if _final_gap(run, trace.steps, trace.gaps) <= _SOME_NOISE * floor:
        return False
    assert run.minimum is not None
    without_noise = run.problem.projected(run.trace.theta - trace.theta + run.minimum)
    return bool(run.problem.gap(without_noise[None])[0] - run.baseline <= floor / 2)


def _jitters(run: Evidence) -> bool:
    """Whether the curve itself looks like a noise floor: it jumps about, and has ceased to fall."""
    first, last = _NOISY_MIDDLE if run.dynamics.decays else (0.5, 1.0)
    gaps, middle = run.gaps_between(first, last), (first + last) / 2
    usual = float(np.median(gaps))
    if np.diff(gaps).max(initial=0) <= _JUMP * usual:
        return False
    if run.dynamics.decays:  # As η dies down, noise does, and the way still to go does not.
        return run.gap < usual / 4
    earlier, later = run.gaps_between(first, middle), run.gaps_between(middle, last)
    return bool(np.median(later) > np.median(earlier) / 2)


def _final_gap(run: Evidence, steps: Indices, gaps: Array) -> float:
    """A rerun's last gap if η dies down, and else its median gap in the last quarter."""
    return float(gaps[-1] if run.dynamics.decays else np.median(gaps[4 * steps >= 3 * steps[-1]]))


def _affordable_epochs(run: Evidence) -> float:
    """How many epochs of the same method a rerun may take."""
    return RERUN_BUDGET / (run.objective.n_samples * run.problem.row_cost(True))


def _from_the_minimum(run: Evidence, epochs: float) -> Trace | None:
    """Rerun the method from the minimum, for these epochs but for no longer than the run."""
    assert run.minimum is not None
    trace = reruns.from_another_start(run, run.minimum, min(epochs, run.trace.epochs[-1]))
    return trace and replace(trace, gaps=trace.gaps - run.baseline)

"""How many steps a run that is on its way still needs, and why it is slow.

`speedup` is the factor by which the advice multiplies η. The estimates err on the high side, since
a cap that is too high costs nothing once the run converges.
"""

import math

import numpy as np

from gdexp.reference.linear import LinearProblem
from gdexp.reference.theory import Forecast
from gdexp.text import number
from gdexp.verdict.advice.overrides import LEAST_ADVISED_STEPS
from gdexp.verdict.evidence import Evidence
from gdexp.verdict.noise import ILL_CONDITIONED

_HOPELESS = 1e10  # At this condition number, no method that follows gradients alone gets there.
_EXACT_MARGIN = 1.05  # A closed form is off only by the rounding of η and of the tolerance.
_ROUGH_MARGIN = 3  # Any other estimate is multiplied by this.
_NOISY_AIM = 0.1  # A run that cannot meet its stop rule should get down to this share of its gap.

# A curve shows no trend before so many steps, or so many epochs of sampling. Nor does it say
# anything about a run whose η is over `_MOST_SPEEDUP` times as large.
_TREND_STEPS, _TREND_EPOCHS, _MOST_SPEEDUP = 20, 5, 10
_BLIND_GROWTH = 10  # Without a trend, the run gets this many times its steps.
_STEPS_PER_CONDITION = 20  # In 20·κ steps at η = 1/L, the error shrinks by e⁻²⁰, or to 2e-9.
# The trend is read between the middle and the end. A schedule that ran out had covered half of its
# way after about a quarter of its steps.
_MIDDLE, _MIDDLE_OF_SCHEDULE, _END = (0.45, 0.55), (0.2, 0.3), (0.95, 1.0)
_GAP_CUT = 8  # A trend is followed until the gap is this many times smaller.
_LEAST_POWER = 0.3  # At a lower power of the steps, that takes over 1,000 times as many.


def ill_conditioning_reason(run: Evidence) -> str | None:
    """The cause of slowness in words, where it lies in the problem and not in η."""
    problem = run.problem
    if problem.data_condition < ILL_CONDITIONED:
        return None
    if isinstance(problem, LinearProblem) and (l2 := problem.objective.l2) > run.objective.L / 2:
        return f"beside so large an l2, {number(l2)}, the unpenalised intercept hardly moves"
    return f"the data is ill-conditioned (condition number {number(problem.data_condition, 2)})"


def steps_needed(run: Evidence, speedup: float, tol: float) -> float:
    """The steps to converge or, under noise, to make clear progress. It is infinite if too many."""
    problem, rate = run.problem, run.dynamics.effective_rate
    if problem.data_condition > _HOPELESS:
        return math.inf
    # Near its optimum, a smooth convex loss is like the quadratic with the same Hessian.
    is_smooth = problem.has_smooth_convex_loss and not problem.needs_prox
    if rate and is_smooth and problem.optimum is not None and not run.traits.averages:
        curvature, rate = run.curvature_at_optimum, rate * speedup
        if not run.forecast:  # With momentum or decay, a higher rate would be unstable there.
            rate = min(rate, 1 / curvature.largest)
        if forecast := Forecast.of(curvature, problem.from_optimum(run.start), rate):
            return max(_by_theory(run, forecast, speedup, tol), steps_to_cross(run, speedup))
    if ill_conditioning_reason(run):
        return math.inf
    return max(_by_the_curve(run, speedup), _by_the_distance_left(run, speedup))


def steps_to_cross(run: Evidence, speedup: float) -> float:
    """The steps from the start to θ* if the slope is bounded, as Huber's is, and otherwise 0.

    However far away θ* is, no step is then much longer than the first.
    """
    problem, rate = run.problem, run.dynamics.effective_rate
    if not (rate and problem.bounded_gradient and problem.optimum is not None):
        return 0.0
    first_step = (
        speedup * rate * float(np.linalg.norm(problem.shortest_subgradients(run.start[None])))
    )
    way = float(np.linalg.norm(problem.from_optimum(run.start)))
    return _ROUGH_MARGIN * way / first_step if first_step else 0.0


def shows_trend(run: Evidence) -> bool:
    """Whether the run is long enough for its curve to say how it would go on."""
    has_few_epochs = run.trace.sampled and run.trace.epochs[-1] < _TREND_EPOCHS
    return run.iterations >= _TREND_STEPS and not has_few_epochs


def distance_left(run: Evidence) -> float:
    """The length from the last θ to the minimum that the run was heading for, or 0 without one."""
    if run.minimum_ahead:
        return float(np.linalg.norm(run.trace.theta - run.minimum_ahead.theta))
    is_known = run.problem.optimum is not None
    return float(np.linalg.norm(run.problem.from_optimum(run.trace.theta))) if is_known else 0.0


def _by_theory(run: Evidence, forecast: Forecast, speedup: float, tol: float) -> float:
    """Ask the closed form of gradient descent on a quadratic, which for other runs is a guide."""
    if run.is_noisy or not tol:
        share = _NOISY_AIM * run.gap / (run.gaps[0] or 1.0)
        needed = forecast.iterations("gap", share * float(forecast.gaps(np.zeros(1, np.int64))[0]))
    else:  # A sampling method is tested on what a whole pass of steps changes.
        per_pass = run.objective.n_samples / run.objective.batch if run.trace.sampled else 1
        needed = forecast.iterations(run.optimizer.stop, tol / per_pass)
    if needed is None or run.forecast:
        return _EXACT_MARGIN * (needed or math.inf)
    steps = max(_ROUGH_MARGIN * max(needed, run.iterations / speedup), LEAST_ADVISED_STEPS)
    # Noise calls for a decaying η, whose mean is half of its peak.
    return 2 * steps if run.dynamics.decays or run.is_noisy else steps


def _by_the_curve(run: Evidence, speedup: float) -> float:
    """Take the gap to go on falling as a power of the steps, which is cautious."""
    done, objective, sampled = run.iterations, run.objective, run.trace.sampled
    if not shows_trend(run) or speedup > _MOST_SPEEDUP:
        steepest = objective.L_max if sampled else objective.L
        condition = steepest / (objective.mu or steepest)
        return max(LEAST_ADVISED_STEPS, _BLIND_GROWTH * done, _STEPS_PER_CONDITION * condition)
    middle = _MIDDLE_OF_SCHEDULE if run.schedule_ran_out else _MIDDLE
    earlier, later = (float(np.median(run.gaps_between(*part))) for part in (middle, _END))
    power = math.log2(earlier / later) if earlier > later > 0 else 0.0
    if power <= _LEAST_POWER:
        return math.inf
    return float(
        max(done * max(_GAP_CUT ** (1 / power) / speedup, _ROUGH_MARGIN), LEAST_ADVISED_STEPS)
    )


def _by_the_distance_left(run: Evidence, speedup: float) -> float:
    """Take θ to go on at its pace so far."""
    covered = float(np.linalg.norm(run.trace.theta - run.start))
    if not (run.lr and covered):
        return 0.0
    ratio = distance_left(run) / covered / speedup
    if run.traits.is_adaptive or run.dynamics.decays:
        # Steps that shrink as they go cover only about the square root of their count.
        ratio = max(ratio, ratio**2)
    return _ROUGH_MARGIN * run.iterations * ratio

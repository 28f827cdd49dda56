"""How long a run that is on its way would still take, and why."""

import math

import numpy as np

from gdexp.reference.linear import LinearProblem
from gdexp.reference.theory import Forecast
from gdexp.text import number
from gdexp.verdict.evidence import Evidence

_ILL_CONDITIONED = 1e5
_HOPELESS = 1e10  # No method that follows gradients alone would ever get there.


def conditioning(run: Evidence) -> str | None:
    """The cause of slowness, where it lies in the problem rather than in η."""
    problem = run.problem
    if problem.data_condition < _ILL_CONDITIONED:
        return None
    if isinstance(problem, LinearProblem) and (l2 := problem.objective.l2) > run.objective.L / 2:
        return f"beside so large an l2, {number(l2)}, the unpenalised intercept hardly moves"
    return f"the data is ill-conditioned (condition number {number(problem.data_condition, 2)})"


def steps_needed(run: Evidence, boost: float, tol: float) -> float:
    """At `boost` times the run's η: to converge or, with noise, to leave a tenth of the gap."""
    problem = run.problem
    if problem.data_condition > _HOPELESS:
        return math.inf
    is_smooth = isinstance(problem, LinearProblem) and not problem.nonsmooth
    if run.rate and is_smooth and problem.optimum is not None and not run.averages:
        rate = (
            run.rate * boost if run.forecast else min(run.rate * boost, 1 / run.curvature.largest)
        )
        if forecast := Forecast.of(run.curvature, problem.from_optimum(run.start), rate):
            return _by_theory(run, forecast, boost, tol)
    if conditioning(run):
        return math.inf
    return max(_by_the_curve(run, boost), _by_the_way_left(run, boost))


def _by_the_way_left(run: Evidence, boost: float) -> float:
    """At the pace so far. Steps that shrink as they go cover only about the root of their count."""
    travelled = float(np.linalg.norm(run.trace.theta - run.start))
    if not (run.lr and travelled):
        return 0.0
    ratio = run.way_left / travelled / boost
    return 3 * run.iterations * (max(ratio, ratio**2) if run.is_adaptive or run.decays else ratio)


def _by_theory(run: Evidence, forecast: Forecast, boost: float, tol: float) -> float:
    """Exact for batch descent on a quadratic, and else a guide that needs a margin."""
    if run.is_noisy or not tol:
        share = run.gap / (run.gaps[0] or 1.0) / 10
        needed = forecast.iterations("gap", share * float(forecast.gaps(np.zeros(1, np.int64))[0]))
    else:
        per_pass = run.objective.n_samples / run.objective.batch
        needed = forecast.iterations(run.optimizer.stop, tol / per_pass)
    if needed is None or run.forecast:
        return 1.05 * (needed or math.inf)
    return max(3 * needed, 3 * run.iterations / boost, 1000) * (
        2 if run.decays or run.is_noisy else 1
    )


def _by_the_curve(run: Evidence, boost: float) -> float:
    """The gap is taken to fall as a power of the steps, which is cautious."""
    done, objective = run.iterations, run.objective
    if done < 20 or boost > 10 or (run.trace.sampled and run.trace.epochs[-1] < 5):
        # The curve shows too little.
        steepest = objective.L_max if run.trace.sampled else objective.L
        return max(1000, 10 * done, 20 * steepest / (objective.mu or steepest))
    middle = (0.2, 0.3) if run.schedule_ran_out else (0.45, 0.55)
    earlier, later = (float(np.median(run.between(*part))) for part in (middle, (0.95, 1)))
    power = math.log2(earlier / later) if earlier > later > 0 else 0.0
    return max(done * max(8 ** (1 / power) / boost, 3), 1000) if power > 0.3 else math.inf

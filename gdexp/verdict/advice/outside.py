"""Advice for an outside solver, whose steps and whose own stop rule gdexp has no keys for."""

import math

import numpy as np

from gdexp.methods.custom import Custom, why_unused
from gdexp.methods.outside import Outside
from gdexp.reference.linear import LinearProblem
from gdexp.text import listing, number
from gdexp.verdict.advice.approach import change_approach
from gdexp.verdict.advice.overrides import (
    DEFAULTS,
    LEAST_ADVISED_STEPS,
    Advice,
    advise,
    raised_caps,
    tighter_rule,
)
from gdexp.verdict.advice.pace import distance_left
from gdexp.verdict.evidence import Evidence

_LONGER = 10  # Nothing is known of its pace, so it gets this many times its iterations.
_AT_REST = 1e-4  # A solver whose step is a smaller share of the way left is not going there.
# Another penalty explains a θ if it leaves at most this share of J's gradient. Where a solver has
# merely stopped early, the gradient has no reason to lie along θ.
_UNEXPLAINED = 0.02
_SAME_L2 = 0.01  # the relative difference up to which two values of l2 count as one


def within_reach(run: Evidence, advice: Advice) -> Advice | None:
    """The advice, unless it keeps the solver and yet names a key that the solver does not take."""
    if "optimizer" in advice.overrides or not isinstance(run.optimizer, Custom):
        return advice
    named = (key.removeprefix("optimizer.") for key in (*advice.overrides, *advice.open_keys))
    return None if any(why_unused(run.optimizer.method, key) for key in named) else advice


def record_sooner(run: Evidence) -> Advice:
    """Advise a solver that a cap has cut off before it recorded anything new."""
    remedy, epochs = "call objective.record(theta) after each iteration", run.trace.epochs[-1]
    most = max(_LONGER * epochs, LEAST_ADVISED_STEPS)
    overrides = raised_caps(run, most * run.iterations / epochs)
    return Advice(f"{remedy}, or {advise(run, overrides).text}" if overrides else remedy, overrides)


def let_solver_finish(run: Evidence) -> Advice | None:
    """Advise an outside solver that has ended short of a minimum."""
    if not isinstance(solver := run.stepper, Outside):
        return None
    trace, longer = run.trace, max(_LONGER * run.iterations, LEAST_ADVISED_STEPS)
    if trace.ending == "rule" and (other := _other_problem(run)):
        return other
    is_creeping = run.optimizer.stop == "step" and trace.measure < _AT_REST * distance_left(run)
    if trace.by_own_rule or (trace.ending == "rule" and is_creeping and not run.lr):
        remedy = "tighten its own tolerance or raise its own cap"
        remedy = remedy if trace.by_own_rule else "make it take longer steps"
        if solver.unread:
            remedy = f"add {listing(solver.unread)} to the arguments of its fit, or else {remedy}"
        elif not trace.epochs[-1]:
            remedy = f"check that it minimizes the same J, or else {remedy}"
        return Advice(remedy, {})
    if run.lr and solver.is_counted:  # It is advised as any plug-in with an η is.
        return None
    if run.iterations >= (DEFAULTS.caps().steps or math.inf):
        return change_approach(run)
    overrides = tighter_rule(run) | raised_caps(run, longer)
    return advise(run, overrides) if overrides else None


def _other_problem(run: Evidence) -> Advice | None:
    """Name the l2 penalty for which the last θ is the optimum, if there is one.

    A solver with its own copy of the problem most often differs in the penalty's scale, or in
    penalizing the intercept.
    """
    problem, theta = run.problem, run.trace.theta
    if not (isinstance(problem, LinearProblem) and run.is_uncounted) or problem.needs_prox:
        return None
    gradient, l2 = problem.gradients(theta[None])[0], problem.objective.l2
    is_intercept = np.arange(problem.size) % problem.width < problem.design.intercept
    coefficients, slopes = theta[~is_intercept], gradient[~is_intercept]
    if np.count_nonzero(coefficients) < 2:  # One number alone is explained by some l2.
        return None
    excess = -float(slopes @ coefficients / (coefficients @ coefficients))
    tolerated, doubt = _UNEXPLAINED * np.linalg.norm(gradient), _SAME_L2 * l2
    if np.linalg.norm(slopes + excess * coefficients) > tolerated or l2 + excess < -doubt:
        return None
    faults = {}
    if abs(excess) > doubt and np.linalg.norm(slopes) > tolerated:
        own = l2 + excess if l2 + excess > doubt else 0
        faults[f"objective.l2 is {number(own, 2)}"] = "check the scale of its penalty"
    if np.linalg.norm(gradient[is_intercept]) > tolerated:
        if gradient[is_intercept] @ theta[is_intercept] >= 0:  # No penalty would hold it there.
            return None
        faults["the intercept is penalized"] = "leave the intercept out of its penalty"
    cause = f"its θ is the optimum of another problem, in which {' and '.join(faults)}"
    return Advice(f"{cause}, so {' and '.join(faults.values())}", {}) if faults else None

"""The optimum of a smooth loss plus a user's penalty, where both are measured to be convex."""

import math
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.problem import Problem
from gdexp.engine.users_penalty import UsersPenalty
from gdexp.reference.budget import Budget
from gdexp.reference.composite.checks import Trial, is_convex, trials, trials_at_all_scales
from gdexp.reference.functions.convexity import scan
from gdexp.reference.functions.problem import Minima
from gdexp.reference.functions.users import UsersProblem
from gdexp.reference.functions.users_minima import checked_minima
from gdexp.reference.linear import LinearProblem
from gdexp.reference.local import follow_descent
from gdexp.reference.local.curvature import first_step
from gdexp.reference.local.proximal import ProximalDescent, ProximalEnd

OUT_OF_BUDGET = "the search for it ran out of its budget"
Smooth = LinearProblem | UsersProblem

_PROBED_DISTANCES = 1e-6, 1e-4, 1e-2, 1.0  # times a typical entry of θ
_PROBED_AXES = 8


class Parts(NamedTuple):
    smooth: Smooth  # It has no optimum of its own, so its gaps are its values.
    users: UsersPenalty
    trials: list[Trial]  # of the prox, around the start


def typical_entry(*thetas: Array) -> float:
    return max(float(np.sqrt(np.mean(theta**2))) for theta in thetas) or 1.0


def search(problem: Problem, parts: Parts, budget: Budget) -> Minima:
    """Descend to rest, then check what the certificate assumes. `problem` is all of J."""
    (smooth, users, first_trials), start = parts, problem.default_start
    descent = ProximalDescent(problem, budget, start)
    end = descent.run(start)
    if end.has_run_off:
        return Minima(why_unknown="J falls without bound")

    size, step = typical_entry(end.theta, start), first_step(smooth, end.theta)
    loss_is_convex, other_basins = _scan_loss(smooth, start, end.theta)
    more_trials = trials(users, end.theta, size, step) + trials_at_all_scales(
        users, problem.size, step
    )
    if not (loss_is_convex and is_convex(first_trials + more_trials)):
        reason = f"the {'penalty' if loss_is_convex else 'loss'} is not convex"
        return _without_convexity(problem, smooth, [end.theta, *other_basins], reason)

    if not descent.is_stationary(end):
        reason = "a kink in the loss, or rounding, keeps the search for it from settling"
        return Minima(why_unknown=OUT_OF_BUDGET if budget.is_spent else reason)
    if not descent.rises_beyond(end):
        return Minima(why_unknown="J does not rise beyond the best θ, so it may have no minimum")
    if _is_lower_nearby(descent, users, end, size):
        return Minima(why_unknown="J is lower beside the point at which the prox settles")
    return Minima([end.theta], end.loss, error=end.bound)


def _scan_loss(smooth: Smooth, start: Array, end: Array) -> tuple[bool, list[Array]]:
    """Whether the loss is convex, and points from which it may fall to other minima."""
    if isinstance(smooth, LinearProblem):
        return smooth.objective.is_convex, []
    centres = [end]
    if not smooth.design:  # Any line shows the shape of a loss over rows, but not of a function.
        offsets = np.random.default_rng(0).standard_normal((2, smooth.size))
        centres += [start, *(end + typical_entry(end, start) * offsets)]
    scans = [scan(smooth, centre) for centre in centres]
    return all(found.is_convex for found in scans), scans[0].other_basins


def _without_convexity(
    problem: Problem, smooth: Smooth, starts: list[Array], reason: str
) -> Minima:
    """The minima that the user lists, or else only the lowest that some descents find."""
    if isinstance(smooth, UsersProblem) and len(smooth.listed_minima):
        return checked_minima(problem, smooth.listed_minima)
    ends = [follow_descent(problem, problem.projected(theta)) for theta in starts]
    lowest = min((end for end in ends if end.is_minimum), key=lambda end: end.loss, default=None)
    return Minima(why_unknown=reason, best_found=lowest)


def _is_lower_nearby(
    descent: ProximalDescent, users: UsersPenalty, end: ProximalEnd, size: float
) -> bool:
    """A check by J's values alone. The certificate takes the prox's word for the penalty."""
    random, count = np.random.default_rng(0), len(end.theta)
    axes = np.unique([0, *random.permutation(count)[:_PROBED_AXES]])[:, None] == np.arange(count)
    along_theta = end.theta / math.sqrt(count) / typical_entry(end.theta)
    least = end.loss - end.bound - 2 * end.rounding
    return any(
        descent.loss(users.nearest(end.theta + side * distance * size * direction)) < least
        for direction in (*axes, along_theta)
        for distance in _PROBED_DISTANCES
        for side in (1, -1)
    )

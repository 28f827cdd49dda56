"""L for a J whose curvature has no known bound: the most that a descent meets on its way."""

from collections.abc import Sequence

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.problem import Curvature, Problem
from gdexp.reference.local import follow_descent
from gdexp.reference.local.curvature import curvature_of_slope, first_step, hessian_norm
from gdexp.timing import Stopwatch

_TRIAL_STEPS = 40  # The curvature changes most early on, while the gradient is still steep.
# η grows after a step that lowers J, and shrinks after one that does not. So the walk takes steps
# near the longest that are possible, and meets the walls that a run with a large η would meet.
_GROWTH, _SHRINKAGE = 1.5, 4
_WITHIN_FIRST_STEP = 0.01, 0.1  # It is the longest step, so it is also measured at these shares.
_DIGITS = 4  # An estimate shows no more.


def curvature_on_the_way(problem: Problem, start: Array, minima: Sequence[Array]) -> Curvature:
    """`minima` are the known ones. The runs from one start share the result."""

    def measure() -> Curvature:
        points = _points_on_the_way(problem, start, minima)
        largest = max(hessian_norm(problem, theta) for theta in points)
        return Curvature(float(f"{largest or curvature_of_slope(problem, start):.{_DIGITS}g}"))

    with Stopwatch():  # No method is charged for the search that this relies on.
        return problem.remembered(f"curvature from {start.tobytes().hex()}", measure)


def _points_on_the_way(problem: Problem, start: Array, minima: Sequence[Array]) -> list[Array]:
    """The points at which a descent has to be stable. A kink is left out, since none can be."""
    walk = _walk(problem, start)
    walk += [start + share * (walk[1] - start) for share in _WITHIN_FIRST_STEP if walk[1:]]
    if minima or not (end := follow_descent(problem, start)).is_minimum:
        return [*minima, *walk]
    # The walk may have jumped to another basin, or down an endless slope.
    in_this_basin = np.array(walk)[problem.gap(np.array(walk)) >= end.loss]
    return [start, *in_this_basin, *([] if end.is_kink else [end.theta])]


def _walk(problem: Problem, start: Array) -> list[Array]:
    """The points of a short gradient descent, with the penalty's proximal step if there is one."""
    path, lr, model = [start], first_step(problem, start), problem.model(by_rows=False)
    gap = problem.gap(start[None])[0]
    for _ in range(_TRIAL_STEPS):
        trial = path[-1] - lr * problem.gradients(path[-1][None])[0]
        if problem.needs_prox:
            model.prox(trial, lr)
        if (new_gap := problem.gap(trial[None])[0]) < gap:
            path, gap, lr = [*path, trial], new_gap, lr * _GROWTH
        else:
            lr /= _SHRINKAGE
    return path

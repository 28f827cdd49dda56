"""Finding the minimum of a user's loss over rows, and checking the minima that a user lists."""

from decimal import Decimal

import numpy as np

from gdexp.engine.arrays import EPS, Array
from gdexp.engine.problem import Problem
from gdexp.reference.functions.convexity import scan
from gdexp.reference.functions.problem import Minima
from gdexp.reference.local import follow_descent
from gdexp.text import number, point

_NO_SLOPE = 1e-7  # A gradient counts as 0 below this share of the one at the start.
_TYPED_ERROR = 0.01  # A listed minimum may have been rounded to about two digits.
_GIVE_PLACE = "; objective.minimizer says where to look"


def checked_minima(problem: Problem, listed: Array) -> Minima:
    """Check each listed minimum by a descent, which also supplies the digits that were left out."""
    ends = []
    for minimum in listed:
        end, loss = follow_descent(problem, minimum), float(problem.gap(minimum[None])[0])
        distance = np.linalg.norm(end.theta - minimum)
        if loss <= end.loss + end.error and not end.keeps_falling:
            end = end._replace(theta=minimum, loss=loss)
        elif not (end.is_minimum and distance <= _TYPED_ERROR * max(np.abs(minimum).max(), 1.0)):
            reason = f"J falls from {point(minimum)}, which is listed as a minimum"
            return Minima(why_unknown=reason)
        ends.append(end)
    if not ends:
        return Minima()
    best, thetas = min(ends, key=lambda end: end.loss), np.array([end.theta for end in ends])
    is_lowest = np.array([end.loss - end.error <= best.loss + best.error for end in ends])
    return Minima([*thetas[is_lowest]], best.loss, [*thetas[~is_lowest]])


def declared_minimum(problem: Problem, value: float | None, near: Array) -> Minima:
    """Find the minimum by a descent from `near`, which supplies the digits that `value` lacks."""
    if not (end := follow_descent(problem, near)).is_minimum:
        return Minima(why_unknown=f"a descent from {point(near)} finds no minimum{_GIVE_PLACE}")
    # No descent gets to the very bottom of a flat minimum, such as that of x⁴.
    height = np.nan_to_num(problem.first_gap(problem.default_start) - end.loss, posinf=0)
    error = float(end.error + EPS * abs(height))
    if value is not None and abs(end.loss - value) > _typed_error(value) + error:
        reason = (
            f"objective.minimum is {number(value, 7)}, but J is {number(end.loss, 7)} in the "
            f"minimum at {point(end.theta)}"
        )
        return Minima(why_unknown=reason + _GIVE_PLACE * (value < end.loss))
    return Minima([end.theta], end.loss, error=error)


def _typed_error(value: float) -> float:
    """A whole unit of the last digit, since tables often cut digits off instead of rounding."""
    return min(10.0 ** int(Decimal(repr(value)).as_tuple().exponent), _TYPED_ERROR * abs(value))


def searched_minimum(problem: Problem) -> Minima:
    """A loss over rows has a θ* if it is convex, and a careful descent ends without a slope."""
    start = problem.default_start
    if not (end := follow_descent(problem, start)).is_minimum:
        return Minima()
    if not (lines := scan(problem, end.theta)).is_convex:
        ends = [end, *(follow_descent(problem, theta) for theta in lines.other_basins)]
        lowest = min((end for end in ends if end.is_minimum), key=lambda end: end.loss)
        return Minima(why_unknown="the loss is not convex", best_found=lowest)
    # A descent can get stuck on a kink, short of the minimum.
    gradients, basis = problem.gradients(np.array([start, end.theta])), problem.whitened_basis
    first, last = np.linalg.norm(gradients if basis is None else gradients @ basis.T, axis=1)
    is_stuck = end.is_kink and not last <= _NO_SLOPE * first
    return Minima() if is_stuck else Minima([end.theta], end.loss)

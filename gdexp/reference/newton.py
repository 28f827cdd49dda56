"""The optimum of a smooth convex loss by Newton's method, or the finding that there is none."""

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.rows import cells
from gdexp.reference.fit import Fit, Found, Point
from gdexp.reference.preconditioner import Preconditioner, newton_direction, price
from gdexp.reference.separation import is_separable

_MOST_STEPS, _FREE_PRODUCTS = 200, 25
_MOST_FAILURES = 5  # steps that conjugate gradients could not finish
_MOST_LEVEL_STEPS = 40  # Where θ still moves after so many that left J level, rounding moves it.
_SETTLED = 1e-14  # of J at the start. One more step from there leaves rounding only.
_ROUNDING = 1e-10  # Below this share, a decrement that has stopped falling is rounding.
_LEVEL = 1e-8  # From this share on, it is worth asking whether θ is on its way out.
_NOTHING = 1e-21  # of that J too. No step is solved for beyond it.


def smooth_optimum(fit: Fit) -> Found:
    """The error is Newton's decrement, or infinite where the method has not got there."""
    point, last, drift = fit.origin(), np.inf, np.inf
    scale, can_escape, tolerance, failures = point.loss, not fit.l2.any(), 0.3, 0
    # Small data is solved to the last digit, which costs it no more time.
    small = cells(fit.x) * fit.loss.outputs() < 2**15
    floor, finest = (0.0, 1e-8) if small else (_NOTHING * scale, 1e-4)
    # A dear preconditioner is bought once as much has gone into products. To tell whether θ
    # escapes, it must always be fresh.
    cost = 0.0 if small or can_escape else price(fit) - _FREE_PRODUCTS
    due, whole, level_steps = cost, False, 0
    for _ in range(_MOST_STEPS):
        gradient = fit.gradient(point)
        # No row's curvature changes by more than e to the power of its scores' drift.
        if fit.products >= due and (drift > 1 or small or not whole):
            inverse, drift, due, whole = Preconditioner(fit, point), 0.0, fit.products + cost, True
        elif drift > 1 and not whole:
            inverse, drift = Preconditioner(fit, point, whole=False), 0.0
        limits = tolerance, floor, np.inf if whole else cost + _FREE_PRODUCTS
        step, solved = newton_direction(fit, point, gradient, inverse, *limits)
        decrement, shifts = abs(float(np.vdot(gradient, step))), fit.times(step)
        settled, stuck = decrement <= _SETTLED * scale, last <= decrement <= _ROUNDING * scale
        is_level = decrement <= _LEVEL * scale
        moving = is_level and _moves_margins(fit, point, shifts)
        is_over = solved and (settled or stuck)
        if can_escape and (moving or is_over):
            if separable := is_separable(fit, point, step):
                return Found(point, np.inf, escapes=True)
            is_over &= separable is not None
        if is_over:
            level_steps += 1
            if moving and can_escape and level_steps > _MOST_LEVEL_STEPS:
                break
            if not moving or level_steps > _MOST_LEVEL_STEPS:
                final = fit.at(point.theta + step, point.scores + shifts)
                better = final.loss <= point.loss + _SETTLED * scale
                return Found(final if better else point, decrement / 2)
        point, length = _search(fit, point, step, shifts, decrement, scale)
        last, failures, inverse.is_exact = decrement, failures + (not solved), False
        drift += length * float(np.abs(shifts).max())
        tolerance = float(np.clip((decrement / scale) ** 0.5, finest, 0.3))
        if can_escape and _separates_all(fit, point):
            return Found(point, np.inf, escapes=True)
        if failures > _MOST_FAILURES or fit.budget.is_spent:
            break
    return Found(point, np.inf, escapes=can_escape and bool(is_separable(fit, point, step)))


def _search(
    fit: Fit, point: Point, step: Array, shifts: Array, decrement: float, scale: float
) -> tuple[Point, float]:
    """Along the step, which needs no pass over the data. Far out, Newton's falls short."""

    def at(length: float) -> Point:
        return fit.at(point.theta + length * step, point.scores + length * shifts)

    for length in 0.5 ** np.arange(60):
        if (best := at(length)).loss <= point.loss - 1e-4 * length * decrement + _SETTLED * scale:
            break
    else:
        return point, 0.0
    while 1 <= length < 4 and point.loss - best.loss > 0.54 * decrement > 1e-4 * scale:
        if (further := at(1.4 * length)).loss >= best.loss:
            break
        best, length = further, 1.4 * length
    return best, float(length)


def _moves_margins(fit: Fit, point: Point, shifts: Array) -> bool:
    """Near an optimum, steps vanish. While θ is on its way out, each adds about 1 to some margins.

    J may then be as good as level, since those rows have hardly any loss left.
    """
    margins, changes = (fit.loss.margins(scores, fit.y) for scores in (point.scores, shifts))
    if margins is None or changes is None:
        return False
    return bool((np.abs(changes) > 1e-3 * (1 + np.abs(margins))).any())


def _separates_all(fit: Fit, point: Point) -> bool:
    """Whether every row's own class is ahead of all the others."""
    margins = fit.loss.margins(point.scores, fit.y)
    return margins is not None and (margins > 1e-3).sum() == margins.size - len(margins)

"""The optimum of a smooth convex loss by Newton's method, or the finding that there is none."""

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.rows import cells
from gdexp.reference.fit import Fit, Found, Point
from gdexp.reference.preconditioner import Preconditioner, price

_MOST_STEPS, _MOST_PRODUCTS, _FREE_PRODUCTS = 200, 2000, 25
_SETTLED = 1e-14  # of J at the start. One more step from there leaves rounding only.
_NOTHING = 1e-21  # of that J too. No step is solved for beyond it.


def direction(
    fit: Fit,
    point: Point,
    gradient: Array,
    inverse: Preconditioner,
    tolerance: float,
    floor: float = 0.0,
    most: float = np.inf,
) -> tuple[Array, bool]:
    """Newton's step by conjugate gradients, and whether they got there.

    They end at `tolerance` times the first residual, or once its square is down to `floor`,
    and give up after `most` products.
    """
    residual, step = -gradient * inverse.free, np.zeros_like(gradient)
    search = inverse(residual)
    if inverse.is_exact:
        return search, True
    d, u = fit.loss.curvature(point.slopes, fit.y)
    size = float(np.vdot(residual, search))
    enough = max(tolerance**2 * size, min(floor, 0.01 * size))
    for _ in range(int(min(most, _MOST_PRODUCTS))):
        if size <= enough:
            return step, True
        product = fit.curved(d, u, search)
        if not inverse.is_plain:
            product = (product + inverse.damping * search) * inverse.free
        if (curvature := float(np.vdot(search, product))) <= 1e-14 * size:
            return step, True  # What is left is rounding, where J is flat.
        step += size / curvature * search
        residual -= size / curvature * product
        better = inverse(residual)
        size, last = float(np.vdot(residual, better)), size
        search = better + size / last * search
    return step, False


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
    due, whole = cost, False
    for _ in range(_MOST_STEPS):
        gradient = fit.gradient(point)
        # No row's curvature changes by more than e to the power of its scores' drift.
        if fit.products >= due and (drift > 1 or small or not whole):
            inverse, drift, due, whole = Preconditioner(fit, point), 0.0, fit.products + cost, True
        elif drift > 1 and not whole:
            inverse, drift = Preconditioner(fit, point, whole=False), 0.0
        limits = tolerance, floor, np.inf if whole else cost + _FREE_PRODUCTS
        step, solved = direction(fit, point, gradient, inverse, *limits)
        decrement, shifts = -float(np.vdot(gradient, step)), fit.times(step)
        settled, stuck = decrement <= _SETTLED * scale, last <= decrement <= 1e-10 * scale
        escaping = (settled or stuck) and can_escape and _grows_margins(fit, point, shifts)
        if solved and settled and escaping:
            return Found(point, 0.0, escapes=True)
        if solved and (settled or stuck) and not escaping:
            final = fit.at(point.theta + step, point.scores + shifts)
            better = final.loss <= point.loss + _SETTLED * scale
            return Found(final if better else point, abs(decrement) / 2)
        point, length = _search(fit, point, step, shifts, decrement, scale)
        last, failures, inverse.is_exact = decrement, failures + (not solved), False
        drift += length * float(np.abs(shifts).max())
        tolerance = float(np.clip((decrement / scale) ** 0.5, finest, 0.3))
        margins = fit.loss.margins(point.scores, fit.y) if can_escape else None
        if margins is not None and margins.min() > 0:
            return Found(point, 0.0, escapes=True)
        if failures > 5:
            break
    return Found(point, np.inf)


def _search(
    fit: Fit, point: Point, step: Array, shifts: Array, decrement: float, scale: float
) -> tuple[Point, float]:
    """Along the step, which needs no pass over the data. Far out, Newton's falls short."""

    def at(length: float) -> Point:
        return fit.at(point.theta + length * step, point.scores + length * shifts)

    for length in 0.5 ** np.arange(60):
        if (best := at(length)).loss <= point.loss - 1e-4 * length * decrement + _SETTLED * scale:
            break
    while 1 <= length < 4 and point.loss - best.loss > 0.54 * decrement > 1e-4 * scale:
        if (further := at(1.4 * length)).loss >= best.loss:
            break
        best, length = further, 1.4 * length
    return best, float(length)


def _grows_margins(fit: Fit, point: Point, shifts: Array) -> bool:
    """Near an optimum, steps vanish. On the way to infinity each adds about 1 to some margins."""
    margins, changes = (fit.loss.margins(scores, fit.y) for scores in (point.scores, shifts))
    if margins is None or changes is None:
        return False
    # A row far beyond the boundary has no loss left, so what its margin does says nothing.
    return bool(changes[margins < 100].max(initial=0) > 0.1 and changes.min() > -0.01)

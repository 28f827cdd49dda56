"""Solving for Newton's step by preconditioned conjugate gradients."""

from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array, Mask
from gdexp.engine.loss import RowHessians
from gdexp.reference.search.preconditioner import Preconditioner, price
from gdexp.reference.search.risk import Risk

_MOST_PRODUCTS = 2000  # with the Hessian, for one step
_FREE_PRODUCTS = 25  # A search takes about so many anyway, so they count towards a preconditioner.
_DEAR, _TRIAL = 150, 0.3  # A preconditioner's price in products, and the share that a try may cost.
_FLAT = 1e-14  # A direction with this share of its preconditioned curvature has none.
_LEAST_GAIN = 0.01  # However small the residual's square is, it is cut to this share.
_STALE = np.e  # A preconditioner is renewed once a row's curvature has changed by this factor.


class Step(NamedTuple):
    change: Array  # of θ
    shifts: Array  # of the scores
    is_solved: bool  # whether it was solved for in full


def newton_step(
    risk: Risk,
    hessians: RowHessians,
    gradient: Array,
    inverse: Preconditioner,
    tolerance: float,
    floor: float = 0.0,
    most_products: float = np.inf,
) -> Step:
    """The step in the preconditioner's free parameters.

    It is solved for at `tolerance` times the first residual, or once its square is down to `floor`.
    """
    residual = -gradient * inverse.free
    direction = inverse(residual)
    if inverse.is_exact and inverse.hessians is hessians:
        return Step(direction, risk.times(direction), True)
    step, shifts = np.zeros(gradient.shape), np.zeros(hessians.diagonal.shape)
    size, hessian_times = float(np.vdot(residual, direction)), risk.hessian_product(hessians)
    enough = max(tolerance**2 * size, min(floor, _LEAST_GAIN * size))
    for _ in range(int(min(most_products, _MOST_PRODUCTS))):
        if size <= enough:
            return Step(step, shifts, True)
        if risk.budget.is_spent or not np.isfinite(size):
            break
        product, scores = hessian_times(direction)
        if inverse.is_restricted:
            product = (product + inverse.ridge * direction) * inverse.free
        if (curvature := float(np.vdot(direction, product))) <= _FLAT * size:
            return Step(step, shifts, True)  # What is left is rounding.
        risk.budget.spend(0 if inverse.roots is None else inverse.roots.size)
        step += size / curvature * direction
        shifts += np.multiply(scores, size / curvature, out=scores)
        residual -= np.multiply(product, size / curvature, out=product)
        preconditioned = inverse(residual)
        size, last_size = float(np.vdot(residual, preconditioned)), size
        direction *= size / last_size
        direction += preconditioned
    return Step(step, shifts, False)


def single_step(
    risk: Risk,
    hessians: RowHessians,
    gradient: Array,
    free: Mask,
    tolerance: float,
    ridge: float = 0.0,
) -> tuple[Step, Preconditioner]:
    """A step in some `free` parameters, which change too often to keep a preconditioner.

    Where the whole one is dear, the diagonal gets a try first.
    """
    if _DEAR < (cost := price(risk)) < np.inf:
        inverse = Preconditioner(risk, hessians, free, ridge, only_diagonal=True)
        step = newton_step(risk, hessians, gradient, inverse, tolerance, 0.0, _TRIAL * cost)
        if step.is_solved:
            return step, inverse
    inverse = Preconditioner(risk, hessians, free, ridge)
    return newton_step(risk, hessians, gradient, inverse, tolerance), inverse


class NewtonSteps:
    """Solves for one step after another, and decides when a new preconditioner pays.

    It starts with the diagonal, and builds the whole one once as much work as that costs has gone
    into products with the Hessian. So it never spends more than twice what it had to.
    """

    def __init__(self, risk: Risk, always_whole: bool) -> None:
        self.risk = risk
        self._price = 0.0 if always_whole else price(risk) - _FREE_PRODUCTS
        self._products_until_paid = self._price
        self._inverse: Preconditioner | None = None
        self._is_whole = False

    def solve(self, hessians: RowHessians, gradient: Array, tolerance: float, floor: float) -> Step:
        risk, is_stale = self.risk, self._is_stale(hessians)
        is_paid = risk.hessian_products >= self._products_until_paid
        if is_paid and (is_stale or not self._is_whole):
            self._inverse, self._is_whole = Preconditioner(risk, hessians), True
            self._products_until_paid = risk.hessian_products + self._price
        elif is_stale and not self._is_whole:
            self._inverse = Preconditioner(risk, hessians, only_diagonal=True)
        assert self._inverse
        most = np.inf if self._is_whole else self._price + _FREE_PRODUCTS
        return newton_step(risk, hessians, gradient, self._inverse, tolerance, floor, most)

    def _is_stale(self, hessians: RowHessians) -> bool:
        if self._inverse is None:
            return True
        now, then = hessians.diagonal, self._inverse.hessians.diagonal
        return bool((now > _STALE * then).any() or (then > _STALE * now).any())

"""Solving for Newton's step by preconditioned conjugate gradients."""

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.loss import RowHessians
from gdexp.reference.search.preconditioner import Preconditioner, price
from gdexp.reference.search.risk import Risk

_MOST_PRODUCTS = 2000  # with the Hessian, for one step
_FREE_PRODUCTS = 25  # A search takes about so many anyway, so they count towards a preconditioner.
_FLAT = 1e-14  # A direction with this share of its preconditioned curvature has none.
_LEAST_GAIN = 0.01  # However small the residual's square is, it is cut to this share.
_STALE = np.e  # A preconditioner is renewed once a row's curvature has changed by this factor.


def newton_step(
    risk: Risk,
    hessians: RowHessians,
    gradient: Array,
    inverse: Preconditioner,
    tolerance: float,
    floor: float = 0.0,
    most_products: float = np.inf,
) -> tuple[Array, bool]:
    """The step in the preconditioner's free parameters, and whether it was solved for in full.

    That is at `tolerance` times the first residual, or once its square is down to `floor`.
    """
    residual, step = -gradient * inverse.free, np.zeros_like(gradient)
    direction = inverse(residual)
    if inverse.is_exact and inverse.hessians is hessians:
        return direction, True
    size = float(np.vdot(residual, direction))
    enough = max(tolerance**2 * size, min(floor, _LEAST_GAIN * size))
    for _ in range(int(min(most_products, _MOST_PRODUCTS))):
        if size <= enough:
            return step, True
        if risk.budget.is_spent or not np.isfinite(size):
            break
        product = risk.hessian_times(hessians, direction)
        if inverse.is_restricted:
            product = (product + inverse.ridge * direction) * inverse.free
        if (curvature := float(np.vdot(direction, product))) <= _FLAT * size:
            return step, True  # What is left is rounding.
        risk.budget.spend(0 if inverse.roots is None else inverse.roots.size)
        step += size / curvature * direction
        residual -= size / curvature * product
        preconditioned = inverse(residual)
        size, last_size = float(np.vdot(residual, preconditioned)), size
        direction = preconditioned + size / last_size * direction
    return step, False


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

    def solve(
        self, hessians: RowHessians, gradient: Array, tolerance: float, floor: float
    ) -> tuple[Array, bool]:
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

"""The optimum under an l1 penalty, certified by a duality gap.

Coordinate descent on a working set finds which parameters are not zero, and their signs. Within
those J is smooth, and Newton's method takes it the rest of the way.
"""

import numpy as np

from gdexp.engine.arrays import EPS, Array, Mask
from gdexp.engine.matrices import matrix
from gdexp.engine.models import ElasticNet, Linear
from gdexp.engine.rows import Rows, is_sparse, row_squares, transposed
from gdexp.jit import compiled
from gdexp.methods.coordinate import Sweeps
from gdexp.reference.budget import Budget
from gdexp.reference.fit import Fit, Found, Point
from gdexp.reference.preconditioner import Preconditioner, newton_direction

_MOST_ROUNDS, _MOST_IDLE_ROUNDS, _MOST_BENDS = 500, 4, 10
_CERTIFIED = 1e-13  # of J at the start


def sparse_optimum(fit: Fit) -> Found:
    point, columns = fit.origin(), transposed(fit.x)
    squares = row_squares(columns)
    curvatures = fit.weight * fit.loss.max_curvature * squares + fit.l2
    scale, best, idle, tolerance = point.loss, Found(point, np.inf), 0, 0.03
    for _ in range(_MOST_ROUNDS):
        gradient = fit.gradient(point)
        error = _duality_gap(fit, point, gradient, np.sqrt(squares))
        fall = best.point.loss - point.loss
        progress = error < best.error / 2 or fall > _CERTIFIED * scale
        best, idle = (Found(point, error), 0) if progress else (best, idle + 1)
        if error <= _CERTIFIED * scale or idle == _MOST_IDLE_ROUNDS or fit.budget.is_spent:
            break
        # Under a tiny l1 the gap stays loose to the very end, so a small fall also shows nearness.
        nearness = min(error / scale, 30 * np.sqrt(abs(fall) / scale) if fall else tolerance / 10)
        tolerance = float(np.clip(nearness, 1e-8, 0.03))
        working = _working_set(point.theta, gradient, fit.l1, curvatures)
        point = _sweep(fit, point, columns, curvatures * working)
        point = _newton_step(fit, point, columns, tolerance)
    return best


def _duality_gap(fit: Fit, point: Point, gradient: Array, norms: Array) -> float:
    """No optimum has l1·‖θ‖₁ above J, which makes every gradient dual feasible.

    Dünner, Forte, Takáč and Jaggi (2016). The gradient is trusted only up to its rounding, which
    can be as large as a tiny l1. `norms` are those of the columns.
    """
    l1, theta = fit.l1, point.theta
    terms = np.linalg.norm(point.slopes) + fit.loss.max_curvature * np.linalg.norm(point.scores)
    rounding = 16 * EPS * fit.weight * terms * norms
    beyond = np.maximum(np.abs(gradient) - l1 - rounding, 0)
    unbalanced = np.maximum(np.abs(gradient + l1 * np.sign(theta)) - rounding, 0)
    excess = (beyond[:, l1 > 0] / l1[l1 > 0]).max(initial=0.0)
    spread = np.sqrt(point.loss / (fit.weight * len(fit.y)))  # as far as an intercept goes
    return float(
        np.vdot(np.abs(theta), unbalanced) + excess * point.loss + spread * beyond[:, l1 == 0].sum()
    )


def _working_set(theta: Array, gradient: Array, l1: Array, curvatures: Array) -> Mask:
    """The columns in use, and as many again of those that would gain most."""
    used: Mask = theta.any(axis=0) | (l1 == 0)
    gains = (np.abs(gradient).max(axis=0) - l1) / np.sqrt(np.maximum(curvatures, 1e-300))
    wanted = np.flatnonzero((gains > 0) & ~used)
    used[wanted[np.argsort(-gains[wanted], kind="stable")[: max(50, int(used.sum()))]]] = True
    return used


def _sweep(fit: Fit, point: Point, columns: Rows, curvatures: Array) -> Point:
    """Columns whose curvature is given as 0 are passed over."""
    model = Linear(
        fit.loss, matrix(fit.x), fit.y, ElasticNet(fit.l2, fit.l1), fit.weight * len(fit.y)
    )
    theta, sweeps = point.theta.copy(), Sweeps(model, matrix(columns), curvatures)
    sweeps.by_output += point.scores.T
    sweep = compiled(Sweeps.sweep, sweeps, theta.reshape(-1))
    for _ in range(5 if is_sparse(columns) else 20):  # about the cost of a Newton step
        sweep(sweeps, theta.reshape(-1))
        fit.budget.spend(2 * fit.pass_cost * np.mean(curvatures > 0))
    targets = fit.y if fit.loss.is_squared_error() else 0.0
    return fit.at(theta, np.ascontiguousarray((sweeps.by_output + targets).T))


def _within_signs(
    theta: Array, signs: Array, gradient: Array, root: Array, budget: Budget
) -> Array:
    """Newton's step, bent at each parameter that reaches zero. root·rootᵀ inverts the Hessian."""
    moved, left, held = theta.copy(), -gradient @ root, np.empty(root.shape)
    for count in range(len(theta)):
        step = root @ left
        budget.spend(root.size / 2)
        reach = np.divide(
            -moved, step, np.full(len(step), np.inf), where=signs * step * (moved != 0) < 0
        )
        length, j = min(reach.min(), 1.0), reach.argmin()
        moved += length * step * ((moved != 0) | (signs == 0))
        if length == 1 or budget.is_spent:
            break
        moved[j], normal = 0.0, root[j]
        for _ in range(2):  # Twice is enough to keep Gram and Schmidt's vectors orthogonal.
            normal = normal - (held[:count] @ normal) @ held[:count]
        held[count] = normal / (np.linalg.norm(normal) or 1.0)
        left = (1 - length) * (left - held[count] * (held[count] @ left))
    return moved - theta


def _newton_step(fit: Fit, point: Point, columns: Rows, tolerance: float) -> Point:
    """Parameters that would change their sign stop at zero."""
    used = np.flatnonzero(point.theta.any(axis=0) | (fit.l1 == 0))
    if not len(used):
        return point
    x = columns[used].T.tocsr() if is_sparse(columns) else columns[used].T
    part = Fit(x, fit.y, fit.loss, fit.weight, fit.l2[used], fit.l1[used], fit.budget)
    here = point._replace(theta=point.theta[:, used])
    for _ in range(_MOST_BENDS):
        signs = np.sign(here.theta) * (part.l1 > 0)
        gradient, free = part.gradient(here) + part.l1 * signs, (signs != 0) | (part.l1 == 0)
        # Dependent columns leave directions in which J falls in a straight line, until a zero.
        inverse = Preconditioner(part, here, free, damping=1e-20 + 1e-4 * tolerance**2)
        step, _ = newton_direction(part, here, gradient, inverse, tolerance)
        if inverse.is_exact and inverse.roots is not None:
            parts = here.theta.ravel(), signs.ravel(), gradient.ravel(), inverse.roots[0]
            step = _within_signs(*parts, fit.budget).reshape(step.shape)
        reach = np.divide(-here.theta, step, np.full(step.shape, np.inf), where=signs * step < 0)
        first_zero = min(float(reach.min()), 1.0)
        lengths = [
            *(t for t in (1.0, 0.5, 0.1) if t > first_zero),
            *first_zero * 0.5 ** np.arange(30),
        ]
        for length in lengths:
            theta = np.where(reach <= length, 0.0, here.theta + length * step)
            trial = part.at(theta, here.scores + part.times(theta - here.theta))
            if trial.loss <= here.loss * (1 + 1e-14):
                here = trial
                break
        else:
            break
        if length > first_zero or first_zero == 1 or fit.budget.is_spent:
            break
    theta = np.zeros_like(point.theta)
    theta[:, used] = here.theta
    return here._replace(theta=theta)

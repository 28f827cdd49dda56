"""How complex a fitted model is: its effective number of parameters.

A coefficient that `l1` holds at 0, or a bound at its limit, counts for nothing (Zou, Hastie and
Tibshirani, 2007). The free ones count tr (H + Λ)⁺H, where Λ is the `l2` penalty. H is the Hessian
of least squares, or the `HessianBound` of another loss, so more `l2` always counts for less.
"""

import numpy as np

from gdexp.engine.arrays import Array, Mask
from gdexp.engine.problem import Problem
from gdexp.engine.rows import squared
from gdexp.reference.composite.problem import CompositeProblem
from gdexp.reference.factor import is_wide
from gdexp.reference.hessian_bound import HessianBound
from gdexp.reference.linear import LinearProblem

# Converting θ to the user's units moves it off its bound by less than this share.
_AT_BOUND = 1e-12
_DEPENDENT = 1e-13  # A singular value below this share of the largest is rounding.


def effective_parameters(problem: Problem, theta: Array) -> float:
    """`theta` is in the user's units."""
    rows = theta.reshape(problem.coordinates.outputs, -1)
    free, first = np.ones(rows.shape, bool), problem.coordinates.first_feature
    smooth = problem.smooth if isinstance(problem, CompositeProblem) else problem
    slopes, free_slopes = rows[:, first:], free[:, first:]
    if smooth is not problem:  # Of a user's penalty, only the zeros that it leaves can be seen.
        free_slopes &= slopes != 0
    if not isinstance(smooth, LinearProblem):
        return float(free.sum())
    if smooth.objective.l1:
        free_slopes &= slopes != 0
    for limits in smooth.objective.bounds(slopes.shape[1]):
        free_slopes &= ~np.isclose(slopes, limits, rtol=_AT_BOUND, atol=0)
    total = sum(_of_columns(smooth.hessian_bound, columns) for columns in free)
    if len(free) > 1:  # Adding one vector to every class's θ changes no probability.
        total -= _of_columns(smooth.hessian_bound, np.asarray(free.all(axis=0)))
    return total


def _shrunk(eigenvalues: Array, ridge: float) -> float:
    positive = eigenvalues[eigenvalues > 0]
    return float((positive / (positive + ridge)).sum())


def _of_columns(bound: HessianBound, free: Mask) -> float:
    design, ridge = bound.design, bound.l2 / bound.scale
    if not free.any():
        return 0.0
    if not bound.can_factor:
        # It is what the columns would count if they were orthogonal, or the rows if they were.
        slopes = free & (np.arange(design.size) >= design.intercept)
        table, weights = squared(design.matrix[0]), design.weights.times(np.ones(design.count))
        lengths = (weights @ table)[slopes], weights * (table @ (1.0 * slopes))
        return design.intercept + min(_shrunk(squares, ridge.max()) for squares in lengths)
    factor = bound.factor
    if is_wide(design) and not ridge.any():
        return float(min(free.sum(), len(factor.root)))
    if factor.penalty_apart:  # The intercept is orthogonal to the centred columns.
        root = factor.root[:, free & (ridge > 0)]
        values = np.asarray(np.linalg.eigvalsh(root @ root.T), float)
        return design.intercept + _shrunk(values, ridge.max())
    rank, inverse = len(factor.root), factor.inverse_root
    if not free.all():
        root = factor.root[:, free]
        norms = np.linalg.norm(root, axis=0)
        norms[norms == 0] = 1.0
        inverse = np.linalg.pinv(root / norms, _DEPENDENT) / norms[:, None]
        rank = round(float((inverse * root.T).sum()))
    return rank - float(factor.penalty[free] @ (inverse**2).sum(axis=1))

"""The optimum of logistic regression by Newton's method, or the finding that there is none."""

import numpy as np
from scipy.linalg import lapack

from gdexp.engine.arrays import Array, blocks
from gdexp.engine.design import Design
from gdexp.engine.threads import over_rows
from gdexp.objectives.sigmoid import sigmoid, softplus
from gdexp.reference.factor import Factor

_MOST_STEPS = 200


def logistic_optimum(design: Design, factor: Factor) -> Array | None:
    """θ* in the factor's coordinates, or None where the classes can be separated."""
    # Whitened rows make dependent and badly scaled columns harmless. With the sign of its
    # label folded in, a row's product with θ is its margin.
    basis = factor.inverse_root
    rows = design.rows_in(factor.coordinates) @ basis
    rows *= (2 * design.y - 1)[:, None]
    # The factor is that of the Hessian's upper bound, XᵀX/4 + penalty, times four.
    penalty = (basis.T * (factor.penalty / 4)) @ basis
    penalized = bool(factor.penalty.any())

    def loss(margins: Array, theta: Array) -> float:
        return float(softplus(-margins).sum() + theta @ penalty @ theta / 2)

    theta, margins = np.zeros(basis.shape[1]), np.zeros(design.count)
    current = loss(margins, theta)
    for _ in range(_MOST_STEPS):
        doubt = sigmoid(-margins)
        hessian = weighted_gram(rows, doubt * sigmoid(margins)) + penalty
        _, step, singular = lapack.dposv(hessian, doubt @ rows - penalty @ theta)
        if singular:
            break
        change = rows @ step
        if np.abs(change).max() <= 1e-9 * max(1.0, np.abs(margins).max()):
            return np.asarray(basis @ (theta + step))
        # A direction that shrinks no margin can be followed for ever.
        if not penalized and (margins.min() > 0 or change.min() >= -1e-10 * change.max()):
            return None
        length = 1.0
        while (trial := loss(margins + length * change, theta + length * step)) > current * (
            1 + 1e-12
        ):
            length /= 2
        theta, margins, current = theta + length * step, margins + length * change, trial
    # Curvature has vanished in some direction, as it does on the way to infinity.
    return basis @ theta if penalized else None


def weighted_gram(rows: Array, weights: Array) -> Array:
    roots = np.sqrt(weights)[:, None]

    def products(span: slice) -> Array:
        parts = (rows[block] * roots[block] for block in blocks(span, 4096))
        return np.asarray(sum(part.T @ part for part in parts))

    return np.asarray(sum(over_rows(products, *rows.shape)))

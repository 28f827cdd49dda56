"""The least-squares solution to the last digit that float64 data supports.

A first solution is refined with residuals taken on the user's own columns in twice the working
precision, by the error-free sums and products of Ogita, Rump and Oishi.
"""

from typing import Any, NamedTuple

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.design import Design
from gdexp.engine.threads import over_rows
from gdexp.engine.weights import Weights
from gdexp.jit import compiled, fma
from gdexp.reference.factor import Factor

_MOST_REFINEMENTS = 12


class Solution(NamedTuple):
    theta: Array  # in the user's units
    squares: float  # the least sum of squared residuals, plus the penalty


def _two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """A rounded sum, and what the rounding lost."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    """(high + low) + a·b, in the same two parts."""
    product = a * b
    total, lost = _two_sum(high, product)
    return total, low + (lost + fma(a, b, -product))


def _sum_residuals(
    x: Array,
    y: Array,
    weights: Weights,
    center: Array,
    offset: float,
    slopes: Array,
    high: Array,
    low: Array,
) -> None:
    """Add up (X − center)ᵀWr, then Σwr and Σwr², each as high + low."""
    columns = x.shape[1]
    for i in range(x.shape[0]):
        rough, lost = _add_product(y[i], 0.0, -1.0, offset)
        for j in range(columns):
            rough, lost = _add_product(rough, lost, -x[i, j], slopes[j])
        plain, lost = _add_product(rough, 0.0, 1.0, lost)
        residual, lost = _add_product(0.0, weights.of_row(i) * lost, weights.of_row(i), plain)
        for j in range(columns):
            high[j], low[j] = _add_product(high[j], low[j] + x[i, j] * lost, x[i, j], residual)
        high[-2], low[-2] = _add_product(high[-2], low[-2] + lost, 1.0, residual)
        high[-1], low[-1] = _add_product(high[-1], low[-1], residual, plain)
    for j in range(columns):
        high[j], low[j] = _add_product(high[j], low[j] - center[j] * low[-2], -center[j], high[-2])


def _residual_sums(design: Design, center: Array, theta: Array) -> tuple[Array, float]:
    """XᵀWr for centred columns, and Σwr², where r = y − Xθ."""
    first_feature = int(design.intercept)
    offset, slopes = float(theta[:first_feature].sum()), theta[first_feature:].copy()
    kernel = compiled(
        _sum_residuals,
        design.x,
        design.y,
        design.weights,
        center,
        0.0,
        slopes,
        slopes,
        slopes,
        exact=True,
    )

    def work(span: slice) -> Array:
        sums = np.zeros((2, len(slopes) + 2))
        kernel(
            design.x[span],
            design.y[span],
            design.weights.of_rows(span),
            center,
            offset,
            slopes,
            *sums,
        )
        return sums

    high, low = np.zeros((2, len(slopes) + 2))
    for part, lost in over_rows(work, design.count, design.size):
        high, error = _two_sum(high, part)
        low += error + lost
    sums = high + low
    return np.concatenate([sums[-2:-1] if first_feature else [], sums[:-2]]), float(sums[-1])


def refine(design: Design, factor: Factor, theta: Array) -> Solution:
    """Improve θ, given in the user's units, until no digit is left to gain."""
    coordinates = factor.coordinates
    penalty = factor.penalty.copy()
    penalty[coordinates.first_feature :] *= coordinates.scale**2
    for _ in range(_MOST_REFINEMENTS):
        products, squares = _residual_sums(design, coordinates.center, theta)
        squares += float((penalty * theta) @ theta)
        downhill = products - penalty * theta
        downhill[coordinates.first_feature :] /= coordinates.scale
        step = factor.solve(downhill) / coordinates.y_scale
        theta = theta + coordinates.step_to_user(step)
        gain = float(step @ downhill) * coordinates.y_scale
        left = factor.error * np.linalg.norm(step)
        exact = left <= 1e-20 * max(float(np.linalg.norm(coordinates.from_user(theta))), 1e-6)
        if exact:
            break
    return Solution(theta, max(squares - gain, 0.0))

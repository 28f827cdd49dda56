"""What J adds to the rows' losses: l2, l1, and bounds, outside of which J is infinite.

l2 is smooth, and is part of the gradient. The rest is left to the proximal step, `prox`.
"""

import math
from typing import Any

import numpy as np

from gdexp.engine.arrays import EPS, Array, Mask, indices

_BOUND_ROUNDING = 16 * EPS  # A change of units moves a bound by a few roundings.
_BOUND_SLACK = 1e-9  # A plug-in's own arithmetic, such as a long average, may pass one by this.


class Penalty:
    """(l2/2)·θ² + l1·|θ| within lower ≤ θ ≤ upper, with these four numbers for each column.

    Build one with `penalty_of`. Compiled steps through this class take only l2 into account, and
    the subclasses add the rest, so that no step pays for a term that is not there.
    """

    is_separable = True  # whether `prox` can move one parameter without looking at the others

    def __init__(self, l2: Array, l1: Array, lower: Array, upper: Array) -> None:
        self.l2, self.l1, self.lower_bounds, self.upper_bounds = l2, l1, lower, upper

    # Compiled steps call these, for one parameter in the given column.

    def value(self, column: np.uint64, theta: float) -> float:
        return self.slope(column, theta) * theta / 2 + self.l1_weight(column) * abs(theta)

    def slope(self, column: np.uint64, theta: float) -> float:
        """The derivative of the smooth part."""
        return self.l2[column] * theta  # type: ignore[no-any-return]

    def l1_weight(self, column: np.uint64) -> float:
        return 0.0

    def prox(self, column: np.uint64, theta: float, step: float) -> float:
        return theta

    # And these for all of θ, which has a block for each output.

    def value_of_all(self, theta: Array) -> float:
        total = 0.0
        for start in range(0, len(theta), len(self.l2)):
            for j in indices(len(self.l2)):
                total += self.value(np.uint64(j), theta[np.uint64(start) + np.uint64(j)])
        return total

    def prox_of_all(self, theta: Array, step: float) -> None:
        """Move θ in place."""
        for start in range(0, len(theta), len(self.l2)):
            for j in indices(len(self.l2)):
                index = np.uint64(start) + np.uint64(j)
                theta[index] = self.prox(np.uint64(j), theta[index], step)

    # The solvers call these from Python. The last axis of their arrays runs over the columns.

    @property
    def is_smooth(self) -> bool:
        return type(self) is Penalty

    @property
    def is_bounded(self) -> Mask:
        """Which columns have a bound."""
        return np.asarray(np.isfinite(self.lower_bounds) | np.isfinite(self.upper_bounds))

    def total(self, theta: Array) -> float:
        """The value at a θ within the bounds."""
        return float((theta**2 @ self.l2 / 2 + np.abs(theta) @ self.l1).sum())

    def balancing_slope(self, theta: Array, gradient: Array) -> Array:
        """The subgradient of l1 and the bounds that comes nearest to cancelling `gradient`.

        Their sum is the shortest of J's subgradients, which vanishes at a minimum.
        """
        least = np.where(
            theta <= self.lower_bounds, -np.inf, np.where(theta > 0, self.l1, -self.l1)
        )
        most = np.where(theta >= self.upper_bounds, np.inf, np.where(theta < 0, -self.l1, self.l1))
        return np.asarray(np.clip(-gradient, least, most))

    def smooth_range(self, theta: Array) -> tuple[Array, Array]:
        """How far down and up each parameter can go before it meets a bound or l1's kink at 0."""
        has_kink = self.l1 > 0
        low = np.where(has_kink & (theta > 0), np.maximum(self.lower_bounds, 0), self.lower_bounds)
        high = np.where(has_kink & (theta < 0), np.minimum(self.upper_bounds, 0), self.upper_bounds)
        return low, high

    def is_free(self, theta: Array) -> Mask:
        """Which parameters are neither at a bound nor at l1's kink, so that J is smooth in them."""
        inside = (self.lower_bounds < theta) & (theta < self.upper_bounds)
        return np.asarray(inside & ((theta != 0) | (self.l1 == 0)))

    def allows(self, thetas: Array) -> Mask:
        """Which rows of `thetas` are within the bounds, but for rounding."""
        excess = np.maximum(self.lower_bounds - thetas, thetas - self.upper_bounds)
        return np.asarray(~(excess > _BOUND_SLACK * np.abs(thetas)).any(axis=-1))

    def projected(self, theta: Array) -> Array:
        """θ within the bounds, and exactly at those from which it differs only by rounding."""
        if not self.is_bounded.any():
            return theta
        for bound in (self.lower_bounds, self.upper_bounds):
            theta = np.where(np.abs(theta - bound) < _BOUND_ROUNDING * np.abs(bound), bound, theta)
        return np.asarray(np.clip(theta, self.lower_bounds, self.upper_bounds))

    def of_columns(self, columns: Any) -> "Penalty":
        return type(self)(
            *(part[columns] for part in (self.l2, self.l1, self.lower_bounds, self.upper_bounds))
        )

    def rescaled(self, factor: Array, loss_factor: float = 1.0) -> "Penalty":
        """The same penalty where θ is `factor` times as large, and J `loss_factor` times."""
        l2, l1 = loss_factor * self.l2 / factor**2, loss_factor * self.l1 / factor
        return type(self)(l2, l1, self.lower_bounds * factor, self.upper_bounds * factor)


class ElasticNet(Penalty):
    """Adds l1, whose proximal step is soft thresholding and gives exact zeros."""

    def l1_weight(self, column: np.uint64) -> float:
        return float(self.l1[column])

    def prox(self, column: np.uint64, theta: float, step: float) -> float:
        return _soft_threshold(theta, step * self.l1_weight(column))


class Bounded(ElasticNet):
    """Adds the bounds. In one dimension, clipping a proximal step gives the step within them."""

    def value(self, column: np.uint64, theta: float) -> float:
        inside = self.slope(column, theta) * theta / 2 + self.l1_weight(column) * abs(theta)
        excess = max(self.lower_bounds[column] - theta, theta - self.upper_bounds[column])
        return math.inf if excess > _BOUND_SLACK * abs(theta) else inside

    def prox(self, column: np.uint64, theta: float, step: float) -> float:
        moved = _soft_threshold(theta, step * self.l1_weight(column))
        # Unlike min and max, comparisons pass on a NaN, so that a run that has diverged shows it.
        moved = self.lower_bounds[column] if moved < self.lower_bounds[column] else moved
        return self.upper_bounds[column] if moved > self.upper_bounds[column] else moved


def _soft_threshold(theta: float, threshold: float) -> float:
    return theta - min(max(theta, -threshold), threshold)


def penalty_of(l2: Array, l1: Array, lower: Array, upper: Array) -> Penalty:
    """The simplest class that covers these terms."""
    is_bounded = np.isfinite(lower).any() or np.isfinite(upper).any()
    kind = Bounded if is_bounded else ElasticNet if l1.any() else Penalty
    return kind(l2, l1, lower, upper)

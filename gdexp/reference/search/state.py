"""What the two searches for θ* share: a start, a scale for J, damping and backtracking."""

from collections.abc import Callable, Iterable

import numpy as np

from gdexp.engine.arrays import EPS, Array
from gdexp.engine.loss import RowHessians
from gdexp.reference.search.risk import Point, Risk

SETTLED = 1e-14  # A change of J below this share of its scale may be rounding.
_SCORE_ROUNDING = 64 * EPS  # A score is a long sum.
_ARMIJO = 1e-4  # A step must give this share of the fall that its slope promises.
_WIDE_RADIUS = 100  # times the largest target. No score is expected to be further from its best.
_RADIUS_GROWTH, _MOST_RADIUS = 10, 1e8  # The second, times the wide radius, keeps it finite.
_FAIR_SHARE = 0.1  # The radius is adapted so that about this much of a step can be taken.
_STRAIGHT = 1e-3  # A row with less than this share of the damping's curvature counts as straight.
_EXACT = 1e-9  # of the length of an exact line search


class Search:
    """The state that a search for θ* keeps beside its point.

    Newton's step is endless where a loss is straight, as Huber's is for outliers. So each row
    counts as curved at least enough to level out within a radius of its score. As in Levenberg and
    Marquardt's method, the radius shrinks when a step has to be cut, and else grows.
    """

    def __init__(self, risk: Risk, constant: Array | None) -> None:
        """`constant` holds the best constant model's scores, if the first column is of ones."""
        theta = np.zeros((risk.loss.outputs(), risk.x.shape[1]))
        theta[:, 0] = 0.0 if constant is None else constant
        flat = risk.at(theta, np.tile(theta[:, 0], (len(risk.y), 1)))
        within = risk.penalty.projected(theta)
        self.risk, self.start = risk, flat if (within == theta).all() else risk.at(within)
        self._constant_loss = flat.loss

        # Where the constant model fits perfectly, J is nothing but the rounding of the scores.
        size = max(float(np.abs(theta).max()), min(float(np.abs(risk.y).max()), 1.0))
        curvature = risk.loss.hessians(flat.scores[:1], flat.slopes[:1], risk.y[:1]).own.max()
        rounding = risk.per_row * len(risk.y) * abs(curvature) * (_SCORE_ROUNDING * size) ** 2
        self._least_scale = max(abs(flat.loss), float(rounding) / SETTLED, 1e-300)

        self._wide_radius = self._radius = _WIDE_RADIUS * max(float(np.abs(risk.y).max()), 1.0)
        self._has_straight_rows = False  # at the point whose Hessians were last asked for

    def scale(self, point: Point) -> float:
        """The size of J against which errors are measured. J itself may be 0 or negative."""
        return max(self._least_scale, abs(point.loss), self._constant_loss - point.loss)

    def damped_hessians(self, point: Point) -> RowHessians:
        hessians = self.risk.hessians(point)
        if hessians.u is not None:  # The softmax is curved everywhere.
            return hessians
        least = np.abs(point.slopes) / self._radius
        self._has_straight_rows = bool((hessians.diagonal < _STRAIGHT * least).any())
        return RowHessians(np.fmax(hessians.diagonal, least))

    def undamped(self, decrement: float) -> float:
        """How large a Newton decrement could be if the damping were slight."""
        return decrement * max(self._wide_radius / self._radius, 1.0)

    def backtrack(
        self,
        point: Point,
        trial_at: Callable[[float], Point],
        lengths: Iterable[float],
        decrement: float = 0.0,
    ) -> tuple[Point, float]:
        """The first trial at which J has fallen enough, with its length. Else the point and 0."""
        slack = SETTLED * self.scale(point)
        for length in lengths:
            trial = trial_at(length)
            if trial.loss <= point.loss - _ARMIJO * length * decrement + slack:
                return trial, float(length)
        return point, 0.0

    def along(
        self, risk: Risk, point: Point, step: Array, shifts: Array, decrement: float, most: float
    ) -> tuple[Point, float]:
        """A lower point on a stretch of a line on which J is smooth, and its length.

        The step's `shifts` of the scores are known, so this needs no pass over the rows.
        """

        def at(length: float) -> Point:
            return risk.at(point.theta + length * step, point.scores + length * shifts)

        def slope_at(length: float) -> float:
            there, penalty = at(length), risk.penalty
            of_rows = risk.per_row * np.vdot(risk.weights.times(there.slopes), shifts)
            of_penalty = penalty.l2 * there.theta + penalty.l1 * np.sign(point.theta)
            return float(of_rows + np.vdot(of_penalty, step))

        best, length = self.backtrack(point, at, halvings(most), decrement)
        # Halving can jump over the narrow curved parts of a loss for ever, while the lowest point
        # on the line lies within one of them.
        is_cut = 0 < length < most
        if is_cut and self._has_straight_rows and slope_at(0.0) < 0 < slope_at(2 * length) < np.inf:
            from scipy.optimize import brentq

            exact = brentq(slope_at, 0.0, 2 * length, xtol=_EXACT * length, disp=False)
            best, length = min((best, length), (at(exact), exact), key=lambda pair: pair[0].loss)
        return best, length

    def adapt_damping(self, share: float) -> None:
        """After a step of which this share could be taken."""
        factor = _RADIUS_GROWTH if share >= 1 else max(share / _FAIR_SHARE, 1 / _MOST_RADIUS)
        self._radius = min(self._radius * factor, _MOST_RADIUS * self._wide_radius)


def halvings(first: float = 1.0) -> Array:
    """Lengths to try, down to the rounding of the first."""
    return np.asarray(first * 0.5 ** np.arange(60))

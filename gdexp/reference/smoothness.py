"""The curvature that a descent must allow for, where a loss has no bound on it.

Poisson's loss is an example: it is ever more curved as the score grows. So the curvature is
measured between a run's start and the optimum, and is then raised until steps of its inverse are
seen to be safe.
"""

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.loss import RowHessians
from gdexp.engine.rows import row_squares
from gdexp.reference.decompositions import largest_eigenvalue
from gdexp.reference.search.risk import Point, Risk
from gdexp.reference.search.state import SETTLED
from gdexp.timing import Shared, once

_PLACES = 5  # at which the curvature is measured, the start and the optimum included
_TRIAL_STEPS = 20  # Overshooting happens early, while the gradient is still steep.
_MOST_DOUBLINGS = 60
_DIGITS = 4  # An estimate shows no more.


class Smoothness(Shared):
    """For the way from one start to the optimum, or to the lowest point that is known."""

    def __init__(self, risk: Risk, start: Point, end: Point, has_kinks: bool) -> None:
        super().__init__()
        self.risk, self.start, self.end, self.has_kinks = risk, start, end, has_kinks

    @once
    def _of_rows(self) -> Array:
        """The greatest second derivative that each row has on the straight way."""
        risk, start, end = self.risk, self.start, self.end
        shifts, seen = end.scores - start.scores, []
        for share in np.linspace(0, 1, _PLACES):
            here = risk.at(start.theta, start.scores + share * shifts)
            seen.append(np.fmax(np.abs(risk.hessians(here).own), 0))
        # At the optimum some rows sit on a kink, where a difference gives a curvature without end.
        greatest: Array = np.median(seen, axis=0) if self.has_kinks else np.max(seen, axis=0)
        # Where a loss is straight but for its kinks, the slope turns within the length of the way.
        way = np.sqrt(risk.weights.mean(shifts**2)) or 1.0
        least = risk.weights.mean(np.abs(start.slopes)) / way or 1.0
        return greatest * max(least / mean, 1.0) if (mean := greatest.mean()) else greatest + least

    @once
    def _estimate(self) -> float:
        """The largest eigenvalue of a Hessian in which every row has that second derivative."""
        times = self.risk.hessian_product(RowHessians(self._of_rows))
        return largest_eigenvalue(
            lambda vector: times(vector[None])[0][0],
            self.start.theta.size,
            tolerance=10.0**-_DIGITS,
        )

    @once
    def largest(self) -> float:
        """L: gradient descent from the start at η = 1/L lowers J with each of its first steps."""
        curvature = self._estimate or 1.0
        for _ in range(_MOST_DOUBLINGS):
            if self._descends(1 / curvature):
                break
            curvature *= 2
        return float(f"{curvature:.{_DIGITS}g}")

    def _descends(self, lr: float) -> bool:
        """Whether each step gives at least half of the fall that a true bound would promise."""
        risk, here = self.risk, self.start
        for _ in range(_TRIAL_STEPS):
            theta = here.theta - lr * risk.gradient(here)
            theta -= np.clip(theta, -lr * risk.penalty.l1, lr * risk.penalty.l1)
            there = risk.at(risk.penalty.projected(theta))
            promise = float(((there.theta - here.theta) ** 2).sum()) / (2 * lr)
            rounding = SETTLED * max(abs(here.loss), abs(self.start.loss))
            if not there.loss <= here.loss - promise / 2 + rounding:
                return False
            here = there
        return True

    @once
    def of_columns(self) -> Array:
        """The curvature along each parameter, raised by as much as L had to be."""
        raised = max(self.largest / (self._estimate or self.largest), 1.0)
        return np.asarray(raised * self.risk.hessian_diagonal(self._of_rows)[0])

    @once
    def of_steepest_row(self) -> float:
        """L of one row, without l2: no step of its inverse overshoots that row's own minimum."""
        risk = self.risk
        sizes = risk.per_row * len(risk.y) * risk.weights.times(row_squares(risk.x))[:, None]
        curvature = float((sizes * self._of_rows).max()) or 1.0

        def overshoots(point: Point) -> bool:
            after = risk.at(point.theta, point.scores - sizes * point.slopes / curvature).slopes
            # A slope may turn a little, as that of a row at its minimum does by rounding alone.
            return not (after * np.sign(point.slopes) >= -np.abs(point.slopes).max() / 2).all()

        for _ in range(_MOST_DOUBLINGS):
            if not (overshoots(self.start) or overshoots(self.end)):
                break
            curvature *= 2
            if curvature > self._most_of_a_row(sizes):
                break
        return curvature

    def _most_of_a_row(self, sizes: Array) -> float:
        """At a kink every step overshoots, so it is enough that steps are short beside the way."""
        way = np.sqrt(self.risk.weights.mean((self.end.scores - self.start.scores) ** 2)) or 1.0
        steps = (sizes * np.maximum(np.abs(self.start.slopes), np.abs(self.end.slopes))).max()
        return float(steps / min(way, 1.0))

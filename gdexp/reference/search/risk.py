"""J of a linear model, the regularized empirical risk, as the solvers for θ* need it.

Unlike a run's model, it keeps every row's scores, uses two cores, and counts its work.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array, Indices
from gdexp.engine.loss import Loss, RowHessians, total_and_slopes
from gdexp.engine.penalties import Penalty
from gdexp.engine.rows import Rows, cells, row_span, transposed
from gdexp.engine.threads import in_parallel, spans
from gdexp.engine.weights import Weights
from gdexp.reference.budget import Budget
from gdexp.reference.search.shares import OneOutput, SeveralOutputs

Share = OneOutput | SeveralOutputs

_LOSS_COST, _PENALTY_COST = 10, 5  # rough operations for each score, and for each parameter


class Point(NamedTuple):
    """A θ with what has been worked out at it. θ has a row for each output."""

    theta: Array
    scores: Array  # They are updated apart from θ, which keeps J smooth where its terms cancel.
    slopes: Array  # of each row's loss in its scores, without the row's weight
    loss: float


class Found(NamedTuple):
    """The result of a search for θ*."""

    point: Point
    error: float  # how far above J* it may be
    escapes: bool = False  # whether J goes on falling as θ grows for ever


def pass_cost(x: Rows, loss: Loss) -> int:
    """Rough operations for one product with the rows."""
    return int(cells(x) + sum(x.shape)) * loss.outputs()


class Risk:
    """J = `per_row` · Σ wᵢ·loss(θᵀxᵢ, yᵢ) + a penalty."""

    def __init__(
        self,
        x: Rows,
        y: Array,
        weights: Weights,
        loss: Loss,
        per_row: float,
        penalty: Penalty,
        budget: Budget,
    ) -> None:
        self.x, self.y, self.weights, self.loss = x, y, weights, loss
        self.per_row, self.penalty = per_row, penalty
        self.budget, self.pass_cost = budget, pass_cost(x, loss)
        self.hessian_products = 0  # so far
        self._last_part: tuple[Indices, Risk] | None = None
        # Each share has a θ of its own to add up, so more than two would cost more than they gain.
        parts = spans(len(y), 4 * cells(x) * loss.outputs(), most=2)
        kind = OneOutput if loss.outputs() == 1 else SeveralOutputs
        self._shares: list[tuple[Share, slice]] = [(kind(row_span(x, s)), s) for s in parts]

    @cached_property
    def columns(self) -> Rows:
        """Xᵀ, laid out so that a column is quick to read."""
        return transposed(self.x)

    def of_columns(self, chosen: Indices) -> "Risk":
        """The same J in the parameters of some columns. A point's scores carry the others."""
        if self._last_part and np.array_equal(chosen, self._last_part[0]):
            return self._last_part[1]
        x, penalty = transposed(self.columns[chosen]), self.penalty.of_columns(chosen)
        part = Risk(x, self.y, self.weights, self.loss, self.per_row, penalty, self.budget)
        self._last_part = chosen, part
        return part

    def times(self, theta: Array) -> Array:
        """The scores Xθᵀ."""
        scores = np.empty((len(self.y), len(theta)))
        self.budget.spend(self.pass_cost)
        in_parallel(lambda part: part[0].times(theta, scores[part[1]]), self._shares)
        return scores

    def at(self, theta: Array, scores: Array | None = None) -> Point:
        """Giving θ's scores saves a pass over the rows."""
        scores = self.times(theta) if scores is None else scores
        total, slopes = total_and_slopes(self.loss, scores, self.y, self.weights)
        self.budget.spend(_LOSS_COST * scores.size + _PENALTY_COST * theta.size)
        return Point(theta, scores, slopes, self.per_row * total + self.penalty.total(theta))

    def gradient(self, point: Point) -> Array:
        """The gradient of J's smooth part, which leaves out l1 and the bounds."""
        slopes = self.weights.times(point.slopes)
        total = self._total(lambda share, span: share.sum_rows(slopes[span]))
        total += self.penalty.l2 * point.theta
        return total

    def hessians(self, point: Point) -> RowHessians:
        return self.loss.hessians(point.scores, point.slopes, self.y)

    def hessian_product(self, hessians: RowHessians) -> Callable[[Array], tuple[Array, Array]]:
        """A function from a vector to its product with J's Hessian, and to its scores."""
        d, u = self.weights.times(hessians.diagonal), hessians.u
        u = u if u is None else self.weights.times(u, power=0.5)

        def times(vector: Array) -> tuple[Array, Array]:
            def part(share: Share, span: slice) -> Array:
                own = RowHessians(d[span], u if u is None else u[span])
                return share.hessian_times(own, vector, shifts[span])

            self.hessian_products += 1
            shifts = np.empty(d.shape)
            total = self._total(part)
            total += self.penalty.l2 * vector
            return total, shifts

        return times

    def column_sums(self, curvatures: Array) -> Array:
        """Each column's sum and its sum of squares, where a row counts by its second derivative."""
        rows = self.weights.times(curvatures)
        return self._total(lambda share, span: share.sum_powers(rows[span]))

    def hessian_diagonal(self, curvatures: Array) -> Array:
        """The diagonal of J's Hessian, where the rows have these second derivatives."""
        return np.asarray(self.column_sums(curvatures)[1] + self.penalty.l2)

    def _total(self, part: Callable[[Share, slice], Array]) -> Array:
        """Add up the shares' parts of a product with Xᵀ."""
        self.budget.spend(2 * self.pass_cost)
        total, *others = in_parallel(lambda share: part(*share), self._shares)
        for other in others:
            total += other
        return np.multiply(total, self.per_row, order="C")

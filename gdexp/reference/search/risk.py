"""J of a linear model, the regularized empirical risk, as the solvers for θ* need it.

Unlike a run's model, it keeps every row's scores, uses two cores, and counts its work.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array, Indices, frozen, indices
from gdexp.engine.loss import Loss, RowHessians, total_and_slopes
from gdexp.engine.matrices import matrix
from gdexp.engine.penalties import Penalty
from gdexp.engine.rows import Rows, cells, is_sparse, row_span, squared, transposed
from gdexp.engine.threads import in_parallel, spans
from gdexp.engine.weights import Weights
from gdexp.jit import always_compiled
from gdexp.reference.budget import Budget

_ROWS_AT_HAND = 8  # A Hessian's product uses each row twice, so it takes this few at a time.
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


class _Share:
    """The rows that one thread works on. Its methods take flat arrays."""

    def __init__(self, x: Rows, span: slice, loss: Loss, weights: Weights) -> None:
        self.span, self.x, self.row_loss = span, matrix(row_span(x, span)), loss
        self.rows, self.row_weights = np.arange(span.stop - span.start), weights.of_rows(span)
        self.shifts = np.empty(_ROWS_AT_HAND * loss.outputs())

    @always_compiled
    def times(self, theta: Array, out: Array) -> None:
        self.x.score_rows(self.rows, theta, self.row_loss.outputs(), out)

    @always_compiled
    def add_rows(self, slopes: Array, out: Array) -> None:
        self.x.add_rows(self.rows, slopes, self.row_loss.outputs(), 1.0, out)

    @always_compiled
    def add_hessian_times(self, d: Array, u: Array, vector: Array, out: Array) -> None:
        """Add XᵀW·(diag(d) − uuᵀ)·X·vector to `out`. `u` may be empty."""
        outputs, shifts = self.row_loss.outputs(), self.shifts
        for start in range(0, len(self.rows), _ROWS_AT_HAND):
            block = self.rows[start : start + _ROWS_AT_HAND]
            self.x.score_rows(block, vector, outputs, shifts)
            for i in range(len(block)):
                own, at, mean = shifts[i * outputs :], np.uint64((start + i) * outputs), 0.0
                weight = self.row_weights.of_row(start + i)
                for k in indices(outputs if len(u) else 0):
                    mean += u[at + k] * own[k]
                for k in indices(outputs):
                    own[k] = weight * (d[at + k] * own[k] - (u[at + k] * mean if len(u) else 0.0))
            self.x.add_rows(block, shifts, outputs, 1.0, out)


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
        # Each share has a θ of its own to add up, so more than two would cost more than they gain.
        work = 4 * cells(x) * loss.outputs()
        self._shares = [_Share(x, span, loss, weights) for span in spans(len(y), work, most=2)]

    @cached_property
    def columns(self) -> Rows:
        """Xᵀ, laid out so that a column is quick to read."""
        return transposed(self.x)

    def of_columns(self, chosen: Indices) -> "Risk":
        """The same J in the parameters of some columns. A point's scores carry the others."""
        x = self.columns[chosen].T
        x, penalty = x.tocsr() if is_sparse(x) else x, self.penalty.of_columns(chosen)
        return Risk(x, self.y, self.weights, self.loss, self.per_row, penalty, self.budget)

    def times(self, theta: Array) -> Array:
        """The scores Xθᵀ."""
        scores, flat = np.empty((len(self.y), len(theta))), frozen(theta.ravel())
        self.budget.spend(self.pass_cost)
        in_parallel(lambda share: share.times(flat, scores[share.span].ravel()), self._shares)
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

        def part(share: _Share) -> Array:
            share.add_rows(frozen(slopes[share.span].ravel()), out := np.zeros(point.theta.size))
            return out

        return self._total(in_parallel(part, self._shares), point.theta)

    def hessians(self, point: Point) -> RowHessians:
        return self.loss.hessians(point.scores, point.slopes, self.y)

    def hessian_times(self, hessians: RowHessians, vector: Array) -> Array:
        """J's Hessian times a vector, where the rows have these Hessians."""
        d, u = hessians

        def part(share: _Share) -> Array:
            own = d[share.span].ravel(), np.empty(0) if u is None else u[share.span].ravel()
            share.add_hessian_times(*own, vector.ravel(), out := np.zeros(vector.size))
            return out

        self.hessian_products += 1
        return self._total(in_parallel(part, self._shares), vector)

    def hessian_diagonal(self, curvatures: Array) -> Array:
        """Its diagonal, where the rows have these second derivatives in their scores."""
        rows = self.per_row * self.weights.times(curvatures)
        return np.asarray(rows.T @ self._squares + self.penalty.l2)

    @cached_property
    def _squares(self) -> Rows:
        return squared(self.x)

    def _total(self, parts: list[Array], theta: Array) -> Array:
        """Add up the shares' parts of a product with Xᵀ, and add l2·θ."""
        self.budget.spend(2 * self.pass_cost)
        total = parts[0].reshape(theta.shape)
        for part in parts[1:]:
            total += part.reshape(theta.shape)
        total *= self.per_row
        total += self.penalty.l2 * theta
        return total

"""A model computes J and ∇J, in the form that compiled steps call.

`rows` are indices into the data. From some of them, a model gives an unbiased estimate of J or ∇J.
It may hold scratch space, so each run has its own.
"""

from collections.abc import Iterable

import numpy as np

from gdexp.engine.arrays import Array, Indices, indices
from gdexp.engine.loss import Loss
from gdexp.engine.matrices import Dense, Matrix
from gdexp.engine.penalties import Penalty
from gdexp.engine.weights import Weights
from gdexp.jit import always_compiled, prefetch

ROWS_AHEAD = 24  # Fetching a row this many steps early hides the wait for main memory.
_BLOCK = 64  # rows whose losses are worked out together, on SIMD units
_CACHED_ENTRIES = 2**15  # A block with no more is still in the cache when its gradient is added.


class Model:
    def loss(self, theta: Array, rows: Indices) -> float:
        raise NotImplementedError

    def gradient(self, theta: Array, rows: Indices, scale: float, out: Array) -> None:
        """Write `scale` times the gradient to `out`."""
        raise NotImplementedError

    def loss_and_gradient(self, theta: Array, rows: Indices, out: Array) -> float:
        self.gradient(theta, rows, 1.0, out)
        return self.loss(theta, rows)

    def sparse_gradient(
        self, theta: Array, rows: Indices, scale: float, out: Array
    ) -> Iterable[int]:
        """Like `gradient`, but only at the indices that it gives. The rest count as 0."""
        self.gradient(theta, rows, scale, out)
        return indices(len(out))

    def inverse_frequency(self, index: int) -> float:
        """The factor on terms that belong to no row, such as l2, in the latest `sparse_gradient`.

        A sparse step applies them only in its rows' columns. To keep it unbiased, they count
        (the share of the batch that has the column) · m / (the number of rows that have it).
        """
        return 1.0

    def prox(self, theta: Array, step: float) -> None:
        """The proximal step of the part of J that has no gradient, in place."""

    def fetch(self, row: int) -> None:
        """Start loading a row that a step will soon need."""


class Quadratic(Model):
    """Least squares through ∇J = Hθ − b, whose cost does not depend on the number of rows."""

    def __init__(self, hessian: Array, rhs: Array, optimum: Array, optimal_loss: float) -> None:
        self.hessian, self.rhs = Dense(hessian), rhs
        self.optimum, self.optimal_loss = optimum, optimal_loss
        self.error = np.empty(len(rhs))

    @always_compiled
    def loss(self, theta: Array, rows: Indices) -> float:
        """It is worked out around the optimum, near which θᵀHθ/2 − bᵀθ would cancel to noise."""
        error, rise = self.error, 0.0
        for i in indices(len(theta)):
            error[i] = theta[i] - self.optimum[i]
        for i in indices(len(theta)):
            rise += error[i] * self.hessian.dot(i, error, np.uint64(0))
        return self.optimal_loss + rise / 2

    @always_compiled
    def gradient(self, theta: Array, rows: Indices, scale: float, out: Array) -> None:
        for i in indices(len(theta)):
            out[i] = scale * (self.hessian.dot(i, theta, np.uint64(0)) - self.rhs[i])


class Linear(Model):
    """J = `loss_factor` · the weighted mean of the rows' losses + a penalty.

    The factor is 1 unless `reduction=sum`.
    θ has one block of parameters for each of the loss's outputs.
    """

    def __init__(
        self,
        row_loss: Loss,
        x: Matrix,
        y: Array,
        weights: Weights,
        penalty: Penalty,
        loss_factor: float,
    ) -> None:
        self.row_loss, self.x, self.y, self.row_weights = row_loss, x, y, weights
        self.penalty, self.loss_factor = penalty, loss_factor
        # Rows are taken a block at a time, and these hold the block's own numbers side by side.
        self.block = min(_BLOCK, max(4, _CACHED_ENTRIES // x.mean_entries // 4 * 4))
        self.scores, self.targets = np.empty(_BLOCK * row_loss.outputs()), np.empty(_BLOCK)
        self.block_weights = Weights(np.empty(_BLOCK if weights.differ else 0))

    def read_from(self, other: "Linear") -> None:
        """Answer from now on for another model's rows."""
        self.x, self.y, self.row_weights = other.x, other.y, other.row_weights

    def offset(self, output: int) -> np.uint64:
        """Where an output's block of θ starts."""
        return np.uint64(output * self.x.width)

    def column_of(self, index: int) -> np.uint64:
        """The column that a parameter multiplies. One output needs no division, which is slow."""
        j = np.uint64(index)
        return j % np.uint64(self.x.width) if self.row_loss.outputs() > 1 else j

    def fetch(self, row: int) -> None:
        prefetch(self.y, row)
        if self.row_weights.differ:
            prefetch(self.row_weights.values, row)
        self.x.fetch(row)

    def slopes(self, theta: Array, row: int) -> Array:
        """The derivative of a row's weighted loss in each of its scores."""
        for output in range(self.row_loss.outputs()):
            self.scores[output] = self.x.dot(row, theta, self.offset(output))
        self.row_loss.to_slopes(self.scores, 0, self.y[row])
        if self.row_weights.differ:
            self._weigh(0, self.row_weights.of_row(row))
        return self.scores

    @always_compiled
    def loss(self, theta: Array, rows: Indices) -> float:
        total = 0.0
        for start in range(0, len(rows), self.block):
            total += self._sum_losses(self._score(theta, rows, start))
        return total * self.loss_factor / len(rows) + self.penalty.value_of_all(theta)

    @always_compiled
    def gradient(self, theta: Array, rows: Indices, scale: float, out: Array) -> None:
        self._start_from_penalty(theta, scale, out)
        self._add_rows(theta, rows, scale, out, False)

    @always_compiled
    def loss_and_gradient(self, theta: Array, rows: Indices, out: Array) -> float:
        self._start_from_penalty(theta, 1.0, out)
        return self._add_rows(theta, rows, 1.0, out, True) + self.penalty.value_of_all(theta)

    def sparse_gradient(
        self, theta: Array, rows: Indices, scale: float, out: Array
    ) -> Iterable[int]:
        x, support = self.x, self.x.support(rows, self.row_loss.outputs())
        if len(rows) == 1:
            self.row_gradient(theta, rows[0], scale, False, out)
            return support
        for j in support:
            out[j] = (
                scale
                * x.mean_inverse_frequency(j)
                * self.penalty.slope(self.column_of(j), theta[j])
            )
        self._add_rows(theta, rows, scale, out, False)
        return support

    def row_gradient(self, theta: Array, row: int, scale: float, add: bool, out: Array) -> None:
        """Write one row's sparse gradient to `out`, or `add` it. `out` may be θ itself."""
        x, slopes = self.x, self.slopes(theta, row)
        for output in range(self.row_loss.outputs()):
            slope = scale * self.loss_factor * slopes[output]
            for entry in x.entries(row):
                column = x.column(entry)
                index = self.offset(output) + column
                penalty = (
                    scale * x.inverse_frequency(column) * self.penalty.slope(column, theta[index])
                )
                out[index] = slope * x.value(row, entry) + (
                    out[index] + penalty if add else penalty
                )

    def inverse_frequency(self, index: int) -> float:
        return self.x.mean_inverse_frequency(index)

    @always_compiled
    def prox(self, theta: Array, step: float) -> None:
        self.penalty.prox_of_all(theta, step)

    def _start_from_penalty(self, theta: Array, scale: float, out: Array) -> None:
        for output in range(self.row_loss.outputs()):
            for j in indices(self.x.width):
                index = self.offset(output) + np.uint64(j)
                out[index] = scale * self.penalty.slope(np.uint64(j), theta[index])

    def _add_rows(
        self, theta: Array, rows: Indices, scale: float, out: Array, with_loss: bool
    ) -> float:
        """Add the rows' part of the gradient to `out`, and return their part of J if asked."""
        factor, loss = scale * self.loss_factor / len(rows), 0.0
        for start in range(0, len(rows), self.block):
            block = self._score(theta, rows, start)
            if with_loss:
                loss += self._sum_losses(block)
            self.row_loss.fill_slopes(self.scores, self.targets, len(block))
            for i in range(len(block) if self.row_weights.differ else 0):
                self._weigh(i, self.block_weights.of_row(i))
            self.x.add_rows(block, self.scores, self.row_loss.outputs(), factor, out)
        return factor * loss

    def _score(self, theta: Array, rows: Indices, start: int) -> Indices:
        """Fill in the scores, targets and weights of the block from `start`, and return it."""
        block = rows[start : start + self.block]
        if len(rows) < len(self.y):
            for row in rows[start + self.block if start else ROWS_AHEAD : start + 2 * self.block]:
                self.fetch(row)
        for i in indices(len(block)):
            self.targets[i] = self.y[np.uint64(block[i])]
        for i in indices(len(block) if self.row_weights.differ else 0):
            self.block_weights.values[i] = self.row_weights.of_row(block[i])
        self.x.score_rows(block, theta, self.row_loss.outputs(), self.scores)
        return block

    def _sum_losses(self, block: Indices) -> float:
        return self.row_loss.sum_losses(self.scores, self.targets, self.block_weights, len(block))

    def _weigh(self, i: int, weight: float) -> None:
        """Multiply the slopes of the block's row i by its weight."""
        for output in range(self.row_loss.outputs()):
            self.scores[np.uint64(i * self.row_loss.outputs() + output)] *= weight

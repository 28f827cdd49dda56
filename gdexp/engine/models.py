"""An objective's values and gradients, in the form that compiled steps call.

A model may hold scratch space, so each run has its own. `rows` are indices into the data, and
what comes of them is an unbiased estimate of J or ∇J.
"""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from gdexp.engine.arrays import Array, Indices, Place, indices
from gdexp.engine.matrices import Dense, Matrix
from gdexp.jit import always_compiled, prefetch

ROWS_AHEAD = 24  # how far ahead of their use rows are fetched
_BLOCK = 64  # rows whose losses are worked out together, on SIMD units


class KernelLoss(Protocol):
    """The loss of one row, from its `outputs()` scores θᵀx, which start at `scores[at]`."""

    max_curvature: float  # of the loss in the scores

    def outputs(self) -> int: ...
    def is_squared_error(self) -> bool: ...
    def value(self, scores: Array, at: Place, target: float) -> float: ...
    def to_slopes(self, scores: Array, at: Place, target: float) -> None: ...

    def rivals(self, scores: Array, row: Place, output: int) -> float:
        """One score that stands for the row's others. Here `scores` has a row for each output."""

    def slope(self, lead: float, output: int, target: float) -> float:
        """In one score, from its lead over its `rivals`."""

    def rises(self, scores: Array, slopes: Array, y: Array, shifts: Array, room: Array) -> float:
        """How far some rows' losses lie above their tangents, in all, without cancellation.

        All but `y` have a row for each output. `room` is two rows of scratch space.
        """

    # The rest take whole arrays, with a row for each row of the data and a column for each output.

    def curvature(self, slopes: Array, y: Array) -> tuple[Array, Array | None]:
        """d and u, where a row's Hessian in its scores is diag(d) − uuᵀ."""

    def margins(self, scores: Array, y: Array) -> Array | None:
        """For classes: by how much each row's own is ahead of each class."""

    def constant_loss(self, y: Array) -> float:
        """The mean loss of the best constant model."""

    def score_fit(self, scores: Array, y: Array) -> dict[str, float]:
        """R² or the accuracy."""


class Penalty:
    """(l2/2)‖θ‖², with an `l2` for each column."""

    def __init__(self, l2: Array) -> None:
        self.l2 = l2

    def value(self, column: np.uint64, theta: float) -> float:
        return self.slope(column, theta) * theta / 2

    def slope(self, column: np.uint64, theta: float) -> float:
        """The derivative of the smooth part."""
        return self.l2[column] * theta  # type: ignore[no-any-return]

    def kink(self, column: np.uint64) -> float:
        """The steepest slope that it can hold at 0."""
        return 0.0

    def prox(self, column: np.uint64, theta: float, step: float) -> float:
        """The proximal step of the rest."""
        return theta


class ElasticNet(Penalty):
    """Adds l1·‖θ‖₁, whose proximal step gives exact zeros."""

    def __init__(self, l2: Array, l1: Array) -> None:
        self.l2, self.l1 = l2, l1

    def value(self, column: np.uint64, theta: float) -> float:
        return self.slope(column, theta) * theta / 2 + self.kink(column) * abs(theta)

    def kink(self, column: np.uint64) -> float:
        return float(self.l1[column])

    def prox(self, column: np.uint64, theta: float, step: float) -> float:
        threshold = step * self.kink(column)
        return theta - min(max(theta, -threshold), threshold)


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

    def weight(self, index: int) -> float:
        """What makes up for how seldom an index is among those of the latest `sparse_gradient`."""
        return 1.0

    def prox(self, theta: Array, step: float) -> None:
        """The proximal step of the part of J that has no gradient, in place."""

    def fetch(self, row: int) -> None:
        pass


class Quadratic(Model):
    """∇J = Hθ − b: the same steps as from the rows, at a cost that no longer depends on them."""

    def __init__(self, hessian: Array, rhs: Array, optimum: Array, least: float) -> None:
        self.hessian, self.rhs, self.optimum, self.least = Dense(hessian), rhs, optimum, least
        self.error = np.empty(len(rhs))

    @always_compiled
    def loss(self, theta: Array, rows: Indices) -> float:
        """Taken about the optimum, where θᵀHθ/2 − bᵀθ would cancel to noise."""
        error, rise = self.error, 0.0
        for i in indices(len(theta)):
            error[i] = theta[i] - self.optimum[i]
        for i in indices(len(theta)):
            rise += error[i] * self.hessian.dot(i, error, np.uint64(0))
        return self.least + rise / 2

    @always_compiled
    def gradient(self, theta: Array, rows: Indices, scale: float, out: Array) -> None:
        for i in indices(len(theta)):
            out[i] = scale * (self.hessian.dot(i, theta, np.uint64(0)) - self.rhs[i])


class Linear(Model):
    """J = `total` · the mean loss of θᵀx + a penalty. θ has a stretch for each output."""

    def __init__(
        self, row_loss: KernelLoss, x: Matrix, y: Array, penalty: Penalty, total: float
    ) -> None:
        self.row_loss, self.x, self.y, self.penalty, self.total = row_loss, x, y, penalty, total
        self.scores, self.targets = np.empty(_BLOCK * row_loss.outputs()), np.empty(_BLOCK)
        self.block = min(_BLOCK, max(4, 2**15 // x.mean_entries // 4 * 4))  # It stays in the cache.

    def offset(self, output: int) -> np.uint64:
        return np.uint64(output * self.x.width)

    def fetch(self, row: int) -> None:
        prefetch(self.y, row)
        self.x.fetch(row)

    def slopes(self, theta: Array, row: int) -> Array:
        """The derivative of a row's loss in each of its scores."""
        for output in range(self.row_loss.outputs()):
            self.scores[output] = self.x.dot(row, theta, self.offset(output))
        self.row_loss.to_slopes(self.scores, 0, self.y[row])
        return self.scores

    @always_compiled
    def loss(self, theta: Array, rows: Indices) -> float:
        total = 0.0
        for start in range(0, len(rows), self.block):
            total += self._values(len(self._score(theta, rows, start)))
        return total * self.total / len(rows) + self._penalty(theta)

    @always_compiled
    def gradient(self, theta: Array, rows: Indices, scale: float, out: Array) -> None:
        self._start_from_penalty(theta, scale, out)
        self._add_rows(theta, rows, scale, out, False)

    @always_compiled
    def loss_and_gradient(self, theta: Array, rows: Indices, out: Array) -> float:
        self._start_from_penalty(theta, 1.0, out)
        return self._add_rows(theta, rows, 1.0, out, True) + self._penalty(theta)

    def sparse_gradient(
        self, theta: Array, rows: Indices, scale: float, out: Array
    ) -> Iterable[int]:
        x, support = self.x, self.x.support(rows, self.row_loss.outputs())
        if len(rows) == 1:
            self.row_gradient(theta, rows[0], scale, False, out)
            return support
        for j in support:
            column = (
                np.uint64(j) % np.uint64(x.width) if self.row_loss.outputs() > 1 else np.uint64(j)
            )
            out[j] = scale * x.support_weight(j) * self.penalty.slope(column, theta[j])
        self._add_rows(theta, rows, scale, out, False)
        return support

    def row_gradient(self, theta: Array, row: int, scale: float, add: bool, out: Array) -> None:
        """Write or `add` one row's sparse gradient, in one pass. `out` may be θ."""
        x, slopes = self.x, self.slopes(theta, row)
        for output in range(self.row_loss.outputs()):
            slope = scale * self.total * slopes[output]
            for entry in x.entries(row):
                column = x.column(entry)
                index = self.offset(output) + column
                penalty = scale * x.weight(column) * self.penalty.slope(column, theta[index])
                out[index] = slope * x.value(row, entry) + (
                    out[index] + penalty if add else penalty
                )

    def weight(self, index: int) -> float:
        return self.x.support_weight(index)

    @always_compiled
    def prox(self, theta: Array, step: float) -> None:
        for output in range(self.row_loss.outputs()):
            for j in indices(self.x.width):
                index = self.offset(output) + np.uint64(j)
                theta[index] = self.penalty.prox(np.uint64(j), theta[index], step)

    def _penalty(self, theta: Array) -> float:
        total = 0.0
        for output in range(self.row_loss.outputs()):
            for j in indices(self.x.width):
                column = np.uint64(j)
                total += self.penalty.value(column, theta[self.offset(output) + column])
        return total

    def _start_from_penalty(self, theta: Array, scale: float, out: Array) -> None:
        for output in range(self.row_loss.outputs()):
            for j in indices(self.x.width):
                index = self.offset(output) + np.uint64(j)
                out[index] = scale * self.penalty.slope(np.uint64(j), theta[index])

    def _add_rows(
        self, theta: Array, rows: Indices, scale: float, out: Array, with_loss: bool
    ) -> float:
        factor, loss, outputs = scale * self.total / len(rows), 0.0, self.row_loss.outputs()
        for start in range(0, len(rows), self.block):
            block = self._score(theta, rows, start)
            if with_loss:
                loss += self._values(len(block))
            for i in indices(len(block)):
                self.row_loss.to_slopes(self.scores, i * np.uint64(outputs), self.targets[i])
            self.x.add_rows(block, self.scores, outputs, factor, out)
        return factor * loss

    def _score(self, theta: Array, rows: Indices, start: int) -> Indices:
        """Fill `scores` and `targets` for the block of rows from `start`, and give that."""
        block = rows[start : start + self.block]
        if len(rows) < len(self.y):
            for row in rows[start + self.block if start else ROWS_AHEAD : start + 2 * self.block]:
                self.fetch(row)
        for i in indices(len(block)):
            self.targets[i] = self.y[np.uint64(block[i])]
        self.x.score_rows(block, theta, self.row_loss.outputs(), self.scores)
        return block

    def _values(self, count: int) -> float:
        total, outputs = 0.0, np.uint64(self.row_loss.outputs())
        for i in indices(count):
            total += self.row_loss.value(self.scores, i * outputs, self.targets[i])
        return total

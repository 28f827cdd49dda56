"""A loss in the form that compiled code and the solvers take.

Whoever adds a loss need not read this: `objectives/row_loss.py` builds it from two methods. There
are only two implementations, one for a row with a single score and one for the softmax, which
gives each row a score for each class.
"""

from typing import NamedTuple, Protocol

import numpy as np

from gdexp.engine.arrays import Array, Place, frozen, indices
from gdexp.engine.weights import Weights
from gdexp.jit import run_compiled

ROW_COST = 20  # rough operations for a row's loss, beside the product that gives its score


class RowHessians(NamedTuple):
    """The Hessian of each row's loss in its scores is diag(diagonal) − uuᵀ."""

    diagonal: Array
    u: Array | None = None  # None for a single score

    @property
    def own(self) -> Array:
        """The second derivative in each score by itself."""
        return self.diagonal if self.u is None else self.diagonal - self.u**2


class Loss(Protocol):
    """The loss of a row that has `outputs()` scores. A slope is its derivative in one score."""

    max_curvature: float  # a bound on the eigenvalues of its Hessian, or infinity
    is_squared_error: bool

    def outputs(self) -> int: ...

    # In these two, the row's scores start at `scores[at]`.

    def value(self, scores: Array, at: Place, y: float) -> float: ...

    def to_slopes(self, scores: Array, at: Place, y: float) -> None:
        """Overwrite the row's scores with its slopes."""

    # These two take the first `rows` rows, whose scores follow each other.

    def sum_losses(self, scores: Array, y: Array, weights: Weights, rows: int) -> float:
        """The weighted sum of their losses."""
        total, outputs = 0.0, np.uint64(self.outputs())
        for i in indices(rows):
            total += weights.of_row(i) * self.value(scores, i * outputs, y[i])
        return total

    def fill_slopes(self, scores: Array, y: Array, rows: int) -> None:
        """Overwrite their scores with their slopes."""
        for i in indices(rows):
            self.to_slopes(scores, i * np.uint64(self.outputs()), y[i])

    # In these three, which change one output at a time, tables have a row for each output.

    def logsumexp_of_others(self, scores: Array, row: Place, output: int) -> float:
        """One score that stands for all of the row's other scores, or 0 if it has none."""

    def slope(self, margin: float, output: int, y: float) -> float:
        """The slope in one score, which is `margin` above the `logsumexp_of_others`."""

    def bregman_divergence(
        self, scores: Array, slopes: Array, y: Array, weights: Weights, shifts: Array, room: Array
    ) -> float:
        """How far the rows' losses at `scores + shifts` lie above their tangents at `scores`.

        It is their weighted sum, and has no cancellation. `room` is three rows of scratch space.
        """

    # These two run in Python. Their tables have a row for each row and a column for each output.

    def hessians(self, scores: Array, slopes: Array, y: Array) -> RowHessians: ...

    def margins(self, scores: Array, y: Array) -> Array | None:
        """How far each row has gone in each direction in which its loss falls for ever.

        For classes, it is by how much the row's own class is ahead of each class, itself
        included. None means that the loss of every row has a minimum.
        """


def _sum_and_fill(loss: Loss, scores: Array, y: Array, weights: Weights) -> float:
    total = loss.sum_losses(scores, y, weights, len(y))
    loss.fill_slopes(scores, y, len(y))
    return total


def total_and_slopes(loss: Loss, scores: Array, y: Array, weights: Weights) -> tuple[float, Array]:
    """The weighted sum of the rows' losses, and their slopes without the weights."""
    slopes = np.array(scores, float, order="C")
    return run_compiled(_sum_and_fill, loss, slopes.reshape(-1), frozen(y), weights), slopes

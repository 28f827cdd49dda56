"""Gradients of the data losses, in the form that the compiled loop calls."""

import math
from typing import NamedTuple, Protocol

from gdexp.core.compute import Array, Indices
from gdexp.core.jit import inlined, prefetch

_ROWS_AHEAD = 24
_DOUBLES_PER_CACHE_LINE = 8


class Oracle(Protocol):
    def gradient(self, theta: Array, order: Indices, start: int, stop: int, out: Array) -> None:
        """Write the gradient at θ, over the rows order[start:stop], to `out`."""


@inlined
def _dot(matrix: Array, row: int, theta: Array) -> float:
    total = 0.0
    for j in range(len(theta)):
        total += matrix[row, j] * theta[j]
    return total


@inlined
def _fetch_ahead(x: Array, y: Array, row: int) -> None:
    """Shuffled rows of a large table come from main memory, so they are ordered early."""
    prefetch(y, row)
    for j in range(0, min(x.shape[1], 128) + _DOUBLES_PER_CACHE_LINE - 1, _DOUBLES_PER_CACHE_LINE):
        prefetch(x, row * x.shape[1] + j)


class Gram(NamedTuple):
    """∇J = Hθ − b: the same steps as from the rows, at a cost that no longer depends on them."""

    hessian: Array
    pull: Array

    def gradient(self, theta: Array, order: Indices, start: int, stop: int, out: Array) -> None:
        for i in range(len(theta)):
            out[i] = _dot(self.hessian, i, theta) - self.pull[i]


class SquaredError(NamedTuple):
    half: float = 0.5  # Numba needs a field to tell one named tuple from another.

    def slope(self, prediction: float, target: float) -> float:
        return prediction - target


class LogLoss(NamedTuple):
    one: float = 1.0

    def slope(self, prediction: float, target: float) -> float:
        # σ(z) − y, written so that it keeps its digits at any margin.
        sign = 1 - 2 * target
        return sign / (1 + math.exp(-sign * prediction))


class Rows(NamedTuple):
    """The mean gradient of some rows, or their sum with their share of the penalty."""

    loss: SquaredError | LogLoss
    x: Array
    y: Array
    penalty: Array
    summed: bool

    def gradient(self, theta: Array, order: Indices, start: int, stop: int, out: Array) -> None:
        x, y, penalty = self.x, self.y, self.penalty
        size = len(theta)
        weight = 1.0 if self.summed else 1 / (stop - start)
        share = (stop - start) / len(y) if self.summed else 1.0
        for position in range(start, stop):
            if stop - start < len(y):
                _fetch_ahead(x, y, order[min(position + _ROWS_AHEAD, len(order) - 1)])
            row = order[position]
            slope = weight * self.loss.slope(_dot(x, row, theta), y[row])
            if position == start:
                for j in range(size):
                    out[j] = slope * x[row, j] + share * penalty[j] * theta[j]
            else:
                for j in range(size):
                    out[j] += slope * x[row, j]

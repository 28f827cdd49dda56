"""Products with the rows that one thread works on.

A table over the rows, such as the scores, has a column for each output and holds this share's rows
alone. A table over the columns, such as θ, has a row for each output.
"""

from functools import cached_property

import numpy as np

from gdexp.engine.arrays import Array, Indices, frozen, indices
from gdexp.engine.loss import RowHessians
from gdexp.engine.matrices import matrix
from gdexp.engine.rows import Rows, squared
from gdexp.engine.tiles import tiles_of
from gdexp.jit import always_compiled

_ROWS_AT_HAND = 8  # A Hessian's product uses each row twice, so it takes this few at a time.
_NOTHING = np.empty((0, 0))


class OneOutput:
    """Compiled loops, which read the rows once for a product with the Hessian."""

    def __init__(self, x: Rows) -> None:
        self.x, self.rows, self.slopes = matrix(x), np.arange(x.shape[0]), np.empty(_ROWS_AT_HAND)

    def times(self, theta: Array, scores: Array) -> None:
        """Write Xθᵀ to `scores`."""
        self._score_rows(frozen(theta[0]), scores[:, 0])

    def sum_rows(self, slopes: Array) -> Array:
        """slopesᵀ·X."""
        self._add_rows(frozen(slopes[:, 0]), out := np.zeros(self.x.width))
        return out[None]

    def hessian_times(self, hessians: RowHessians, vector: Array, shifts: Array) -> Array:
        """The sum of the rows' Hessians times a vector, whose scores are written to `shifts`."""
        out = np.zeros(self.x.width)
        self._add_hessian_times(frozen(hessians.diagonal[:, 0]), vector[0], shifts[:, 0], out)
        return out[None]

    def sum_powers(self, weights: Array) -> Array:
        """weightsᵀ·X, and the same with each entry of X squared."""
        self._add_powers(frozen(weights[:, 0]), *(out := np.zeros((2, self.x.width))))
        return out[:, None]

    def _block(self, start: int) -> Indices:
        """The rows from `start`. The next ones are fetched, which the processor does too late."""
        for row in self.rows[start + _ROWS_AT_HAND : start + 2 * _ROWS_AT_HAND]:
            self.x.fetch(row)
        return self.rows[start : start + _ROWS_AT_HAND]

    @always_compiled
    def _score_rows(self, theta: Array, out: Array) -> None:
        for start in range(0, len(self.rows), _ROWS_AT_HAND):
            self.x.score_rows(self._block(start), theta, 1, out[start:])

    @always_compiled
    def _add_rows(self, slopes: Array, out: Array) -> None:
        for start in range(0, len(self.rows), _ROWS_AT_HAND):
            self.x.add_rows(self._block(start), slopes[start:], 1, 1.0, out)

    @always_compiled
    def _add_hessian_times(self, d: Array, vector: Array, shifts: Array, out: Array) -> None:
        for start in range(0, len(self.rows), _ROWS_AT_HAND):
            block = self._block(start)
            self.x.score_rows(block, vector, 1, shifts[start:])
            for i in range(len(block)):
                self.slopes[i] = d[start + i] * shifts[start + i]
            self.x.add_rows(block, self.slopes, 1, 1.0, out)

    @always_compiled
    def _add_powers(self, weights: Array, sums: Array, squares: Array) -> None:
        for start in range(0, len(self.rows), _ROWS_AT_HAND):
            for row in self._block(start):
                weight = weights[row]
                for entry in self.x.entries(row):
                    column, value = self.x.column(entry), self.x.value(row, entry)
                    sums[column] += weight * value
                    squares[column] += weight * value * value


class SeveralOutputs:
    """The same in tiles, where a sparse entry finds all the outputs in one visit to memory."""

    def __init__(self, x: Rows) -> None:
        self.x, self.tiles = x, tiles_of(matrix(x))

    def times(self, theta: Array, scores: Array) -> None:
        self._one_pass(scores, vectors=theta)

    def sum_rows(self, slopes: Array) -> Array:
        return self._one_pass(_NOTHING, factors=slopes)

    def hessian_times(self, hessians: RowHessians, vector: Array, shifts: Array) -> Array:
        u = _NOTHING if hessians.u is None else hessians.u
        return self._one_pass(shifts, vector, hessians.diagonal, u)

    def sum_powers(self, weights: Array) -> Array:
        return np.array([self.sum_rows(weights), self._squares.sum_rows(weights)])

    @cached_property
    def _squares(self) -> "SeveralOutputs":
        return SeveralOutputs(squared(self.x))

    def _one_pass(
        self,
        scores: Array,
        vectors: Array = _NOTHING,
        factors: Array = _NOTHING,
        u: Array = _NOTHING,
    ) -> Array:
        tiles, outputs = self.tiles, max(len(vectors), factors.shape[1])
        laid_out = tiles.laid_out(vectors) if len(vectors) else _NOTHING
        sums = tiles.laid_out(np.zeros((outputs, self.x.shape[1]))) if len(factors) else _NOTHING
        room = np.zeros((tiles.lines(outputs), tiles.block))
        self._by_blocks(frozen(laid_out), frozen(factors), frozen(u), room, scores, sums)
        return tiles.as_vectors(sums, outputs)

    @always_compiled
    def _by_blocks(
        self, vectors: Array, factors: Array, u: Array, room: Array, scores: Array, sums: Array
    ) -> None:
        """Score any `vectors`. With `factors`, add up the rows times (diag(factors) − uuᵀ)·scores.

        A table that is not wanted is empty, and then the scores count as 1 and u as 0.
        """
        rows, outputs = max(len(scores), len(factors)), max(scores.shape[1], factors.shape[1])
        for first in range(0, rows, self.tiles.block):
            count = min(self.tiles.block, rows - first)
            if len(vectors):
                self.tiles.score(first, count, vectors, room)
            for i in indices(count):
                row, mean = np.uint64(first) + i, 0.0
                for k in indices(outputs if len(vectors) else 0):
                    scores[row, k] = room[k, i]
                    mean += u[row, k] * room[k, i] if len(u) else 0.0
                for k in indices(outputs if len(factors) else 0):
                    room[k, i] = factors[row, k] * (room[k, i] if len(vectors) else 1.0)
                    room[k, i] -= u[row, k] * mean if len(u) else 0.0
            if len(factors):
                self.tiles.add(first, count, room, sums)

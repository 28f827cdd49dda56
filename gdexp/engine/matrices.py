"""A design matrix, dense or sparse, entry by entry for compiled steps."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, Indices, frozen, indices
from gdexp.engine.rows import Rows, is_sparse
from gdexp.jit import fma, prefetch

DOUBLES_PER_CACHE_LINE = 8
_MOST_FETCHED = 128  # entries of a row. The processor foresees the rest of a long one by itself.


class Matrix:
    """To go through a row, ask for its `entries`, and then for each one's `column` and `value`.

    θ has a block of `width` parameters for each output of the loss, and an `offset` is where one
    starts. Offsets and columns are unsigned, which lets loops run on SIMD units.
    """

    width: int
    mean_entries: int  # how many a row has on average; at least 1

    def entries(self, row: int) -> Iterable[int]:
        raise NotImplementedError

    def column(self, entry: int) -> np.uint64:
        raise NotImplementedError

    def value(self, row: int, entry: int) -> float:
        raise NotImplementedError

    def support(self, rows: Indices, outputs: int) -> Iterable[int]:
        """The indices in θ of the columns in which these rows have entries."""
        raise NotImplementedError

    def inverse_frequency(self, column: np.uint64) -> float:
        """m over the number of rows that have this column, which keeps a sparse step unbiased."""
        raise NotImplementedError

    def mean_inverse_frequency(self, index: int) -> float:
        """The mean over the latest `support`'s rows of that, or of 0 if a row lacks the column."""
        raise NotImplementedError

    def fetch(self, row: int) -> None:
        """Start loading a row into the cache. Shuffled rows would otherwise wait for memory."""
        raise NotImplementedError

    def dot(self, row: int, vector: Array, offset: np.uint64) -> float:
        total = 0.0
        for entry in self.entries(row):
            total += self.value(row, entry) * vector[offset + self.column(entry)]
        return total

    def add(self, row: int, factor: float, out: Array, offset: np.uint64) -> None:
        for entry in self.entries(row):
            out[offset + self.column(entry)] += factor * self.value(row, entry)

    def score_rows(self, rows: Indices, theta: Array, outputs: int, out: Array) -> None:
        """Write the scores θᵀx to `out`, row by row, with each row's outputs side by side."""
        _score_singly(self, rows, 0, theta, outputs, out)

    def add_rows(
        self, rows: Indices, slopes: Array, outputs: int, factor: float, out: Array
    ) -> None:
        """Add `factor` · Xᵀ·slopes to `out`, where the slopes are laid out as those scores are."""
        _add_singly(self, rows, 0, slopes, outputs, factor, out)


def _score_singly(
    x: Matrix, rows: Indices, first: int, theta: Array, outputs: int, out: Array
) -> None:
    for i in range(first, len(rows)):
        for output in range(outputs):
            out[i * outputs + output] = x.dot(rows[i], theta, np.uint64(output * x.width))


def _add_singly(
    x: Matrix, rows: Indices, first: int, slopes: Array, outputs: int, factor: float, out: Array
) -> None:
    for i in range(first, len(rows)):
        for output in range(outputs):
            x.add(rows[i], factor * slopes[i * outputs + output], out, np.uint64(output * x.width))


class Dense(Matrix):
    """Rows go four at a time, which shares the loads of θ and the cost of a short loop."""

    def __init__(self, values: Array) -> None:
        self.values = frozen(values)
        self.width = self.mean_entries = values.shape[1]

    def _four(self, rows: Indices, i: int) -> tuple[Array, Array, Array, Array]:
        x = self.values
        return (
            x[np.uint64(rows[i])],
            x[np.uint64(rows[i + 1])],
            x[np.uint64(rows[i + 2])],
            x[np.uint64(rows[i + 3])],
        )

    def score_rows(self, rows: Indices, theta: Array, outputs: int, out: Array) -> None:
        for i in range(0, len(rows) - 3, 4):
            a, b, c, d = self._four(rows, i)
            for output in range(outputs):
                p = q = r = s = 0.0
                for j in indices(self.width):
                    t = theta[np.uint64(output * self.width) + j]
                    p, q, r, s = p + a[j] * t, q + b[j] * t, r + c[j] * t, s + d[j] * t
                own = out[i * outputs + output :: outputs]
                own[0], own[1], own[2], own[3] = p, q, r, s
        _score_singly(self, rows, len(rows) // 4 * 4, theta, outputs, out)

    def add_rows(
        self, rows: Indices, slopes: Array, outputs: int, factor: float, out: Array
    ) -> None:
        for i in range(0, len(rows) - 3, 4):
            a, b, c, d = self._four(rows, i)
            for output in range(outputs):
                own = slopes[i * outputs + output :: outputs]
                p, q, r, s = factor * own[0], factor * own[1], factor * own[2], factor * own[3]
                for j in indices(self.width):
                    out[np.uint64(output * self.width) + j] += (
                        p * a[j] + q * b[j] + r * c[j] + s * d[j]
                    )
        _add_singly(self, rows, len(rows) // 4 * 4, slopes, outputs, factor, out)

    def entries(self, row: int) -> range:
        return indices(self.width)

    def column(self, entry: int) -> np.uint64:
        return np.uint64(entry)

    def value(self, row: int, entry: int) -> float:
        return self.values[np.uint64(row), entry]  # type: ignore[no-any-return]

    def support(self, rows: Indices, outputs: int) -> range:
        return indices(outputs * self.width)

    def inverse_frequency(self, column: np.uint64) -> float:
        return 1.0

    def mean_inverse_frequency(self, index: int) -> float:
        return 1.0

    def fetch(self, row: int) -> None:
        line = DOUBLES_PER_CACHE_LINE
        for j in range(0, min(self.width, _MOST_FETCHED) + line - 1, line):
            prefetch(self.values, row * self.width + j)


class Sparse(Matrix):
    """Compressed sparse rows. Each run needs its own, since `support` uses scratch space."""

    def __init__(
        self, rows: Rows, inverse_frequencies: Array | None = None, outputs: int = 1
    ) -> None:
        self.width, self.values, self._outputs = rows.shape[1], frozen(rows.data), outputs
        self.starts = rows.indptr.astype(np.uint64)
        self.columns = rows.indices.astype(np.int32, copy=False).view(np.uint32)
        self.inverse_frequencies = (
            np.ones(0) if inverse_frequencies is None else inverse_frequencies
        )
        self.mean_entries, self.support_size = 1 + rows.nnz // max(rows.shape[0], 1), 0

    @cached_property
    def support_indices(self) -> Any:
        return np.empty(self._outputs * self.width, np.uint64)

    @cached_property
    def support_means(self) -> Array:
        """`mean_inverse_frequency` for each index in the latest support, and 0 for the others."""
        return np.zeros(self._outputs * self.width)

    def entries(self, row: int) -> range:
        return range(self.starts[row], self.starts[row + 1])

    def column(self, entry: int) -> np.uint64:
        return np.uint64(self.columns[entry])

    def value(self, row: int, entry: int) -> float:
        return self.values[entry]  # type: ignore[no-any-return]

    def dot(self, row: int, vector: Array, offset: np.uint64) -> float:
        """It keeps two sums, so that each addition need not wait for the one before."""
        entry, stop, odd, even = self.starts[row], self.starts[row + 1], 0.0, 0.0
        one, values = np.uint64(1), self.values
        while entry + one < stop:
            odd = fma(values[entry], vector[offset + self.column(entry)], odd)
            even = fma(values[entry + one], vector[offset + self.column(entry + one)], even)
            entry += one + one
        if entry < stop:
            odd += values[entry] * vector[offset + self.column(entry)]
        return odd + even

    def support(self, rows: Indices, outputs: int) -> Iterable[int]:
        listed, means, count = self.support_indices, self.support_means, 0
        for i in range(self.support_size):
            means[listed[i]] = 0.0
        for output in range(outputs):
            for row in rows:
                for entry in self.entries(row):
                    index = np.uint64(output * self.width) + self.column(entry)
                    if means[index] == 0:
                        listed[count] = index
                        count += 1
                    means[index] += self.inverse_frequency(self.column(entry)) / len(rows)
        self.support_size = count
        return listed[:count]  # type: ignore[no-any-return]

    def inverse_frequency(self, column: np.uint64) -> float:
        return self.inverse_frequencies[column]  # type: ignore[no-any-return]

    def mean_inverse_frequency(self, index: int) -> float:
        return self.support_means[index]  # type: ignore[no-any-return]

    def fetch(self, row: int) -> None:
        start = np.int64(self.starts[row])
        stop = min(np.int64(self.starts[row + 1]), start + _MOST_FETCHED)
        for entry in range(start, stop + DOUBLES_PER_CACHE_LINE, DOUBLES_PER_CACHE_LINE):
            prefetch(self.values, entry)
            prefetch(self.columns, entry)


def matrix(rows: Rows) -> Matrix:
    return Sparse(rows) if is_sparse(rows) else Dense(rows)

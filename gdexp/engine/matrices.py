"""A design matrix, dense or sparse, entry by entry for compiled steps."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, Indices, frozen, indices
from gdexp.engine.rows import Rows, is_sparse
from gdexp.jit import fma, prefetch

_DOUBLES_PER_CACHE_LINE = 8


class Matrix:
    """An entry is known by a position from `entries`. Offsets are unsigned, so loops vectorise."""

    width: int
    mean_entries: int  # in a row; at least 1

    def entries(self, row: int) -> Iterable[int]:
        raise NotImplementedError

    def column(self, entry: int) -> np.uint64:
        raise NotImplementedError

    def value(self, row: int, entry: int) -> float:
        raise NotImplementedError

    def support(self, rows: Indices, outputs: int) -> Iterable[int]:
        """The indices in θ of the columns in which these rows have entries."""
        raise NotImplementedError

    def weight(self, column: np.uint64) -> float:
        """The inverse of the share of the rows that have this column."""
        raise NotImplementedError

    def support_weight(self, index: int) -> float:
        """The mean `weight` of that index's column over the rows of the latest `support`."""
        raise NotImplementedError

    def fetch(self, row: int) -> None:
        """Shuffled rows of a large table come from main memory, so they are ordered early."""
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
        """θᵀx for each of these rows, and within it for each output's stretch of θ."""
        _score_singly(self, rows, 0, theta, outputs, out)

    def add_rows(
        self, rows: Indices, slopes: Array, outputs: int, factor: float, out: Array
    ) -> None:
        """Its transpose: add each row to each stretch of `out`, times `factor` and its slope."""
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

    def weight(self, column: np.uint64) -> float:
        return 1.0

    def support_weight(self, index: int) -> float:
        return 1.0

    def fetch(self, row: int) -> None:
        line = _DOUBLES_PER_CACHE_LINE
        for j in range(0, min(self.width, 128) + line - 1, line):
            prefetch(self.values, row * self.width + j)


class Sparse(Matrix):
    """Compressed rows. Each run needs its own, for the scratch space of `support`."""

    def __init__(self, rows: Rows, weights: Array | None = None, outputs: int = 1) -> None:
        self.width, self.values, self._outputs = rows.shape[1], frozen(rows.data), outputs
        self.starts = rows.indptr.astype(np.uint64)
        self.columns = rows.indices.astype(np.int32, copy=False).view(np.uint32)
        self.weights = np.ones(0) if weights is None else weights
        self.supported, self.mean_entries = 0, 1 + rows.nnz // max(rows.shape[0], 1)

    @cached_property
    def listed(self) -> Any:
        return np.empty(self._outputs * self.width, np.uint64)

    @cached_property
    def listed_weights(self) -> Array:
        return np.zeros(self._outputs * self.width)

    def entries(self, row: int) -> range:
        return range(self.starts[row], self.starts[row + 1])

    def column(self, entry: int) -> np.uint64:
        return np.uint64(self.columns[entry])

    def value(self, row: int, entry: int) -> float:
        return self.values[entry]  # type: ignore[no-any-return]

    def dot(self, row: int, vector: Array, offset: np.uint64) -> float:
        """Two sums in turn. One would wait for itself, and a SIMD gather is slower still."""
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
        listed, weights, count = self.listed, self.listed_weights, 0
        for i in range(self.supported):
            weights[listed[i]] = 0.0
        for output in range(outputs):
            for row in rows:
                for entry in self.entries(row):
                    index = np.uint64(output * self.width) + self.column(entry)
                    if weights[index] == 0:
                        listed[count] = index
                        count += 1
                    weights[index] += self.weight(self.column(entry)) / len(rows)
        self.supported = count
        return listed[:count]  # type: ignore[no-any-return]

    def weight(self, column: np.uint64) -> float:
        return self.weights[column]  # type: ignore[no-any-return]

    def support_weight(self, index: int) -> float:
        return self.listed_weights[index]  # type: ignore[no-any-return]

    def fetch(self, row: int) -> None:
        start = np.int64(self.starts[row])
        stop = min(np.int64(self.starts[row + 1]), start + 128)
        for entry in range(start, stop + _DOUBLES_PER_CACHE_LINE, _DOUBLES_PER_CACHE_LINE):
            prefetch(self.values, entry)
            prefetch(self.columns, entry)


def matrix(rows: Rows) -> Matrix:
    return Sparse(rows) if is_sparse(rows) else Dense(rows)

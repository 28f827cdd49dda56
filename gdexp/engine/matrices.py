"""A design matrix, dense or sparse: entry by entry for compiled steps, and whole for NumPy."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, Indices, blocks, frozen, indices
from gdexp.engine.jit import compiled, prefetch
from gdexp.engine.threads import in_parallel, spans

Rows = Any  # a 2-D array, or one of SciPy's CSR arrays
_DOUBLES_PER_CACHE_LINE = 8


class Matrix:
    """An entry is known by a position from `entries`. Offsets are unsigned, so loops vectorise."""

    width: int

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


class Dense(Matrix):
    def __init__(self, values: Array) -> None:
        self.values, self.width = values, values.shape[1]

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
        self.supported = 0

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


def is_sparse(rows: Rows) -> bool:
    return not isinstance(rows, np.ndarray)


def matrix(rows: Rows) -> Matrix:
    return Sparse(rows) if is_sparse(rows) else Dense(rows)


def cells(rows: Rows) -> int:
    """How many are stored."""
    return int(rows.nnz if is_sparse(rows) else rows.size)


def row_span(rows: Rows, span: slice) -> Rows:
    """Some of the rows, without a copy."""
    if not is_sparse(rows):
        return rows[span]
    part, starts = type(rows)((span.stop - span.start, rows.shape[1])), rows.indptr
    stored = slice(starts[span.start], starts[span.stop])
    part.data, part.indices = rows.data[stored], rows.indices[stored]
    part.indptr = starts[span.start : span.stop + 1] - starts[span.start]
    return part


def transposed(rows: Rows) -> Rows:
    return rows.T.tocsr() if is_sparse(rows) else np.ascontiguousarray(rows.T)


def row_squares(rows: Rows) -> Array:
    if is_sparse(rows):
        return np.asarray(rows.multiply(rows).sum(axis=1))
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def _add_products(x: Matrix, weights: Array, out: Array) -> None:
    """One triangle of XᵀWX, for rows whose columns ascend."""
    for row in range(len(weights)):
        for first in x.entries(row):
            part, line = weights[row] * x.value(row, first), out[x.column(first)]
            for second in range(first, x.entries(row).stop):  # type: ignore[attr-defined]
                line[x.column(second)] += part * x.value(row, second)


def weighted_gram(rows: Rows, weights: Array) -> Array:
    """XᵀWX, for weights that are not negative."""
    count, width = rows.shape

    def products(span: slice) -> Array:
        total = np.zeros((width, width))
        if is_sparse(rows):
            arguments = Sparse(row_span(rows, span)), frozen(weights[span]), total
            compiled(_add_products, *arguments)(*arguments)
            return total + np.triu(total, 1).T
        for block in blocks(span, max(512, 2**16 // width)):
            part = rows[block] * np.sqrt(weights[block])[:, None]
            total += part.T @ part
        return total

    work = cells(rows) * (cells(rows) // count // 4 if is_sparse(rows) else 1)
    return np.asarray(sum(in_parallel(products, spans(count, work, most=4))))


def linear_scores(x: Rows, theta: Array, intercept: bool) -> Array:
    """θᵀx for each row of features, with a column for each output."""
    stretches = theta.reshape(-1, intercept + x.shape[1])
    return np.asarray(
        x @ stretches[:, int(intercept) :].T + stretches[:, : int(intercept)].sum(axis=1)
    )

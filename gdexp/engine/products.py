"""Products with a whole design matrix, where SciPy's own would be slow."""

import math
from collections.abc import Callable

import numpy as np

from gdexp.engine.arrays import Array, blocks, frozen, indices, zeros
from gdexp.engine.matrices import Dense, Matrix, Sparse
from gdexp.engine.rows import Rows, cells, is_sparse, row_span
from gdexp.engine.threads import in_parallel, spans
from gdexp.engine.weights import Weights
from gdexp.jit import run_compiled

_BLOCK_CELLS, _LEAST_BLOCK_ROWS = 2**16, 512  # These fit the cache, and keep BLAS busy.
_MOST_GRAM_SPANS = 4  # Each holds a whole square matrix of its own.
_SIMD_WIDTH = 8  # doubles


def _add_products(x: Matrix, weights: Array, out: Array) -> None:
    """Add the upper triangle of XᵀWX to `out`. Each row's columns must ascend."""
    for row in range(len(weights)):
        for first in x.entries(row):
            part, line = weights[row] * x.value(row, first), out[x.column(first)]
            for second in range(first, x.entries(row).stop):  # type: ignore[attr-defined]
                line[x.column(second)] += part * x.value(row, second)


def gram_of_block(rows: Array, weights: Weights) -> Array:
    """XᵀWX for a few dense rows. As the square of one matrix, it takes BLAS half the work."""
    weighted = weights.times(rows, power=0.5)
    return np.asarray(weighted.T @ weighted)


def weighted_gram(rows: Rows, weights: Array) -> Array:
    """XᵀWX, for weights that are not negative."""
    count, width = rows.shape

    def products(span: slice) -> Array:
        total = np.zeros((width, width))
        if is_sparse(rows):
            run_compiled(_add_products, Sparse(row_span(rows, span)), frozen(weights[span]), total)
            return total + np.triu(total, 1).T
        for block in blocks(span, max(_LEAST_BLOCK_ROWS, _BLOCK_CELLS // width)):
            total += gram_of_block(rows[block], Weights(weights[block]))
        return total

    # A sparse row costs the square of its entries.
    work = cells(rows) * (cells(rows) // count // 4 if is_sparse(rows) else 1)
    return np.asarray(sum(in_parallel(products, spans(count, work, most=_MOST_GRAM_SPANS))))


def _sparse_products(x: Sparse, vectors: Dense, sums: Array, out: Array) -> None:
    for row in range(out.shape[1]):
        stored = slice(np.int64(x.starts[row]), np.int64(x.starts[row + 1]))
        vectors.add_rows(x.columns[stored], x.values[stored], 1, 1.0, sums)
        for k in indices(len(out)):
            out[k, np.uint64(row)], sums[k] = sums[k], 0.0


def multiplier(vectors: Array, sparse: bool) -> Callable[[Rows], Array]:
    """A function from rows X to vectors·Xᵀ. For sparse rows, the vectors share SIMD units."""
    if not sparse or len(vectors) == 1:
        return lambda rows: np.asarray(vectors @ rows.T)
    count = _SIMD_WIDTH * math.ceil(len(vectors) / _SIMD_WIDTH)
    padded = zeros(vectors.shape[1] * count).reshape(-1, count)
    padded[:, : len(vectors)] = vectors.T

    def times(rows: Rows) -> Array:
        out = np.empty((len(vectors), rows.shape[0]))
        run_compiled(_sparse_products, Sparse(rows), Dense(padded), zeros(count), out)
        return out

    return times

"""Products of a whole design for which SciPy is slow."""

from collections.abc import Callable

import numpy as np

from gdexp.engine.arrays import Array, blocks, frozen, indices, zeros
from gdexp.engine.matrices import Dense, Matrix, Sparse
from gdexp.engine.rows import Rows, cells, is_sparse, row_span
from gdexp.engine.threads import in_parallel, spans
from gdexp.engine.weights import Weights
from gdexp.jit import run_compiled


def _add_products(x: Matrix, weights: Array, out: Array) -> None:
    """One triangle of XᵀWX, for rows whose columns ascend."""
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
        for block in blocks(span, max(512, 2**16 // width)):
            total += gram_of_block(rows[block], Weights(weights[block]))
        return total

    work = cells(rows) * (cells(rows) // count // 4 if is_sparse(rows) else 1)
    return np.asarray(sum(in_parallel(products, spans(count, work, most=4))))


def _sparse_products(x: Sparse, vectors: Dense, sums: Array, out: Array) -> None:
    for row in range(out.shape[1]):
        stored = slice(np.int64(x.starts[row]), np.int64(x.starts[row + 1]))
        vectors.add_rows(x.columns[stored], x.values[stored], 1, 1.0, sums)
        for k in indices(len(out)):
            out[k, np.uint64(row)], sums[k] = sums[k], 0.0


def multiplier(vectors: Array, sparse: bool) -> Callable[[Rows], Array]:
    """What takes some rows X to vectors·Xᵀ. SciPy's own product is slow for few vectors."""
    if not sparse or len(vectors) == 1:
        return lambda rows: np.asarray(vectors @ rows.T)
    padded = zeros(vectors.shape[1] * (count := -(-len(vectors) // 8) * 8)).reshape(-1, count)
    padded[:, : len(vectors)] = vectors.T

    def times(rows: Rows) -> Array:
        out = np.empty((len(vectors), rows.shape[0]))
        run_compiled(_sparse_products, Sparse(rows), Dense(padded), zeros(count), out)
        return out

    return times

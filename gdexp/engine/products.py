"""Products with a whole design matrix, where SciPy's own would be slow."""

import numpy as np

from gdexp.engine.arrays import Array, blocks, frozen
from gdexp.engine.matrices import Matrix, Sparse
from gdexp.engine.rows import Rows, cells, is_sparse, row_span
from gdexp.engine.threads import in_parallel, spans
from gdexp.engine.weights import Weights
from gdexp.jit import run_compiled

_BLOCK_CELLS, _LEAST_BLOCK_ROWS = 2**16, 512  # These fit the cache, and keep BLAS busy.
_MOST_GRAM_SPANS = 4  # Each holds a whole square matrix of its own.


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

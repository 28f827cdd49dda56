"""An inverse of XᵀWX + diag(l2) for each output: exact where that is affordable, else diagonal."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from gdexp.engine.arrays import EPS, Array, Mask, blocks
from gdexp.engine.matrices import Rows, is_sparse, row_span, weighted_gram

_MOST_COLUMNS = 1500


class Preconditioner:
    def __init__(self, x: Rows, weights: Array, l2: Array, free: Mask, damping: float) -> None:
        """`weights` has a column for each output. `damping` adds that share of the diagonal."""
        self.is_exact, self.free = x.shape[1] <= _MOST_COLUMNS, free
        self.roots: list[Array] = []
        if self.is_exact:
            grams = [weighted_gram(x, column) + np.diag(l2) for column in weights.T]
            self.damping = damping * np.array([np.diag(gram) for gram in grams])
            for gram, column, used, extra in zip(grams, weights.T, free, self.damping, strict=True):
                gram = (gram + np.diag(extra))[np.ix_(used, used)]
                root = _by_cholesky(gram)
                self.roots.append(_by_qr(x, column, l2 + extra, used) if root is None else root)
        else:
            diagonal = weights.T @ (x.multiply(x) if is_sparse(x) else x * x) + l2
            self.damping, self.scales = (
                damping * diagonal,
                free / np.where(diagonal > 0, diagonal, np.inf),
            )

    def __call__(self, vectors: Array) -> Array:
        if not self.is_exact:
            return np.asarray(self.scales * vectors)
        out = np.zeros_like(vectors)
        for k, (root, used) in enumerate(zip(self.roots, self.free, strict=True)):
            out[k, used] = root @ (vectors[k, used] @ root)
        return out


def _by_cholesky(gram: Array) -> Array | None:
    """R with RRᵀ the inverse, unless squaring the rows has cost too many digits."""
    if not len(gram):
        return gram
    root, failed = lapack.dpotrf(gram)
    if failed:
        return None
    inverse: Array = lapack.dtrtri(root)[0]
    return inverse if np.einsum("ij,ij,i", inverse, inverse, np.diag(gram)) < 1e11 else None


def _by_qr(x: Rows, weights: Array, diagonal: Array, used: Mask) -> Array:
    """The same within the numerical rank."""
    upper: Any = np.diag(np.sqrt(diagonal[used]))
    for block in blocks(slice(0, x.shape[0]), max(4 * x.shape[1], 2**17 // x.shape[1])):
        rows = row_span(x, block).toarray() if is_sparse(x) else x[block]
        weighted = rows[:, used] * np.sqrt(weights[block])[:, None]
        upper = np.linalg.qr(np.vstack([upper, weighted]), mode="r")
    norms = np.linalg.norm(upper, axis=0)
    norms[norms == 0] = 1.0
    _, values, vectors = np.linalg.svd(upper / norms)
    kept = values > 1000 * EPS * values[0]
    return np.asarray((vectors[kept] / norms).T / values[kept])

"""An inverse of XᵀWX + diag(l2) for each output: whole where that is affordable, else diagonal."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import lapack

from gdexp.engine.arrays import EPS, Array, Mask, blocks
from gdexp.engine.products import weighted_gram
from gdexp.engine.rows import Rows, cells, is_sparse, row_span
from gdexp.reference.fit import Fit, Point

_MOST_COLUMNS = 1500
_ROWS_A_COLUMN = 100  # So many estimate a Hessian to about a fifth.


class Preconditioner:
    def __init__(
        self,
        fit: Fit,
        point: Point,
        free: Mask | None = None,
        damping: float = 0.0,
        whole: bool = True,
    ) -> None:
        """In the `free` parameters, at a point. `damping` adds that share of the diagonal."""
        x, (d, u) = fit.x, fit.loss.curvature(point.slopes, fit.y)
        weights = fit.weight * (d if u is None else d - u**2)
        self.is_plain, self.is_exact = free is None and not damping, False
        self.free = np.ones(point.theta.shape, bool) if free is None else free
        self.roots: Array | None = None  # R for each output, with RRᵀ the inverse
        if x.shape[1] > _MOST_COLUMNS or not whole:
            diagonal = weights.T @ fit.squares + fit.l2
            self.damping = damping * diagonal
            self.scales = self.free / np.where(diagonal > 0, diagonal, np.inf)
            return
        self.damping, self.is_exact = np.zeros(point.theta.shape), u is None
        self.roots = np.zeros((*point.theta.shape, x.shape[1]))
        for column, used, extra, out in zip(
            weights.T, self.free, self.damping, self.roots, strict=True
        ):
            for rows, own in _samples(x, column, coupled=u is not None):
                gram = weighted_gram(rows, own)
                extra[:] = damping * (gram.diagonal() + fit.l2)
                gram.flat[:: len(gram) + 1] += fit.l2 + extra
                root = _by_cholesky(gram if used.all() else gram[np.ix_(used, used)])
                if root is not None:
                    self.is_exact &= rows is x
                    break
            root = _by_qr(x, column, fit.l2 + extra, used) if root is None else root
            out[used, : root.shape[1]] = root

    def __call__(self, vectors: Array) -> Array:
        if self.roots is None:
            out = self.scales * vectors
        else:
            out = (self.roots @ (vectors[:, None] @ self.roots).swapaxes(1, 2))[..., 0]
        # Moving every class's θ alike changes no probability, so no smooth optimum needs it.
        return np.asarray(out - out.mean(axis=0) if self.is_plain and len(out) > 1 else out)


def price(fit: Fit) -> float:
    """Of a whole preconditioner, roughly, in products with the Hessian."""
    (rows, width), stored = fit.x.shape, max(cells(fit.x), 1)
    gram = (
        4 * stored**2 / rows if is_sparse(fit.x) else min(rows, _ROWS_A_COLUMN * width) * width**2
    )
    work = fit.loss.outputs() ** 0.5 * (gram + width**3 / 2) / 15
    return float(work / stored) if width <= _MOST_COLUMNS else np.inf


def _samples(x: Rows, weights: Array, coupled: bool) -> Iterator[tuple[Rows, Array]]:
    """Rows and weights for XᵀWX: first a sample by weight where that is cheaper, then all.

    Where the outputs are `coupled`, even all the rows give only a part of the Hessian.
    """
    wanted = x.shape[1] * (_ROWS_A_COLUMN // 20 if coupled else _ROWS_A_COLUMN)
    if (
        not is_sparse(x)
        and 3 * wanted < len(weights) > 2**16 / x.shape[1]
        and (each := weights.sum() / wanted) > 0
    ):
        draws = np.diff(np.floor(np.cumsum(weights) / each), prepend=0)
        chosen = np.flatnonzero(draws)
        yield x[chosen], np.maximum(weights[chosen], each)
    yield x, weights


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

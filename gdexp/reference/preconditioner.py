"""Newton's step by conjugate gradients, and their preconditioner.

That inverts as much of the Hessian as is affordable: all of it, XᵀWX + diag(l2) for each class of a
softmax, or only the diagonal.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import lapack

from gdexp.engine.arrays import EPS, Array, Mask, blocks
from gdexp.engine.products import weighted_gram
from gdexp.engine.rows import Rows, cells, dense, is_sparse, row_span
from gdexp.reference.budget import BLAS_SPEEDUP
from gdexp.reference.fit import Fit, Point

_MOST_COLUMNS = 1500
_MOST_PRODUCTS = 2000  # with the Hessian, for one step
_TRIFLE = 3e6  # operations, or a few milliseconds
_RIDGE = 1e-7  # This share of its diagonal lets Cholesky's method factor any Gram matrix.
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
        self.roots: Array | None = None  # R for each block, with RRᵀ its inverse
        if x.shape[1] > _MOST_COLUMNS or not whole:
            diagonal = weights.T @ fit.squares + fit.l2
            self.damping = damping * diagonal
            self.scales = self.free / np.where(diagonal > 0, diagonal, np.inf)
            return
        # A block for each class leaves the rest to conjugate gradients, which miss weak directions.
        joint_cost = _qr_cost(d.size, self.free.size) if u is not None else np.inf
        if joint_cost > _TRIFLE:
            is_sound = self._invert(fit, x, weights.T, fit.l2, damping, coupled=u is not None)
            if is_sound or not fit.budget.affords(joint_cost):
                return
        rows, l2 = _softmax_rows(x, d), np.tile(fit.l2, d.shape[1])
        self._invert(fit, rows, np.full((1, len(rows)), fit.weight), l2, damping, coupled=False)

    def _invert(
        self, fit: Fit, x: Rows, weights: Array, l2: Array, damping: float, coupled: bool
    ) -> bool:
        """A block for each row of `weights`. The answer is whether all were well-conditioned."""
        free, is_sound = self.free.reshape(len(weights), -1), True
        self.roots, self.is_exact = np.zeros((*free.shape, x.shape[1])), not coupled
        self.damping = np.zeros(self.free.shape)
        fit.budget.spend(price(fit) * cells(fit.x))
        for column, used, extra, out in zip(
            weights, free, self.damping.reshape(free.shape), self.roots, strict=True
        ):
            for rows, own in _samples(x, column, coupled):
                gram = weighted_gram(rows, own)
                extra[:] = damping * (gram.diagonal() + l2)
                gram.flat[:: len(gram) + 1] += l2 + extra
                root = _by_cholesky(gram if used.all() else gram[np.ix_(used, used)])
                if root is not None:
                    self.is_exact &= rows is x
                    break
            is_sound &= root is not None
            if root is None and fit.budget.affords(cost := _qr_cost(len(column), int(used.sum()))):
                fit.budget.spend(cost)
                root = _by_qr(x, column, l2 + extra, used)
            if root is None:
                ridge = np.diag(np.where(gram.diagonal() > 0, _RIDGE * gram.diagonal(), 1.0))
                root, self.is_exact = _by_cholesky((gram + ridge)[np.ix_(used, used)]), False
            assert root is not None
            out[used, : root.shape[1]] = root
        return is_sound

    def __call__(self, vectors: Array) -> Array:
        if self.roots is None:
            out = self.scales * vectors
        else:
            along = vectors.reshape(len(self.roots), 1, -1) @ self.roots
            out = (self.roots @ along.swapaxes(1, 2)).reshape(vectors.shape)
        # Moving every class's θ alike changes no probability, so no smooth optimum needs it.
        return np.asarray(out - out.mean(axis=0) if self.is_plain and len(out) > 1 else out)


def newton_direction(
    fit: Fit,
    point: Point,
    gradient: Array,
    inverse: Preconditioner,
    tolerance: float,
    floor: float = 0.0,
    most: float = np.inf,
) -> tuple[Array, bool]:
    """Newton's step by conjugate gradients, and whether they got there.

    They end at `tolerance` times the first residual, or once its square is down to `floor`,
    and give up after `most` products.
    """
    residual, step = -gradient * inverse.free, np.zeros_like(gradient)
    search = inverse(residual)
    if inverse.is_exact:
        return search, True
    d, u = fit.loss.curvature(point.slopes, fit.y)
    size = float(np.vdot(residual, search))
    enough = max(tolerance**2 * size, min(floor, 0.01 * size))
    for _ in range(int(min(most, _MOST_PRODUCTS))):
        if size <= enough:
            return step, True
        if fit.budget.is_spent:
            break
        product = fit.curved(d, u, search)
        if not inverse.is_plain:
            product = (product + inverse.damping * search) * inverse.free
        if (curvature := float(np.vdot(search, product))) <= 1e-14 * size:
            return step, True  # What is left is rounding, where J is flat.
        fit.budget.spend(0 if inverse.roots is None else inverse.roots.size)
        step += size / curvature * search
        residual -= size / curvature * product
        better = inverse(residual)
        size, last = float(np.vdot(residual, better)), size
        search = better + size / last * search
    return step, False


def price(fit: Fit) -> float:
    """Of a whole preconditioner, roughly, in products with the Hessian."""
    (rows, width), stored = fit.x.shape, max(cells(fit.x), 1)
    gram = (
        4 * stored**2 / rows if is_sparse(fit.x) else min(rows, _ROWS_A_COLUMN * width) * width**2
    )
    work = fit.loss.outputs() ** 0.5 * (gram + width**3 / 2) / BLAS_SPEEDUP
    return float(work / stored) if width <= _MOST_COLUMNS else np.inf


def _qr_cost(rows: int, columns: int) -> float:
    """With the SVD that follows it."""
    return (4 * rows + 20 * columns) * columns**2 / BLAS_SPEEDUP


def _softmax_rows(x: Rows, chances: Array) -> Array:
    """Rows whose Gram matrix is a softmax's whole Hessian: one for each row and class."""
    classes = chances.shape[1]
    mixing = chances[:, None, :] * (np.eye(classes) - 1)
    mixing -= np.eye(classes) * mixing.sum(axis=2, keepdims=True)  # 1 − p would cancel.
    rows = np.einsum("ik,ikl,ij->iklj", np.sqrt(chances), mixing, dense(x))
    return np.asarray(rows.reshape(chances.size, -1))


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
        weighted = dense(row_span(x, block))[:, used] * np.sqrt(weights[block])[:, None]
        upper = np.linalg.qr(np.vstack([upper, weighted]), mode="r")
    norms = np.linalg.norm(upper, axis=0)
    norms[norms == 0] = 1.0
    _, values, vectors = np.linalg.svd(upper / norms)
    kept = values > 1000 * EPS * values[0]
    return np.asarray((vectors[kept] / norms).T / values[kept])

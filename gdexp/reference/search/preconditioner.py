"""An approximate inverse of J's Hessian, for conjugate gradients.

It inverts as much as is affordable: the whole Hessian, one block for each class of a softmax, or
only the diagonal and the part that comes from the columns' means.
"""

from collections.abc import Iterator

import numpy as np

from gdexp.engine.arrays import EPS, Array, Mask
from gdexp.engine.loss import RowHessians
from gdexp.engine.products import weighted_gram
from gdexp.engine.rows import Rows, cells, dense, is_sparse, row_span
from gdexp.reference.budget import BLAS_SPEEDUP
from gdexp.reference.decompositions import cholesky, merged_triangle, qr_triangle, scaled_svd
from gdexp.reference.search.risk import Risk

_MOST_COLUMNS = 1500  # Beyond, a factorization costs more than the products that it saves.
_TRIFLE = 3e6  # operations, or a few milliseconds
_MOST_CONDITION = 1e11  # Cholesky's method then leaves about five digits, which is enough here.
_RANK_ROUNDING = 1000 * EPS  # of the largest singular value
_SAFE_RIDGE = 1e-7  # This share of its diagonal lets Cholesky's method factor any Gram matrix.
_ROWS_A_COLUMN = 100  # A sample of so many estimates a Hessian to about a fifth.
_ROWS_A_COLUMN_OF_A_BLOCK = 5  # One class's block is only a part of the Hessian, so fewer do.
_LEAST_CELLS_TO_SAMPLE = 2**16
_LEAST_VARIANCE = 1e-3  # of a column's mean square. An intercept has none, which has no inverse.


class Preconditioner:
    def __init__(
        self,
        risk: Risk,
        hessians: RowHessians,
        free: Mask | None = None,
        ridge: float = 0.0,
        only_diagonal: bool = False,
    ) -> None:
        """For the `free` parameters alone. `ridge` adds that share of the Hessian's diagonal."""
        x, outputs = risk.x, risk.loss.outputs()
        self.hessians = hessians
        self.is_restricted = free is not None or ridge > 0
        self.is_exact = False  # whether it is the very inverse, so that no iteration is needed
        self.free = np.ones((outputs, x.shape[1]), bool) if free is None else free
        # Moving every class's θ alike changes no probability. In these columns no step needs it.
        is_unpenalized = (risk.penalty.l1 == 0) & (risk.penalty.l2 == 0)
        self._is_shift_idle = self.free.all(axis=0) & (is_unpenalized | (not self.is_restricted))
        self.roots: Array | None = None  # R for each block, where RRᵀ is the block's inverse
        if x.shape[1] > _MOST_COLUMNS or only_diagonal:
            self._invert_diagonal(risk, ridge)
            return
        # A block for each class leaves the rest to conjugate gradients, which miss weak directions.
        # So the classes are inverted jointly where that is a trifle, or the blocks are singular.
        joint_cost = _qr_cost(hessians.diagonal.size, self.free.size) if outputs > 1 else np.inf
        if joint_cost > _TRIFLE:
            weights = risk.per_row * risk.weights.times(hessians.own).T
            is_sound = self._invert_blocks(risk, x, weights, risk.penalty.l2, ridge)
            if is_sound or not risk.budget.affords(joint_cost):
                return
        rows, l2 = _softmax_rows(x, hessians.diagonal), np.tile(risk.penalty.l2, outputs)
        weights = risk.weights.times(np.full((len(risk.y), outputs), risk.per_row))
        self._invert_blocks(risk, rows, weights.reshape(1, -1), l2, ridge)

    def _invert_diagonal(self, risk: Risk, ridge: float) -> None:
        """Take the columns to be uncorrelated, so that the Hessian is diag(variances) + mmᵀ.

        m holds the columns' means. Sparse columns cannot be centred, and without m conjugate
        gradients would take about twice the products. Sherman and Morrison give the inverse.
        """
        curvatures = self.hessians.own
        sums, squares = risk.column_sums(curvatures)
        total = risk.per_row * risk.weights.times(curvatures).sum(axis=0)[:, None]
        means = sums / np.sqrt(np.where(total > 0, total, np.inf))
        self.ridge = ridge * (squares + risk.penalty.l2)
        diagonal = np.maximum(squares - means**2, _LEAST_VARIANCE * squares) + risk.penalty.l2
        self._scales = self.free / np.where(diagonal > 0, diagonal, np.inf)
        scaled = self._scales * means
        self._of_means = scaled / np.sqrt(1 + np.einsum("ij,ij->i", scaled, means))[:, None]

    def _invert_blocks(self, risk: Risk, x: Rows, weights: Array, l2: Array, ridge: float) -> bool:
        """Invert XᵀWX + diag(l2) for each row of `weights`. Tell if all were well-conditioned."""
        free, is_sound, is_one_block = self.free.reshape(len(weights), -1), True, len(weights) == 1
        self.roots, self.is_exact = np.zeros((*free.shape, x.shape[1])), is_one_block
        self.ridge = np.zeros(self.free.shape)
        risk.budget.spend(price(risk) * cells(risk.x))
        for own, used, extra, out in zip(
            weights, free, self.ridge.reshape(free.shape), self.roots, strict=True
        ):
            for rows, sampled in _samples(x, own, is_one_block):
                gram = weighted_gram(rows, sampled)
                extra[:] = ridge * (gram.diagonal() + l2)
                gram.flat[:: len(gram) + 1] += l2 + extra
                if (root := _by_cholesky(gram, used)) is not None:
                    self.is_exact &= rows is x
                    break
            is_sound &= root is not None
            if root is None and risk.budget.affords(cost := _qr_cost(len(own), int(used.sum()))):
                risk.budget.spend(cost)
                root = _by_qr(x, own, l2 + extra, used)
            if root is None:
                safe = np.where(gram.diagonal() > 0, _SAFE_RIDGE * gram.diagonal(), 1.0)
                root, self.is_exact = _by_cholesky(gram + np.diag(safe), used), False
            if root is None:  # Only a Hessian that has overflowed gets here.
                root = np.full((int(used.sum()), 1), np.nan)
            out[used, : root.shape[1]] = root
        return is_sound

    def __call__(self, vectors: Array) -> Array:
        if self.roots is None:
            out = self._scales * vectors
            out -= self._of_means * (self._of_means[:, None] @ vectors[:, :, None])[:, 0]
        else:
            along = vectors.reshape(len(self.roots), 1, -1) @ self.roots
            out = (self.roots @ along.swapaxes(1, 2)).reshape(vectors.shape)
        return np.asarray(out if len(out) == 1 else out - self._is_shift_idle * out.mean(axis=0))


def spans_every_direction(x: Rows) -> bool:
    """Whether the rows clearly have full column rank. It is False where that is dear to tell."""
    if x.shape[1] > min(_MOST_COLUMNS, x.shape[0]):
        return False
    return cholesky(weighted_gram(x, np.ones(x.shape[0])), _MOST_CONDITION) is not None


def price(risk: Risk) -> float:
    """Roughly what a whole preconditioner costs, counted in products with the Hessian."""
    (rows, width), stored = risk.x.shape, max(cells(risk.x), 1)
    sampled = min(rows, _ROWS_A_COLUMN * width)
    gram = 4 * stored**2 / rows if is_sparse(risk.x) else sampled * width**2
    work = risk.loss.outputs() ** 0.5 * (gram + width**3 / 2) / BLAS_SPEEDUP
    return float(work / stored) if width <= _MOST_COLUMNS else np.inf


def _qr_cost(rows: int, columns: int) -> float:
    """Rough operations for a QR decomposition and the SVD that follows it."""
    return (4 * rows + 20 * columns) * columns**2 / BLAS_SPEEDUP


def _softmax_rows(x: Rows, probabilities: Array) -> Array:
    """Rows whose Gram matrix is a softmax's whole Hessian: one for each row and class."""
    classes = probabilities.shape[1]
    mixing = probabilities[:, None, :] * (np.eye(classes) - 1)
    mixing -= np.eye(classes) * mixing.sum(axis=2, keepdims=True)  # 1 − p would cancel.
    rows = np.einsum("ik,ikl,ij->iklj", np.sqrt(probabilities), mixing, dense(x))
    return np.asarray(rows.reshape(probabilities.size, -1))


def _samples(x: Rows, weights: Array, is_whole_hessian: bool) -> Iterator[tuple[Rows, Array]]:
    """Rows and weights for XᵀWX: first a sample by weight where that is cheaper, then all."""
    wanted = x.shape[1] * (_ROWS_A_COLUMN if is_whole_hessian else _ROWS_A_COLUMN_OF_A_BLOCK)
    if is_whole_hessian:  # A larger sample saves products, so it may cost a part of one.
        wanted = max(wanted, len(weights) // x.shape[1])
    is_worthwhile = len(weights) > max(3 * wanted, _LEAST_CELLS_TO_SAMPLE / x.shape[1])
    if is_worthwhile and not is_sparse(x) and (totals := np.cumsum(weights))[-1] > 0:
        each = totals[-1] / wanted
        chosen = np.searchsorted(totals, each * (np.arange(wanted) + 0.5))
        chosen = chosen[np.diff(chosen, prepend=-1) > 0]
        yield x[chosen], np.maximum(weights[chosen], each)
    yield x, weights


def _by_cholesky(gram: Array, used: Mask) -> Array | None:
    """R, where RRᵀ is the inverse in the `used` columns, unless they are ill-conditioned."""
    found = cholesky(gram if used.all() else gram[np.ix_(used, used)], _MOST_CONDITION)
    return found.inverse_root if found else None


def _by_qr(x: Rows, weights: Array, diagonal: Array, used: Mask) -> Array | None:
    """The same within the numerical rank, from the rows themselves."""

    def weighted(block: slice) -> Array:
        return np.asarray(dense(row_span(x, block))[:, used] * np.sqrt(weights[block])[:, None])

    of_rows = qr_triangle(weighted, slice(0, x.shape[0]), int(used.sum()))
    if not np.isfinite(of_rows).all():
        return None
    values, vectors, norms = scaled_svd(merged_triangle([of_rows, np.diag(diagonal[used] ** 0.5)]))
    kept = values > _RANK_ROUNDING * values[0]
    return np.asarray((vectors[kept] / norms).T / values[kept])

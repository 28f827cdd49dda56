"""The matrix computations that several solvers share."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal, lapack

from gdexp.engine.arrays import Array, blocks

_QR_BLOCK_CELLS = 2**17  # A block of this size stays in the cache.
_MOST_LANCZOS_STEPS = 300


class Cholesky(NamedTuple):
    root: Array  # rootᵀ·root is the matrix
    inverse_root: Array  # inverse_root·inverse_rootᵀ is its inverse
    condition: float  # about its condition number, once it is scaled to a unit diagonal


def cholesky(gram: Array, most_condition: float) -> Cholesky | None:
    """The fast way to factor XᵀX. None where squaring X has cost too many digits.

    The slow way that keeps them is `qr_triangle`, followed by `scaled_svd`.
    """
    if not len(gram):
        return Cholesky(gram, gram, 0.0)
    root, failed = lapack.dpotrf(gram)
    if failed:
        return None
    inverse = lapack.dtrtri(root)[0]
    condition = float(np.einsum("ij,ij->i", inverse, inverse) @ np.diag(gram))
    return Cholesky(root, inverse, condition) if condition < most_condition else None


def qr_triangle(rows_of: Callable[[slice], Array], span: slice, columns: int) -> Array:
    """R of the QR decomposition of a span of rows, which are asked for a block at a time."""
    triangle = np.empty((0, columns))
    for block in blocks(span, max(4 * columns, _QR_BLOCK_CELLS // columns)):
        triangle = merged_triangle([triangle, rows_of(block)])
    return triangle


def merged_triangle(parts: Iterable[Array]) -> Array:
    """R of the rows of all these parts together."""
    return np.asarray(np.linalg.qr(np.vstack(list(parts)), mode="r"))


def scaled_svd(triangle: Array) -> tuple[Array, Array, Array]:
    """Singular values and right vectors once each column has the norm 1, and the former norms."""
    norms = np.linalg.norm(triangle, axis=0)
    norms[norms == 0] = 1.0
    _, values, vectors = np.linalg.svd(triangle / norms)
    return values, vectors, norms


def largest_eigenvalue(times: Callable[[Array], Array], size: int, tolerance: float) -> float:
    """The greatest size of a symmetric matrix's eigenvalues, by Lanczos's method.

    The matrix is known by its product with a vector. The answer is NaN if a product is not finite.
    ARPACK would fail on those, and on products that are only differences of a gradient.
    """
    vector = np.random.default_rng(0).standard_normal(size)
    vector, previous = vector / np.linalg.norm(vector), np.zeros(size)
    diagonal, beside, unit = [], [0.0], 0.0
    for _ in range(min(size, _MOST_LANCZOS_STEPS)):
        product = times(vector)
        unit = unit or float(np.abs(product).max()) or 1.0  # In this unit, no square overflows.
        product = product / unit - beside[-1] * previous
        diagonal.append(float(product @ vector))
        product -= diagonal[-1] * vector
        if not math.isfinite(rest := float(np.linalg.norm(product))):
            return math.nan
        values, vectors = eigh_tridiagonal(np.array(diagonal), np.array(beside[1:]))
        top = np.abs(values).argmax()
        if rest * abs(vectors[-1, top]) <= tolerance * abs(values[top]):
            break
        beside.append(rest)
        previous, vector = vector, product / rest
    return unit * abs(float(values[top]))

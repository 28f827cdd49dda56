"""A square root of XᵀX + penalty that keeps the digits, whatever the shape and rank of X.

Where rows have weights, X stands for the rows times the roots of their weights.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from gdexp.engine.arrays import EPS, Array, Mask
from gdexp.engine.coordinates import Coordinates
from gdexp.engine.design import Design
from gdexp.engine.rows import dense, row_span
from gdexp.engine.threads import in_parallel, over_rows, spans
from gdexp.reference.decompositions import cholesky, merged_triangle, qr_triangle, scaled_svd

# Past this many columns, and with fewer rows than columns, no columns × columns matrix is formed.
WIDE = 1000
# Columns are dependent if they differ by no more than this many roundings of their values.
_ROUNDINGS = 16
# QR fills sparse rows, and takes rows × columns² operations. This many take about half a second.
_MOST_SPARSE_QR = 2e9
# A solve with this relative error gains seven digits in each round of refinement.
_REFINABLE_ERROR = 1e-7


@dataclass(frozen=True)
class Factor:
    """M = XᵀX + diag(penalty) in `coordinates`, within its numerical rank."""

    coordinates: Coordinates
    penalty: Array
    root: Array  # rootᵀ·root = M, but without the penalty if `penalty_apart`
    inverse_root: Array  # inverse_root·inverse_rootᵀ = M⁺
    error: float  # a bound on the relative error of `solve`
    penalty_apart: bool = False
    null: Array | None = None  # a basis of M's null space, one in each row, unless X is wide

    @property
    def unique(self) -> bool:
        return self.penalty_apart or len(self.root) == len(self.penalty)

    def solve(self, vector: Array) -> Array:
        return self.inverse_root @ (vector @ self.inverse_root)


def is_wide(design: Design) -> bool:
    return design.size > max(design.count, WIDE)


def factorize(design: Design, ridge: float) -> Factor:
    """Factor XᵀX plus `ridge` for each slope in the optimizer's coordinates."""
    coordinates = design.standard
    if is_wide(design) and ridge:
        # A penalty that is equal in every direction needs only the span of the rows.
        coordinates = replace(coordinates, scale=design.coordinates.scale)
    slopes = ridge * (design.coordinates.scale / coordinates.scale) ** 2 if ridge else 0.0
    penalty = np.zeros(design.size)
    penalty[coordinates.first_feature :] = slopes
    if is_wide(design):
        return _by_rows(design, coordinates, penalty, ridge)
    too_dear = design.sparse and design.count * design.size**2 > _MOST_SPARSE_QR
    return _by_cholesky(design, penalty) or (_by_eigh if too_dear else _by_qr)(design, penalty)


def _by_cholesky(design: Design, penalty: Array) -> Factor | None:
    """The fast way, where squaring the condition number leaves enough digits to refine."""
    rounding = EPS * design.size
    found = cholesky(design.standard_gram[0] + np.diag(penalty), _REFINABLE_ERROR / rounding)
    if not found:
        return None
    error = rounding * found.condition
    return Factor(design.standard, penalty, found.root, found.inverse_root, error)


def _by_qr(design: Design, penalty: Array) -> Factor:
    coordinates = design.standard

    def weighted(block: slice) -> Array:
        rows = dense(coordinates.rows(row_span(design.x, block)))
        return design.weights.of_rows(block).times(rows, power=0.5)

    parts = over_rows(
        lambda span: qr_triangle(weighted, span, design.size), design.count, design.size
    )
    values, vectors, norms = scaled_svd(merged_triangle([*parts, np.diag(np.sqrt(penalty))]))
    kept = _within_rank(values, vectors, _noise(design, coordinates) / norms)
    return _from_singular_pairs(design, penalty, values, vectors, norms, kept)


def _by_eigh(design: Design, penalty: Array) -> Factor:
    """This squares the condition number, so columns that agree to seven digits count as one."""
    normal = design.standard_gram[0] + np.diag(penalty)
    norms = np.sqrt(np.diag(normal))
    norms[norms == 0] = 1.0
    squares, vectors = np.linalg.eigh(normal / norms / norms[:, None])
    squares, vectors = squares[::-1], vectors.T[::-1]
    kept = squares > EPS * design.size * squares[0]
    return _from_singular_pairs(design, penalty, np.sqrt(np.abs(squares)), vectors, norms, kept)


def _from_singular_pairs(
    design: Design, penalty: Array, values: Array, vectors: Array, norms: Array, kept: Mask
) -> Factor:
    """They are those of the design with its columns divided by their `norms`."""
    values, vectors, null = values[kept], vectors[kept], vectors[~kept] / norms
    root, inverse = values[:, None] * vectors * norms, (vectors / norms).T / values
    return Factor(design.standard, penalty, root, inverse, _error(values, design.size), null=null)


def _by_rows(design: Design, coordinates: Coordinates, penalty: Array, ridge: float) -> Factor:
    values, vectors = singular_pairs(design.weights.times(design.rows_in(coordinates), power=0.5))
    if not (kept := _within_rank(values, vectors, _noise(design, coordinates))).all():
        values, vectors = values[kept], vectors[kept]
    inverse = vectors.T / np.sqrt(values**2 + ridge)
    # The intercept is orthogonal to centred columns, so its penalty can be taken out again.
    inverse[: coordinates.first_feature] *= np.sqrt(1 + ridge / design.count)
    vectors *= values[:, None]
    error = _error(values, design.size) * float(values[0] / values[-1])
    return Factor(coordinates, penalty, vectors, inverse, error, penalty_apart=ridge > 0)


def singular_pairs(matrix: Array) -> tuple[Array, Array]:
    """Singular values, falling, and right singular vectors of a matrix that is not tall."""
    parts = [matrix[:, span] for span in spans(matrix.shape[1], matrix.size, most=4)]
    squares, left = np.linalg.eigh(sum(in_parallel(lambda part: part @ part.T, parts)))
    # Squaring costs digits. More are given up where a true SVD would take many seconds.
    if squares[0] > (1e-6 if len(matrix) <= WIDE else 1e-10) * squares[-1]:
        values = np.sqrt(squares[::-1])
        rotation, vectors = (left[:, ::-1] / values).T, np.empty(matrix.shape)
        over_rows(
            lambda span: np.matmul(rotation, matrix[:, span], out=vectors[:, span]), *matrix.T.shape
        )
        return values, vectors
    vectors, values, _ = np.linalg.svd(matrix.T, full_matrices=False)
    return values, vectors.T


def _noise(design: Design, coordinates: Coordinates) -> Array:
    """The norm that each column had before centring, which sets the size of its roundings."""
    norms = np.hypot(design.standard.center, design.standard.scale) / coordinates.scale
    return np.concatenate([np.ones(coordinates.first_feature), norms]) * math.sqrt(design.count)


def _within_rank(values: Array, vectors: Array, noise: Array) -> Mask:
    rounding = np.sqrt(np.einsum("ij,ij,j->i", vectors, vectors, noise**2))
    return np.asarray(values > _ROUNDINGS * EPS * np.maximum(values[0], rounding))


def _error(values: Array, size: int) -> float:
    return EPS * size * float(values[0] / values[-1])

"""The matrix that bounds a linear model's Hessian, with its factor and its spectrum."""

import numpy as np

from gdexp.engine.arrays import EPS, Array
from gdexp.engine.design import Design
from gdexp.engine.problem import Curvature
from gdexp.engine.rows import Rows
from gdexp.reference.decompositions import largest_eigenvalue
from gdexp.reference.factor import Factor, factorize, is_wide, singular_pairs
from gdexp.timing import Shared, once

LARGEST_SPECTRUM = 2000  # A full spectrum of higher rank would cost more than most runs.
_WIDEST_SPARSE_FACTOR = 500  # Beyond, a dense factor would cost more than the sparse rows' steps.
_LANCZOS_TOLERANCE = 1e-6  # of the residual. The eigenvalue is right to about its square.


class HessianBound(Shared):
    """`scale`·XᵀWX + diag(l2), in the optimizer's coordinates and for one output's parameters.

    For least squares it is the Hessian itself. For a loss without a bound on its curvature it is
    only a typical Hessian, which still tells the data's rank and conditioning.
    """

    def __init__(self, design: Design, scale: float, l2: Array) -> None:
        super().__init__()
        self.design, self.scale, self.l2 = design, scale, l2

    @property
    def can_factor(self) -> bool:
        """Whether `factor`, and all that needs it, is affordable."""
        return not self.design.sparse or self.design.size <= _WIDEST_SPARSE_FACTOR

    @once
    def factor(self) -> Factor:
        """The factor of this matrix divided by its `scale`, which is worked out on z-scores."""
        return factorize(self.design, float(self.l2.max()) / self.scale)

    @once
    def root(self) -> Array:
        """A square root of the matrix."""
        root, working = self.factor.root, self.factor.coordinates
        if not self.design.standardize:
            root = working.gradient_to_user(root) * working.y_scale
        return np.asarray(root * np.sqrt(self.scale))

    @property
    def root_is_orthogonal(self) -> bool:
        """A wide design is factored by its SVD, so on z-scores the root's rows are eigenvectors."""
        return is_wide(self.design) and self.design.standardize

    @once
    def spectrum(self) -> Curvature:
        design = self.design
        if not self.can_factor:
            weights = design.weights.times(np.full(design.count, self.scale))
            return _largest(design.matrix[0], weights, self.l2)
        factor = self.factor
        if factor.penalty_apart or (factor.unique and design.size > LARGEST_SPECTRUM):
            return _largest(self.root, 1.0, self.l2 * factor.penalty_apart)
        if self.root_is_orthogonal:
            values = np.linalg.norm(self.root, axis=1)
            vectors = self.root / values[:, None]
        else:
            values, vectors = singular_pairs(self.root)
        squares = np.maximum(values, EPS**2 * values[0]) ** 2
        return Curvature(float(squares[0]), squares, vectors)

    def without_null_part(self, steps: Array) -> Array:
        """Take out of each change of θ, one in each row, the part that changes no score."""
        if (null := self._null_space) is not None:
            return steps - (steps @ null) @ null.T
        vectors = self.spectrum.vectors
        return steps if vectors is None else (steps @ vectors.T) @ vectors

    @once
    def _null_space(self) -> Array | None:
        """An orthonormal basis of the changes in θ that change no score, one in each column.

        It is found on z-scores. In raw units, a large offset would make the spectrum mistake a
        weak direction for one of these.
        """
        null, working = self.factor.null, self.factor.coordinates
        if null is None:
            return None
        return np.linalg.qr((null if self.design.standardize else working.step_to_user(null)).T)[0]


def _largest(rows: Rows, weights: Array | float, diagonal: Array) -> Curvature:
    """Only the largest eigenvalue of XᵀWX + diag(diagonal)."""

    def times(vector: Array) -> Array:
        return np.asarray((weights * (rows @ vector)) @ rows + diagonal * vector)

    return Curvature(largest_eigenvalue(times, len(diagonal), _LANCZOS_TOLERANCE))

"""What least squares and logistic regression share: rows, a penalty and the curvature."""

import numpy as np

from gdexp.engine.arrays import EPS, Array
from gdexp.engine.design import Coordinates, Design
from gdexp.engine.matrices import Dense, Matrix
from gdexp.engine.models import Linear, Model, Penalty
from gdexp.engine.problem import Curvature, Problem
from gdexp.engine.timing import once
from gdexp.objectives.base import DataLoss
from gdexp.reference.factor import Factor, factorize, is_wide, singular_pairs

# A full spectrum of higher rank would cost more than most runs.
LARGEST_SPECTRUM = 2000


class LinearProblem(Problem):
    """A loss of θᵀx over rows, plus (l2/2)‖θ‖² without the intercept."""

    curvature_is_bound = True

    def __init__(self, design: Design, objective: DataLoss) -> None:
        super().__init__()
        self.design, self.l2, self.summed = design, objective.l2, objective.reduction == "sum"
        self.row_loss = objective.row_loss()
        self.max_curvature = self.row_loss.max_curvature
        self.size, self.count = design.size, design.count
        self.weight = 1.0 if self.summed else 1 / design.count
        self.penalty = np.full(self.size, self.l2)
        self.penalty[: int(design.intercept)] = 0.0

    @property
    def coordinates(self) -> Coordinates:
        return self.design.coordinates

    @once
    def factor(self) -> Factor:
        return factorize(self.design, self.l2 / (self.weight * self.max_curvature))

    @once
    def root(self) -> Array:
        """A square root of the Hessian, or of its upper bound, in the optimizer's coordinates."""
        root, working = self.factor.root, self.factor.coordinates
        if not self.design.standardize:
            root = working.gradient_to_user(root) * working.y_scale
        return np.asarray(root * np.sqrt(self.weight * self.max_curvature))

    @once
    def spectrum(self) -> Curvature:
        factor = self.factor
        if factor.penalty_apart or (factor.unique and self.size > LARGEST_SPECTRUM):
            return Curvature(self._largest_eigenvalue())
        if self._rows_are_eigenvectors:
            values = np.linalg.norm(self.root, axis=1)
            vectors = self.root / values[:, None]
        else:
            values, vectors = singular_pairs(self.root)
        squares = np.maximum(values, EPS**2 * values[0]) ** 2
        return Curvature(float(squares[0]), squares, vectors)

    @property
    def _rows_are_eigenvectors(self) -> bool:
        """A wide design is factored by its SVD, which may be in the optimizer's coordinates."""
        return is_wide(self.design) and self.design.standardize

    def _largest_eigenvalue(self) -> float:
        from scipy.sparse.linalg import LinearOperator, eigsh

        def times(vector: Array) -> Array:
            apart = self.penalty * vector * self.factor.penalty_apart
            return np.asarray((self.root @ vector) @ self.root + apart)

        hessian = LinearOperator((self.size, self.size), times, dtype=float)
        start = np.random.default_rng(0).standard_normal(self.size)
        return float(eigsh(hessian, 1, v0=start, tol=1e-9, return_eigenvectors=False)[0])

    def curvature(self, start: Array) -> Curvature:
        return self.spectrum

    @once
    def longest_row(self) -> float:
        """max‖x‖²."""
        rows, _ = self.design.matrix
        return float(np.einsum("ij,ij->i", rows, rows).max())

    def row_curvature(self, start: Array) -> float:
        return self.weight * self.count * self.max_curvature * self.longest_row + self.l2

    @once
    def columns(self) -> tuple[Matrix, Array]:
        columns = np.ascontiguousarray(self.design.matrix[0].T)
        squares = np.einsum("ij,ij->i", columns, columns)
        return Dense(columns), self.weight * self.max_curvature * squares + self.penalty

    def model(self, by_rows: bool) -> Model:
        rows, targets = self.design.matrix
        penalty = Penalty(self.penalty)
        return Linear(self.row_loss, Dense(rows), targets, penalty, self.weight * self.count)

    def identifiable(self, step: Array) -> Array:
        """The part of a change in θ that changes the loss."""
        if self.factor.unique:
            return step
        assert self.spectrum.vectors is not None
        return (self.spectrum.vectors @ step) @ self.spectrum.vectors

    def from_optimum(self, theta: Array) -> Array:
        return self.identifiable(super().from_optimum(theta))

    def scores(self, theta: Array, loss: float) -> dict[str, float]:
        scores = self.test_scores(theta, self.design.x, self.design.y)
        return {name: value for name, value in scores.items() if name != "loss"}

    @property
    def notices(self) -> list[str]:
        if self.factor.unique:
            return []
        return [
            f"θ is not unique: dependent columns leave a rank of {len(self.factor.root):,} "
            f"in {self.size:,}. The loss and the fitted values are unique."
        ]

    def predictions(self, theta: Array, x: Array) -> Array:
        lead = self.coordinates.lead
        return np.asarray(x @ theta[lead:] + theta[:lead].sum())

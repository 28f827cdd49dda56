"""What least squares and logistic regression share: rows, a penalty and the curvature."""

from abc import abstractmethod

import numpy as np

from gdexp.core.compute import EPS, Array, once
from gdexp.core.design import Coordinates, Design
from gdexp.core.factor import Factor, factorize, is_wide, singular_pairs
from gdexp.core.oracles import Gram, LogLoss, Oracle, Rows, SquaredError
from gdexp.core.problem import Curvature, Problem
from gdexp.settings.objectives import DataLoss

# A full spectrum of higher rank would cost more than most runs.
LARGEST_SPECTRUM = 2000
FACTORING = {"standard", "standard_gram", "factor"}


class LinearProblem(Problem):
    """A loss of θᵀx over rows, plus (l2/2)‖θ‖² without the intercept."""

    curvature_is_bound = True
    loss: SquaredError | LogLoss
    bend: float  # the greatest second derivative of the loss of one row

    def __init__(self, design: Design, objective: DataLoss) -> None:
        super().__init__()
        self.design, self.l2, self.summed = design, objective.l2, objective.reduction == "sum"
        self.size, self.count = design.size, design.count
        self.weight = 1.0 if self.summed else 1 / design.count
        self.penalty = np.full(self.size, self.l2)
        self.penalty[: int(design.intercept)] = 0.0

    @property
    def coordinates(self) -> Coordinates:
        return self.design.coordinates

    @once
    def factor(self) -> Factor:
        return factorize(self.design, self.l2 / (self.weight * self.bend))

    @once
    def root(self) -> Array:
        """A square root of the Hessian, or of its upper bound, in the optimizer's coordinates."""
        root, working = self.factor.root, self.factor.coordinates
        if not self.design.standardize:
            root = working.gradient_to_user(root) * working.y_scale
        return np.asarray(root * np.sqrt(self.weight * self.bend))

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

    def row_curvature(self, start: Array, batch: int) -> float:
        if self.summed:
            return batch * (self.bend * self.longest_row + self.l2 / self.count)
        return self.bend * self.longest_row + self.l2

    def oracle(self, sampled: bool) -> Oracle:
        return Rows(self.loss, *self.design.matrix, self.penalty, self.summed)

    def identifiable(self, step: Array) -> Array:
        """The part of a change in θ that changes the loss."""
        if self.factor.unique:
            return step
        assert self.spectrum.vectors is not None
        return (self.spectrum.vectors @ step) @ self.spectrum.vectors

    def from_optimum(self, theta: Array) -> Array:
        return self.identifiable(super().from_optimum(theta))

    def preparation_seconds(self, sampled: bool, uses_curvature: bool) -> float:
        steps = {"coordinates", "standard"} if self.design.standardize else set()
        if isinstance(self.oracle(sampled), Gram):
            steps |= {"gram", "standard_gram"} if self.design.standardize else {"gram"}
        else:
            steps |= {"matrix"}
        if uses_curvature:
            steps |= {"longest_row"} if sampled else {*FACTORING, "root", "spectrum"}
        return self._seconds(steps)

    def _seconds(self, steps: set[str]) -> float:
        seconds = self.design.seconds | self.seconds
        return sum(seconds.get(step, 0.0) for step in steps)

    @abstractmethod
    def quality(self, theta: Array, x: Array, y: Array) -> dict[str, float]:
        """The mean loss without the penalty, and a score, of a θ in the user's units."""

    def training_score(self, theta: Array, loss: float) -> dict[str, float]:
        """The score on the rows that were fitted, given the loss there."""
        scores = self.quality(theta, self.design.x, self.design.y)
        return {name: value for name, value in scores.items() if name != "loss"}

    def predictions(self, theta: Array, x: Array) -> Array:
        lead = self.coordinates.lead
        return np.asarray(x @ theta[lead:] + theta[:lead].sum())

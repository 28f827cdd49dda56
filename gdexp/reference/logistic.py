"""Logistic regression: the log loss of two classes."""

import numpy as np

from gdexp.engine.arrays import EPS, Array, blocks
from gdexp.engine.design import Design
from gdexp.engine.problem import Curvature
from gdexp.engine.timing import once
from gdexp.objectives.base import DataLoss
from gdexp.objectives.sigmoid import sigmoid, softplus
from gdexp.reference.linear import LinearProblem
from gdexp.reference.newton import logistic_optimum, weighted_gram


class LogisticProblem(LinearProblem):
    """Targets are 0 and 1."""

    def __init__(self, design: Design, objective: DataLoss) -> None:
        super().__init__(design, objective)
        self.bounded_gradient = not self.l2
        self.scoring_cost = self.count * (self.size + 40)
        self.rounding = 1e-13 / float(np.sqrt(self.longest_row))
        self.signs = 1 - 2 * design.y  # A row's loss is softplus(sign·θᵀx).
        self.unbounded = self.optimum is None

    @once
    def _optimum(self) -> Array | None:
        theta = logistic_optimum(self.design, self.factor)
        if theta is None:
            return None
        if not self.design.standardize:
            theta = self.factor.coordinates.to_user(theta)
        return self.identifiable(theta)

    @property
    def optimum(self) -> Array | None:
        return self._optimum

    @once
    def _at_optimum(self) -> tuple[Array, Array, float]:
        """Each row's exponent and error probability at θ*, and J*."""
        assert self.optimum is not None
        exponents = self.signs * (self.design.matrix[0] @ self.optimum)
        loss = self.weight * softplus(exponents).sum() + self.optimum**2 @ self.penalty / 2
        return exponents, sigmoid(exponents), float(loss)

    @property
    def optimal_loss(self) -> float:
        return 0.0 if self.optimum is None else self._at_optimum[2]

    def gap(self, thetas: Array) -> Array:
        errors = thetas if self.optimum is None else thetas - self.optimum
        rows, total = self.design.matrix[0], np.zeros(len(thetas))
        for block in blocks(slice(0, self.count), max(64, 2**15 // len(thetas))):
            shifts = errors @ rows[block].T
            shifts *= self.signs[block]
            total += self._row_excess(shifts, block).sum(axis=1)
        return np.asarray(self.weight * total + errors**2 @ self.penalty / 2)

    def _row_excess(self, shifts: Array, block: slice) -> Array:
        if self.optimum is None:
            return softplus(shifts)
        # Each row's rise above its tangent at θ*. The tangents add up to nothing there, and
        # what is left has no terms to cancel.
        exponents, error_probability = self._at_optimum[0][block], self._at_optimum[1][block]
        if np.abs(shifts).max() < 10:
            rise = np.log1p(error_probability * np.expm1(shifts))
        else:
            near = np.log1p(error_probability * np.expm1(np.clip(shifts, -10, 10)))
            far = softplus(exponents + shifts) - softplus(exponents)
            rise = np.where(np.abs(shifts) < 10, near, far)
        return np.asarray(np.maximum(rise - error_probability * shifts, 0))

    def hessian(self, theta: Array) -> Array:
        rows = self.design.matrix[0]
        scores = rows @ theta
        weights = self.weight * sigmoid(scores) * sigmoid(-scores)
        return weighted_gram(rows, weights) + np.diag(self.penalty)

    @once
    def _spectrum_at_optimum(self) -> Curvature:
        if self.optimum is None or self.spectrum.vectors is None:
            return Curvature(self.spectrum.largest)
        basis, error_probability = self.spectrum.vectors, self._at_optimum[1]
        rows = self.design.matrix[0] @ basis.T
        rows *= np.sqrt(self.weight * error_probability * (1 - error_probability))[:, None]
        values, vectors = np.linalg.eigh(rows.T @ rows + (basis * self.penalty) @ basis.T)
        values = np.maximum(values[::-1], EPS * values[-1])
        return Curvature(float(values[0]), values, vectors[:, ::-1].T @ basis)

    def optimum_curvature(self, start: Array) -> Curvature:
        return self._spectrum_at_optimum

    def test_scores(self, theta: Array, x: Array, y: Array) -> dict[str, float]:
        margins = self.predictions(theta, x)
        loss = float(softplus((1 - 2 * y) * margins).mean())
        return {"loss": loss, "accuracy": float(np.mean((margins >= 0) == y))}

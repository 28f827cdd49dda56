"""Least squares on a dense table, where the optimum and every gap have a closed form."""

import math

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.design import Design
from gdexp.engine.models import Model, Quadratic
from gdexp.objectives.row_loss import RowLoss
from gdexp.reference.exact import refine
from gdexp.reference.factor import is_wide
from gdexp.reference.glm import GLMProblem
from gdexp.reference.linear import LinearProblem, Reference
from gdexp.reference.noise import Noise
from gdexp.timing import Stopwatch, once

# Estimating the noise costs the square of the parameters for each row. Thousands of rows give it to
# a few percent, and small problems can afford more.
_MOST_NOISE_PARAMETERS, _LEAST_NOISE_ROWS, _NOISE_OPERATIONS = 1000, 5000, 10**7


class LeastSquaresProblem(LinearProblem):
    def __init__(self, design: Design, objective: RowLoss) -> None:
        super().__init__(design, objective)
        self.gap_cost = min(self.count, self.size) * self.size

    @once
    def reference(self) -> Reference:
        """Where there are many optima, it is the shortest in the optimizer's coordinates."""
        design, factor = self.design, self.hessian_bound.factor
        first = np.zeros(self.size) if is_wide(design) else factor.solve(design.standard_gram[1])
        solution = refine(design, factor, factor.coordinates.to_user(first))
        if not (factor.unique or self.hessian_bound.root_is_orthogonal):
            theta = self.coordinates.from_user(solution.theta)
            surplus = self.coordinates.step_to_user(theta - self.identifiable(theta))
            solution = refine(design, factor, solution.theta - surplus)
        loss = self.per_row * solution.squares / 2 / self.loss_scale
        return Reference(solution.theta, loss, "The exact least-squares solution, in closed form")

    @once
    def optimum(self) -> Array:
        design = self.design
        theta = self.coordinates.from_user(self.reference.theta)
        if design.standardize and design.intercept and not is_wide(design):
            # Converting the intercept cancels large offsets; its normal equation does not.
            gram, rhs = design.gram
            theta[0] = (rhs[0] - gram[0, 1:] @ theta[1:]) / gram[0, 0]
        return theta

    def without_optimum(self, reason: str) -> GLMProblem:
        return GLMProblem(self.design, self._as_given, withdrawn=reason)

    @once
    def rank(self) -> int:
        factor = self.hessian_bound.factor
        return self.size if factor.unique else len(factor.root)

    def gap(self, thetas: Array) -> Array:
        errors = thetas - self.optimum
        heights = errors @ self.hessian_bound.root.T
        doubled = np.einsum("ij,ij->i", heights, heights)
        if self.hessian_bound.factor.penalty_apart:
            doubled += errors**2 @ self.penalty.l2
        return np.asarray(doubled / 2)

    @once
    def _normal_equations(self) -> tuple[Array, Array]:
        gram, rhs = self.design.gram
        return self.per_row * gram + np.diag(self.penalty.l2), self.per_row * rhs

    @once
    def noise(self) -> Noise | None:
        """The noise of one row's gradient, estimated from evenly spaced rows."""
        bound = self.hessian_bound
        values, vectors = bound.spectrum.values, bound.spectrum.vectors
        if values is None or vectors is None:
            return None
        if not bound.factor.unique or self.size > _MOST_NOISE_PARAMETERS:
            return None
        wanted = max(_LEAST_NOISE_ROWS, _NOISE_OPERATIONS // self.size**2)
        some = slice(None, None, math.ceil(self.count / wanted))
        rows, y = (part[some] for part in self.design.matrix)
        weights = self.design.weights.of_rows(some).times(
            np.full(len(y), self.per_row * self.count)
        )
        slopes, along = weights * (rows @ self.optimum - y), rows @ vectors.T
        mean = slopes @ along / len(y)
        squares = np.square(along, out=along)  # New tables would take longer than the products.
        variances = np.maximum(slopes**2 @ squares / len(y) - mean**2, 0)
        squares *= weights[:, None]
        coupling = squares.T @ squares / len(y) - np.diag(squares.mean(axis=0) ** 2)
        return Noise(values, variances, coupling)

    def hessian(self, theta: Array) -> Array:
        return self._normal_equations[0]

    def _uses_gram(self, by_rows: bool) -> bool:
        """Whether a step through XᵀX is possible, and cheaper than one through the rows."""
        return not (by_rows or is_wide(self.design) or self.size > 2 * self.count)

    def model(self, by_rows: bool) -> Model:
        if not self._uses_gram(by_rows):
            return super().model(by_rows)
        with Stopwatch():  # These only keep J's digits, so no method is charged for them.
            optimum, least = self.optimum, self.optimal_loss
        return Quadratic(*self._normal_equations, optimum, least)

    def row_cost(self, by_rows: bool) -> float:
        share = self.size / self.count if self._uses_gram(by_rows) else 1
        return share * super().row_cost(by_rows)

    def fit_metrics(self, theta: Array, loss: float, scores: Array | None) -> dict[str, float]:
        # The loss already holds the squares, which saves each run a pass over the data.
        penalty = float(self.coordinates.from_user(theta) ** 2 @ self.penalty.l2 / 2)
        return {"r2": 1 - (loss / self.loss_scale - penalty) / (self.constant_loss or np.nan)}

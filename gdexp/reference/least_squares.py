"""Least squares: J = Σ(θᵀx − y)² / 2m."""

import numpy as np

from gdexp.engine.arrays import EPS, Array
from gdexp.engine.design import Design
from gdexp.engine.models import Model, Quadratic
from gdexp.engine.timing import Stopwatch, once
from gdexp.objectives.base import DataLoss
from gdexp.reference.exact import Solution, refine
from gdexp.reference.factor import is_wide
from gdexp.reference.linear import LinearProblem


class LeastSquaresProblem(LinearProblem):
    quadratic = True

    def __init__(self, design: Design, objective: DataLoss) -> None:
        super().__init__(design, objective)
        self.loss_scale = design.coordinates.y_scale**2
        self.scoring_cost = min(self.count, self.size) * self.size
        # Roundings of the target, seen through a typical row.
        standard, own = design.standard, design.coordinates
        target = np.hypot(standard.y_center - own.y_center, standard.y_scale) / own.y_scale
        row = np.hypot(standard.center - own.center, standard.scale) / own.scale
        self.rounding = 64 * EPS * float(target / np.hypot(own.lead, np.linalg.norm(row)))

    @once
    def solution(self) -> Solution:
        """The optimum in the user's units; of many, the shortest in the optimizer's."""
        design, factor = self.design, self.factor
        first = np.zeros(self.size) if is_wide(design) else factor.solve(design.standard_gram[1])
        solution = refine(design, factor, factor.coordinates.to_user(first))
        if factor.unique or self._rows_are_eigenvectors:
            return solution
        theta = self.coordinates.from_user(solution.theta)
        surplus = self.coordinates.step_to_user(theta - self.identifiable(theta))
        return refine(design, factor, solution.theta - surplus)

    @once
    def _optimum(self) -> Array:
        design = self.design
        theta = self.coordinates.from_user(self.solution.theta)
        if design.standardize and design.intercept and not is_wide(design):
            # Converting the intercept cancels large offsets; its normal equation does not.
            gram, rhs = design.gram
            theta[0] = (rhs[0] - gram[0, 1:] @ theta[1:]) / gram[0, 0]
        return theta

    @property
    def optimum(self) -> Array:
        return self._optimum

    def reported_optimum(self, theta: Array) -> Array:
        return self.solution.theta

    @property
    def optimal_loss(self) -> float:
        return self.weight * self.solution.squares / 2 / self.loss_scale

    def gap(self, thetas: Array) -> Array:
        errors = thetas - self.optimum
        heights = errors @ self.root.T
        doubled = np.einsum("ij,ij->i", heights, heights)
        if self.factor.penalty_apart:
            doubled += errors**2 @ self.penalty
        return np.asarray(doubled / 2)

    @once
    def _normal_equations(self) -> tuple[Array, Array]:
        gram, rhs = self.design.gram
        return self.weight * gram + np.diag(self.penalty), self.weight * rhs

    def hessian(self, theta: Array) -> Array:
        return self._normal_equations[0]

    def _uses_gram(self, by_rows: bool) -> bool:
        return not (by_rows or is_wide(self.design) or self.size > 2 * self.count)

    def model(self, by_rows: bool) -> Model:
        if not self._uses_gram(by_rows):
            return super().model(by_rows)
        with Stopwatch():  # These only keep J's digits, so no method is charged for them.
            optimum, least = self.optimum, self.optimal_loss
        return Quadratic(*self._normal_equations, optimum, least)

    def row_cost(self, by_rows: bool) -> float:
        return super().row_cost(by_rows) * (
            self.size / self.count if self._uses_gram(by_rows) else 1
        )

    def scores(self, theta: Array, loss: float) -> dict[str, float]:
        # The loss already holds the squares, which saves each run a pass over the data.
        penalty = self.coordinates.from_user(theta) ** 2 @ self.penalty / 2 * self.loss_scale
        squares = 2 * (loss - float(penalty)) / self.weight
        return {"r2": 1 - squares / self._total_squares if self._total_squares else np.nan}

    @once
    def _total_squares(self) -> float:
        return _squares_about_mean(self.design.y)

    def test_scores(self, theta: Array, x: Array, y: Array) -> dict[str, float]:
        residuals = self.predictions(theta, x) - y
        squares, total = float(residuals @ residuals), _squares_about_mean(y)
        return {"loss": squares / 2 / len(y), "r2": 1 - squares / total if total else np.nan}


def _squares_about_mean(y: Array) -> float:
    return float(np.var(y - y[0])) * len(y)  # The shift makes a constant exactly 0.

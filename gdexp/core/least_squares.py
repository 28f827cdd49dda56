"""Least squares: J = Σ(θᵀx − y)² / 2m."""

import numpy as np

from gdexp.core.compute import EPS, Array, once
from gdexp.core.design import Design
from gdexp.core.exact import Solution, refine
from gdexp.core.factor import is_wide
from gdexp.core.linear import FACTORING, LinearProblem
from gdexp.core.oracles import Gram, Oracle, SquaredError
from gdexp.settings.objectives import DataLoss


class LeastSquaresProblem(LinearProblem):
    quadratic = True
    loss = SquaredError()
    bend = 1.0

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

    @property
    def solution_seconds(self) -> float:
        return self._seconds({*FACTORING, "solution"})

    @once
    def _optimum(self) -> Array:
        design = self.design
        theta = self.coordinates.from_user(self.solution.theta)
        if design.standardize and design.intercept and not is_wide(design):
            # Converting the intercept cancels large offsets; its normal equation does not.
            gram, pull = design.gram
            theta[0] = (pull[0] - gram[0, 1:] @ theta[1:]) / gram[0, 0]
        return theta

    @property
    def optimum(self) -> Array:
        return self._optimum

    def reported_optimum(self, theta: Array) -> Array:
        return self.solution.theta

    @property
    def optimal_loss(self) -> float:
        return self.weight * self.solution.squares / 2 / self.loss_scale

    def excess(self, thetas: Array) -> Array:
        errors = thetas - self.optimum
        heights = errors @ self.root.T
        doubled = np.einsum("ij,ij->i", heights, heights)
        if self.factor.penalty_apart:
            doubled += errors**2 @ self.penalty
        return np.asarray(doubled / 2)

    @once
    def _normal_equations(self) -> Gram:
        gram, pull = self.design.gram
        return Gram(self.weight * gram + np.diag(self.penalty), self.weight * pull)

    def oracle(self, sampled: bool) -> Oracle:
        direct = sampled or is_wide(self.design) or self.size > 2 * self.count
        return super().oracle(sampled) if direct else self._normal_equations

    def step_cost(self, batch: int) -> int:
        return super().step_cost(min(batch, self.size) if batch >= self.count else batch)

    def training_score(self, theta: Array, loss: float) -> dict[str, float]:
        # The loss already holds the squares, which saves each run a pass over the data.
        penalty = self.coordinates.from_user(theta) ** 2 @ self.penalty / 2 * self.loss_scale
        squares = 2 * (loss - float(penalty)) / self.weight
        return {"r2": 1 - squares / self._total_squares if self._total_squares else np.nan}

    @once
    def _total_squares(self) -> float:
        return _squares_about_mean(self.design.y)

    def quality(self, theta: Array, x: Array, y: Array) -> dict[str, float]:
        residuals = self.predictions(theta, x) - y
        squares, total = float(residuals @ residuals), _squares_about_mean(y)
        return {"loss": squares / 2 / len(y), "r2": 1 - squares / total if total else np.nan}


def _squares_about_mean(y: Array) -> float:
    return float(np.var(y - y[0])) * len(y)  # The shift makes a constant exactly 0.

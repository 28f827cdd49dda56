"""Least squares and logistic regression."""

from abc import abstractmethod

import numpy as np

from gdexp.core.compute import EPS, Array, blocks, once
from gdexp.core.design import Coordinates, Design
from gdexp.core.exact import Solution, refine
from gdexp.core.factor import Factor, factorize, is_wide, singular_pairs
from gdexp.core.newton import logistic_optimum, sigmoid, softplus
from gdexp.core.oracles import Gram, LogLoss, Oracle, Rows, SquaredError
from gdexp.core.problem import Curvature, Problem
from gdexp.settings.objectives import DataLoss

# A full spectrum of higher rank would cost more than most runs.
LARGEST_SPECTRUM = 2000
_FACTORING = {"standard", "standard_gram", "factor"}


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
        values, vectors = singular_pairs(self.root)
        squares = np.maximum(values, EPS**2 * values[0]) ** 2
        return Curvature(float(squares[0]), squares, vectors)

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
            steps |= {"longest_row"} if sampled else {*_FACTORING, "root", "spectrum"}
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
        if factor.unique:
            return solution
        theta = self.coordinates.from_user(solution.theta)
        surplus = self.coordinates.step_to_user(theta - self.identifiable(theta))
        return refine(design, factor, solution.theta - surplus)

    @property
    def solution_seconds(self) -> float:
        return self._seconds({*_FACTORING, "solution"})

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


class LogisticProblem(LinearProblem):
    """Targets are 0 and 1."""

    loss = LogLoss()
    bend = 0.25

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

    def excess(self, thetas: Array) -> Array:
        errors = thetas if self.optimum is None else thetas - self.optimum
        total = np.zeros(len(thetas))
        for block in blocks(slice(0, self.count), max(64, 2**15 // len(thetas))):
            shifts = errors @ self.design.matrix[0][block].T
            shifts *= self.signs[block]
            total += self._row_excess(shifts, block).sum(axis=1)
        return np.asarray(self.weight * total + errors**2 @ self.penalty / 2)

    def _row_excess(self, shifts: Array, block: slice) -> Array:
        if self.optimum is None:
            return softplus(shifts)
        # Each row's rise above its tangent at θ*. The tangents add up to nothing there, and
        # what is left has no terms to cancel.
        exponents, doubts = self._at_optimum[0][block], self._at_optimum[1][block]
        if np.abs(shifts).max() < 10:
            rise = np.log1p(doubts * np.expm1(shifts))
        else:
            near = np.log1p(doubts * np.expm1(np.clip(shifts, -10, 10)))
            far = softplus(exponents + shifts) - softplus(exponents)
            rise = np.where(np.abs(shifts) < 10, near, far)
        return np.asarray(np.maximum(rise - doubts * shifts, 0))

    @once
    def _spectrum_at_optimum(self) -> Curvature:
        if self.optimum is None or self.spectrum.vectors is None:
            return Curvature(self.spectrum.largest)
        basis, doubts = self.spectrum.vectors, self._at_optimum[1]
        rows = self.design.matrix[0] @ basis.T
        rows *= np.sqrt(self.weight * doubts * (1 - doubts))[:, None]
        values, vectors = np.linalg.eigh(rows.T @ rows + (basis * self.penalty) @ basis.T)
        values = np.maximum(values[::-1], EPS * values[-1])
        return Curvature(float(values[0]), values, vectors[:, ::-1].T @ basis)

    def optimum_curvature(self, start: Array) -> Curvature:
        return self._spectrum_at_optimum

    def quality(self, theta: Array, x: Array, y: Array) -> dict[str, float]:
        margins = self.predictions(theta, x)
        loss = float(softplus((1 - 2 * y) * margins).mean())
        return {"loss": loss, "accuracy": float(np.mean((margins >= 0) == y))}

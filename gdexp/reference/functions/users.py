"""A user's objective: a dataclass with `loss` and `gradient`, of θ alone or of θ, X and y."""

from typing import Any

import numpy as np

from gdexp.engine.arrays import EPS, Array, frozen
from gdexp.engine.design import Coordinates, Design
from gdexp.engine.models import Model
from gdexp.engine.rows import is_sparse, row_squares
from gdexp.errors import GdexpError
from gdexp.reference.decompositions import largest_eigenvalue
from gdexp.reference.functions.problem import FunctionProblem
from gdexp.reference.functions.users_minima import checked_minima, searched_minimum
from gdexp.reference.functions.users_model import UsersModel, check_gradient
from gdexp.reference.local import DescentEnd
from gdexp.reference.whitening import whitening_basis
from gdexp.timing import once

INTERPRETER_COST = 100_000  # rough operations that one call of a user's method is worth
_ROW_COST = 20  # rough operations for a row's loss, beside the product that gives its score
_LANCZOS_TOLERANCE = 1e-3  # of the residual. The eigenvalue is right to about its square.
_CONSTANT_PRECISION = 1e-4  # of the targets' range. The loss is then right to about its square.


class UsersProblem(FunctionProblem):
    """It starts without an optimum. `find_minima` looks for one."""

    interpreted = True

    def __init__(self, objective: Any, design: Design | None, withdrawn: str = "") -> None:
        name = type(objective).__name__
        start = np.zeros(design.size) if design else getattr(objective, "start", None)
        if start is None:
            raise GdexpError(
                f"The objective {name} needs a field named start, with a number for each parameter."
            )
        if design and (design.sample_weights is not None or design.weights.differ):
            raise GdexpError(
                f"{name} has the form loss(theta, X, y), which the rows' weights cannot reach. "
                "Write it as value(score, y) and derivative(score, y) of one row, or leave out "
                "sample_weight and class_weight."
            )
        super().__init__(np.ravel(start).astype(float), withdrawn)
        self.objective, self.design = objective, design
        self._model = UsersModel(objective, design.matrix if design else ())
        self.count = design.count if design else 0
        self.scoring_cost = self.count * (self.size + _ROW_COST) + INTERPRETER_COST
        self.gradient_calls = getattr(objective, "gradient_calls", 1)
        self._lowest_found: DescentEnd | None = None

    def check_gradient(self) -> None:
        if self.gradient_calls == 1:  # Otherwise it is made of differences already.
            check_gradient(self._model, self.default_start)

    def find_minima(self) -> None:
        """Search for the minimum of a loss over rows, or check those that a function lists."""
        found = searched_minimum(self) if self.design else checked_minima(self, self.listed_minima)
        self.minima, self.withdrawn, self._lowest_found = found

    @property
    def listed_minima(self) -> Array:
        listed = None if self.design else getattr(self.objective, "minima", None)
        return np.array([] if listed is None else listed, float).reshape(-1, self.size)

    def without_optimum(self, reason: str) -> "UsersProblem":
        return UsersProblem(self.objective, self.design, reason)

    @property
    def lowest_known(self) -> tuple[Array, float] | None:
        found = self._lowest_found
        return (found.theta, found.loss) if found else super().lowest_known

    @once
    def even_basis(self) -> Array | None:
        return whitening_basis(self.design) if self.design else None

    @once
    def data_condition(self) -> float:
        return 1.0 if self.even_basis is None else float(np.linalg.cond(self.even_basis)) ** 2

    @property
    def constant_loss(self) -> float | None:
        return self._model.loss(self._constant_model) if self.design else None

    @once
    def loss_to_explain(self) -> float | None:
        """What the fit gains on the constant model, or what a typical error in every row costs."""
        if not self.design:
            return None
        y, constant, lowest = self.design.y, self._constant_model, self.lowest_known
        direction = np.eye(1, self.size)[0]
        scores = self.design.matrix[0] @ direction
        shift = direction * np.mean(np.abs(y - np.median(y))) / (np.sqrt(np.mean(scores**2)) or 1)
        here, *beside = (self._model.loss(constant + side * shift) for side in (0, 1, -1))
        return max(
            np.nan_to_num(np.mean(beside) - here, posinf=0), here - lowest[1] if lowest else 0
        )

    @once
    def _constant_model(self) -> Array:
        """The best θ that has nothing but an intercept."""
        if not (self.design and self.design.intercept):
            return self.default_start
        from scipy.optimize import minimize_scalar

        intercept, y = np.eye(1, self.size)[0], self.design.y
        span = 2 * float(np.abs(y).max()) or 1.0
        best = minimize_scalar(
            lambda level: self._model.loss(level * intercept),
            bounds=(-span, span),
            options={"xatol": _CONSTANT_PRECISION * float(np.ptp(y)) or EPS * span},
        )
        return np.asarray(best.x * intercept)

    @property
    def coordinates(self) -> Coordinates:
        return self.design.coordinates if self.design else super().coordinates

    def gap(self, thetas: Array) -> Array:
        return np.array([self._model.loss(theta) - self.optimal_loss for theta in thetas])

    def model(self, by_rows: bool) -> Model:
        return self._model

    def row_curvature(self, start: Array) -> float:
        return self.curvature(start).largest * self._steepest_row_ratio

    @once
    def _steepest_row_ratio(self) -> float:
        """For a loss of θᵀx, the longest row is at most this much more curved than the mean."""
        if not self.design:
            return 1.0
        rows = self.design.matrix[0]
        top = largest_eigenvalue(lambda v: (rows @ v) @ rows, self.size, _LANCZOS_TOLERANCE)
        return float(row_squares(rows).max() / top * self.count)

    def row_cost(self, by_rows: bool) -> float:
        return super().row_cost(by_rows) + INTERPRETER_COST / (1 if by_rows else self.count or 1)

    def test_scores(
        self, theta: Array, x: Array, y: Array, sample_weights: Array | None = None
    ) -> dict[str, float]:
        rows = self.coordinates.rows(x if is_sparse(x) else frozen(x))
        held_out = UsersModel(self.objective, (rows, y))
        return {"loss": held_out.loss(self.coordinates.from_user(theta))}

"""A user's objective: a dataclass with `loss` and `gradient`, of θ alone or of θ, X and y."""

from typing import Any

import numpy as np

from gdexp.engine.arrays import EPS, Array, frozen
from gdexp.engine.coordinates import Coordinates
from gdexp.engine.design import Design
from gdexp.engine.loss import ROW_COST
from gdexp.engine.models import Model
from gdexp.engine.rows import is_sparse, row_squares
from gdexp.errors import GdexpError
from gdexp.introspection import has_method
from gdexp.reference.decompositions import largest_eigenvalue
from gdexp.reference.functions.problem import BEING_SEARCHED, FunctionProblem, Minima
from gdexp.reference.functions.users_minima import checked_minima, searched_minimum
from gdexp.reference.functions.users_model import UsersModel, check_gradient, loss_calls_penalty
from gdexp.reference.whitening import whitening_basis
from gdexp.timing import once

INTERPRETER_COST = 100_000  # rough operations that one call of a user's method is worth
_LANCZOS_TOLERANCE = 1e-3  # of the residual. The eigenvalue is right to about its square.
_CONSTANT_PRECISION = 1e-4  # of the targets' range. The loss is then right to about its square.


class UsersProblem(FunctionProblem):
    interpreted = True

    def __init__(self, objective: Any, design: Design | None, withdrawn: str = "") -> None:
        name = type(objective).__name__
        start = np.zeros(design.size) if design else getattr(objective, "start", None)
        if start is None:
            raise GdexpError(
                f"The objective {name} needs a field named start, with a number for each parameter."
            )
        super().__init__(np.ravel(start).astype(float), withdrawn)
        self.objective, self.design = objective, design
        self._model = UsersModel(objective, design.matrix if design else ())
        self.count = design.count if design else 0
        self.gap_cost = self.count * (self.size + ROW_COST) + INTERPRETER_COST
        self.gradient_calls = getattr(objective, "gradient_calls", 1)

    def check_gradient(self) -> None:
        if self.gradient_calls == 1:  # Otherwise it is made of differences already.
            check_gradient(self._model, self.default_start)

    def find_minima(self) -> Minima:
        """Search for the minimum of a loss over rows, or check those that a function lists."""
        plain = self.without_optimum(BEING_SEARCHED)
        return searched_minimum(plain) if self.design else checked_minima(plain, self.listed_minima)

    @property
    def listed_minima(self) -> Array:
        listed = None if self.design else getattr(self.objective, "minima", None)
        return np.array([] if listed is None else listed, float).reshape(-1, self.size)

    def without_optimum(self, reason: str) -> "UsersProblem":
        return UsersProblem(self.objective, self.design, reason)

    @once
    def loss_includes_penalty(self) -> bool:
        """Whether `loss` uses a method named `penalty` as its helper."""
        return loss_calls_penalty(self._model, self.default_start)

    @property
    def notices(self) -> list[str]:
        if not has_method(self.objective, "penalty", 1) or self.loss_includes_penalty:
            return []
        return [
            f"J leaves out {type(self.objective).__name__}.penalty, since the loss does not call "
            "it and there is no method prox(self, theta, step)."
        ]

    @once
    def whitened_basis(self) -> Array | None:
        return whitening_basis(self.design) if self.design else None

    @once
    def data_condition(self) -> float:
        return (
            1.0 if self.whitened_basis is None else float(np.linalg.cond(self.whitened_basis)) ** 2
        )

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

    def held_out_metrics(
        self, theta: Array, x: Array, y: Array, sample_weights: Array | None = None
    ) -> dict[str, float]:
        rows = self.coordinates.rows(x if is_sparse(x) else frozen(x))
        held_out = UsersModel(self.objective, (rows, y))
        return {"loss": held_out.loss(self.coordinates.from_user(theta))}

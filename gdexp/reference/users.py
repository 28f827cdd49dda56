"""A user's objective: a dataclass with `loss` and `gradient`, of θ alone or of θ, X and y."""

from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, Indices, frozen
from gdexp.engine.design import Coordinates, Design
from gdexp.engine.models import Model
from gdexp.errors import GdexpError
from gdexp.reference.functions import FunctionProblem

_INTERPRETER_COST = 100_000  # rough operations that one call is worth


class _UsersModel(Model):
    def __init__(self, objective: Any, data: tuple[Array, ...]) -> None:
        self.objective, self.data = objective, data

    def _call(self, function: Any, theta: Array, rows: Indices | None) -> Any:
        """On a copy of θ. Overflow means divergence, not a fault."""
        data = self.data
        if data and rows is not None and (len(rows) != len(data[0]) or (np.diff(rows) != 1).any()):
            data = tuple(part[rows] for part in data)
        try:
            return function(theta.copy(), *data) if np.isfinite(theta).all() else np.inf
        except OverflowError:
            return np.inf

    def loss(self, theta: Array, rows: Indices | None = None) -> float:
        return float(np.asarray(self._call(self.objective.loss, theta, rows)).item())

    def gradient(self, theta: Array, rows: Indices, scale: float, out: Array) -> None:
        gradient = np.ravel(self._call(self.objective.gradient, theta, rows))
        if gradient.shape != out.shape and np.isfinite(gradient).all():
            raise GdexpError(
                f"{type(self.objective).__name__}.gradient returned {gradient.size} numbers for "
                f"{out.size} parameters. Return one for each."
            )
        out[:] = gradient


class UsersProblem(FunctionProblem):
    interpreted = True

    def __init__(self, objective: Any, design: Design | None) -> None:
        self.objective, self.design = objective, design
        self._model = _UsersModel(objective, design.matrix if design else ())
        start = np.zeros(design.size) if design else getattr(objective, "start", None)
        if start is None:
            raise GdexpError(
                f"The objective {type(objective).__name__} needs a field named start, "
                "with a number for each parameter."
            )
        known = None if design else getattr(objective, "minima", None)
        minima = np.array([] if known is None else known, float).reshape(-1, np.size(start))
        heights = np.array([self._model.loss(minimum) for minimum in minima])
        least = float(heights.min()) if len(minima) else 0.0
        lowest = np.isclose(heights, least, rtol=1e-9, atol=1e-9)
        super().__init__(np.ravel(start).astype(float), minima[lowest], least, minima[~lowest])
        self.count = design.count if design else 0
        self.scoring_cost = self.count * (self.size + 20) + _INTERPRETER_COST

    @property
    def coordinates(self) -> Coordinates:
        return self.design.coordinates if self.design else super().coordinates

    def gap(self, thetas: Array) -> Array:
        return np.array([self._model.loss(theta) - self.optimal_loss for theta in thetas])

    def model(self, by_rows: bool) -> Model:
        return self._model

    def row_curvature(self, start: Array) -> float:
        if not self.design:
            return super().row_curvature(start)
        # For a loss of θᵀx, the longest row is at most this much steeper than the mean.
        rows = self.design.matrix[0]
        ratio = np.einsum("ij,ij->i", rows, rows).max() / np.linalg.norm(rows, 2) ** 2 * len(rows)
        return self.curvature(start).largest * float(ratio)

    def row_cost(self, by_rows: bool) -> float:
        return super().row_cost(by_rows) + _INTERPRETER_COST / (1 if by_rows else self.count or 1)

    def test_scores(self, theta: Array, x: Array, y: Array) -> dict[str, float]:
        held_out = _UsersModel(self.objective, (self.coordinates.rows(frozen(x)), y))
        return {"loss": held_out.loss(self.coordinates.from_user(theta))}

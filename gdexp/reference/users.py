"""A user's objective: a dataclass with `loss` and `gradient`, of θ alone or of θ, X and y."""

from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, Indices, frozen
from gdexp.engine.design import Coordinates, Design
from gdexp.engine.models import Model
from gdexp.engine.rows import is_sparse, row_squares
from gdexp.engine.timing import once
from gdexp.errors import GdexpError
from gdexp.reference.functions import FunctionProblem
from gdexp.reference.local import Ground, examine, settle
from gdexp.text import number, point

_MOST_CHECKED = 100  # components of a gradient
_INTERPRETER_COST = 100_000  # rough operations that one call is worth


class _UsersModel(Model):
    def __init__(self, objective: Any, data: tuple[Array, ...]) -> None:
        self.objective, self.data = objective, data

    def _call(self, function: Any, theta: Array, rows: Indices | None) -> Any:
        """On a copy of θ. Overflow means divergence, not a fault."""
        data = self.data
        if data and rows is not None and (len(rows) != len(data[1]) or (np.diff(rows) != 1).any()):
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

    def __init__(self, objective: Any, design: Design | None, trusted: bool = False) -> None:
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
        with np.errstate(all="ignore"):
            if not trusted:
                self._check_gradient()
            if design:
                self._solve()

    def _check_gradient(self) -> None:
        """At the start and beside it, each component must lie between the slopes to either side."""
        random, start = np.random.default_rng(0), self.default_start
        beside = start + 0.1 * np.maximum(np.abs(start), 1) * random.standard_normal(self.size)
        for theta in (start, beside):
            given, here = self.gradients(theta[None])[0], self._model.loss(theta)
            for j in np.sort(random.permutation(self.size)[:_MOST_CHECKED]):
                for share in (1e-5, 1e-3, 1e-7):
                    nudge = np.zeros(self.size)
                    nudge[j] = width = share * max(abs(theta[j]), 1.0)
                    right, left = self._model.loss(theta + nudge), self._model.loss(theta - nudge)
                    low, high = sorted([(right - here) / width, (here - left) / width])
                    slack = 1e-4 * abs(given[j]) + 1e-14 * abs(here) / width
                    if not (given[j] < low - slack or given[j] > high + slack):
                        break
                    if share == 1e-5:
                        slope = (low + high) / 2
                else:
                    raise GdexpError(
                        f"{type(self.objective).__name__}.gradient does not match its loss: at θ = "
                        f"{point(theta)}, component {j} is {number(given[j], 6)}, and differences "
                        f"of the loss give {number(slope, 6)}. Mend one of the two."
                    )

    def _solve(self) -> None:
        """A loss over rows gets θ* from a careful descent, if the gradient vanishes there."""
        start = self.default_start
        bottom = settle(self, start, reach=1.0, steps=3000)
        slopes = self.gradients(np.array([start, bottom.theta]))
        first, last = np.linalg.norm(
            slopes if self.even_basis is None else slopes @ self.even_basis.T, axis=1
        )
        if (
            bottom.at_rest
            and last <= 1e-7 * first
            and examine(self, bottom.theta, start).ground == Ground.MINIMUM
        ):
            self.minima, self._least = bottom.theta[None], bottom.loss

    @once
    def even_basis(self) -> Array | None:
        design = self.design
        if not design or design.standardize or design.sparse or self.size > 2000:
            return None
        return design.standard.step_to_user(np.eye(self.size))

    @once
    def constant_loss(self) -> float | None:
        if not (self.design and self.design.intercept):
            return self._model.loss(self.default_start) if self.design else None
        from scipy.optimize import minimize_scalar

        ones, y = np.eye(1, self.size)[0], self.design.y
        span = 2 * float(np.abs(y).max()) or 1.0
        best = minimize_scalar(
            lambda level: self._model.loss(level * ones),
            bounds=(-span, span),
            options={"xatol": 1e-4 * float(np.ptp(y)) or 1e-12},
        )
        return float(best.fun)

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
        direction = np.ones(self.size)
        for _ in range(30):
            direction = (rows @ (direction / np.linalg.norm(direction))) @ rows
        ratio = row_squares(rows).max() / np.linalg.norm(direction) * self.count
        return self.curvature(start).largest * float(ratio)

    def row_cost(self, by_rows: bool) -> float:
        return super().row_cost(by_rows) + _INTERPRETER_COST / (1 if by_rows else self.count or 1)

    def test_scores(self, theta: Array, x: Array, y: Array) -> dict[str, float]:
        held_out = _UsersModel(
            self.objective, (self.coordinates.rows(x if is_sparse(x) else frozen(x)), y)
        )
        return {"loss": held_out.loss(self.coordinates.from_user(theta))}

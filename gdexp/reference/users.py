"""A user's objective: a dataclass with `loss` and `gradient`, of θ alone or of θ, X and y."""

from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, Indices, frozen
from gdexp.engine.design import Coordinates, Design
from gdexp.engine.models import Model
from gdexp.engine.rows import is_sparse, row_squares
from gdexp.errors import GdexpError
from gdexp.reference.convexity import scan
from gdexp.reference.factor import factorize
from gdexp.reference.functions import FunctionProblem
from gdexp.reference.local import DescentEnd, follow_descent
from gdexp.text import number, point
from gdexp.timing import once

_MOST_CHECKED = 100  # components of a gradient
_INTERPRETER_COST = 100_000  # rough operations that one call is worth
_MOST_WHITENED = 1000  # parameters, beyond which a change of basis would cost more than the loss
_NO_SLOPE = 1e-7  # of the slope at the start
_TYPED_ERROR = 0.01  # A listed minimum may have been rounded to about two digits.


class _UsersModel(Model):
    def __init__(self, objective: Any, data: tuple[Array, ...]) -> None:
        self.objective, self.data = objective, data
        self._has_answered: set[str] = set()

    def _call(self, name: str, theta: Array, rows: Indices | None) -> Any:
        """On a copy of θ. Overflow means divergence, not a fault."""
        data = self.data
        if data and rows is not None and (len(rows) != len(data[1]) or (np.diff(rows) != 1).any()):
            data = tuple(part[rows] for part in data)
        if not np.isfinite(theta).all():
            return np.inf
        try:
            answer = getattr(self.objective, name)(theta.copy(), *data)
        except OverflowError:
            return np.inf
        except (ValueError, ZeroDivisionError):
            if name not in self._has_answered:
                raise
            return np.nan  # It works elsewhere, so θ has left its domain, as for math.log(-1).
        self._has_answered.add(name)
        return answer

    def loss(self, theta: Array, rows: Indices | None = None) -> float:
        return float(np.asarray(self._call("loss", theta, rows)).item())

    def gradient(self, theta: Array, rows: Indices, scale: float, out: Array) -> None:
        gradient = np.ravel(self._call("gradient", theta, rows))
        if gradient.shape != out.shape and np.isfinite(gradient).all():
            raise GdexpError(
                f"{type(self.objective).__name__}.gradient returned {gradient.size} numbers for "
                f"{out.size} parameters. Return one for each."
            )
        out[:] = gradient
        if np.isnan(out).any() and np.isfinite(self.loss(theta, rows)):
            self._across_kink(theta, rows, out)

    def _across_kink(self, theta: Array, rows: Indices, out: Array) -> None:
        """At a kink, as that of ‖θ‖ at 0, a formula gives 0/0. Take the mean of both slopes."""
        for j in np.flatnonzero(np.isnan(out)):
            nudge = (np.arange(len(theta)) == j) * (width := 1e-8 * max(abs(theta[j]), 1.0))
            out[j] = (self.loss(theta + nudge, rows) - self.loss(theta - nudge, rows)) / 2 / width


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
        start, none = np.ravel(start).astype(float), np.empty((0, np.size(start)))
        super().__init__(start, none, 0.0, none)
        self.count = design.count if design else 0
        self.scoring_cost = self.count * (self.size + 20) + _INTERPRETER_COST
        self.gradient_calls = getattr(objective, "gradient_calls", 1)
        self._lowest_found: DescentEnd | None = None
        with np.errstate(all="ignore"):
            if not (trusted or self.gradient_calls > 1):
                self._check_gradient()
            if design:
                self._solve(design)
            elif (listed := getattr(objective, "minima", None)) is not None:
                self._take_minima(np.array(listed, float).reshape(-1, self.size))

    def _take_minima(self, listed: Array) -> None:
        """Each is checked by a descent, which also supplies the digits that were not typed."""
        bottoms = []
        for minimum in listed:
            bottom, height = follow_descent(self, minimum), self._model.loss(minimum)
            way = np.linalg.norm(bottom.theta - minimum)
            if height <= bottom.loss + bottom.error and not bottom.keeps_falling:
                bottom = bottom._replace(theta=minimum, loss=height)
            elif not (bottom.is_minimum and way <= _TYPED_ERROR * max(np.abs(minimum).max(), 1.0)):
                self.withdrawn = f"J falls from {point(minimum)}, which is listed as a minimum"
                return
            bottoms.append(bottom)
        if bottoms:
            best = min(bottoms, key=lambda bottom: bottom.loss)
            lowest = np.array([b.loss - b.error <= best.loss + best.error for b in bottoms])
            minima = np.array([bottom.theta for bottom in bottoms])
            self.minima, self._least, self._local_minima = (
                minima[lowest],
                best.loss,
                minima[~lowest],
            )

    def _check_gradient(self) -> None:
        """At the start and beside it, each component must lie between the slopes to either side."""
        random, start = np.random.default_rng(0), self.default_start
        beside = start + 0.1 * np.maximum(np.abs(start), 1) * random.standard_normal(self.size)
        for theta in (start, beside):
            given, here = self.gradients(theta[None])[0], self._model.loss(theta)
            for j in np.sort(random.permutation(self.size)[:_MOST_CHECKED]):
                slopes = {}
                for share in (1e-5, 1e-3, 1e-7):
                    nudge = np.zeros(self.size)
                    nudge[j] = width = share * max(abs(theta[j]), 1.0)
                    right, left = self._model.loss(theta + nudge), self._model.loss(theta - nudge)
                    low, high = sorted([(right - here) / width, (here - left) / width])
                    slopes[share] = (low + high) / 2
                    # At an inflection both slopes lie to one side, but close in as the width falls.
                    slack = 1e-4 * abs(given[j]) + 1e-14 * abs(here) / width
                    slack += 0.01 * abs(slopes[1e-5] - given[j]) * (share == 1e-7)
                    if not (given[j] < low - slack or given[j] > high + slack):
                        break
                else:
                    slope = slopes[1e-5]
                    raise GdexpError(
                        f"{type(self.objective).__name__}.gradient does not match its loss: at θ = "
                        f"{point(theta)}, component {j} is {number(given[j], 6)}, and differences "
                        f"of the loss give {number(slope, 6)}. Mend one of the two."
                    )

    def _solve(self, design: Design) -> None:
        """A loss over rows has a θ* if it is convex, and a careful descent ends without a slope."""
        start, basis = self.default_start, self.even_basis
        bottom = follow_descent(self, start)
        if not bottom.is_minimum:
            return
        basis = np.eye(min(self.size, 3), self.size) if basis is None else basis
        mixed = np.random.default_rng(0).standard_normal(len(basis)) @ basis / len(basis) ** 0.5
        along_data = design.matrix[1] @ design.matrix[0]
        along_data /= np.sqrt(np.mean((design.matrix[0] @ along_data) ** 2)) or 1.0
        lines = np.array([np.eye(1, self.size)[0], mixed, along_data])
        found = scan(self, bottom.theta, lines, float(np.abs(design.y).max()) or 1.0)
        if not found.is_convex:
            others = (follow_descent(self, theta) for theta in found.other_basins)
            bottoms = [bottom, *(other for other in others if other.is_minimum)]
            self._lowest_found = min(bottoms, key=lambda bottom: bottom.loss)
            self.withdrawn = "the loss is not convex"
            return
        # A descent can get stuck on a kink, short of the minimum.
        first, last = np.linalg.norm(
            self.gradients(np.array([start, bottom.theta])) @ basis.T, axis=1
        )
        if last <= _NO_SLOPE * first or not bottom.is_kink:
            self.minima, self._least = bottom.theta[None], bottom.loss

    @property
    def lowest_known(self) -> tuple[Array, float] | None:
        found = self._lowest_found
        return (found.theta, found.loss) if found else super().lowest_known

    @once
    def even_basis(self) -> Array | None:
        """Directions that change the scores independently and alike, and those that change none."""
        if not (design := self.design) or self.size > _MOST_WHITENED:
            return None
        factor = factorize(design, 0.0)
        basis = factor.inverse_root.T * np.sqrt(design.count)
        if factor.null is not None:
            basis = np.vstack([basis, factor.null / np.linalg.norm(factor.null, axis=1)[:, None]])
        return basis if design.standardize else factor.coordinates.step_to_user(basis)

    @once
    def data_condition(self) -> float:
        return 1.0 if self.even_basis is None else float(np.linalg.cond(self.even_basis)) ** 2

    @property
    def constant_loss(self) -> float | None:
        return self._model.loss(self._constant_model) if self.design else None

    @once
    def loss_to_explain(self) -> float | None:
        """What the fit gains, or else what a typical error in every row would cost."""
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
        if not (self.design and self.design.intercept):
            return self.default_start
        from scipy.optimize import minimize_scalar

        ones, y = np.eye(1, self.size)[0], self.design.y
        span = 2 * float(np.abs(y).max()) or 1.0
        best = minimize_scalar(
            lambda level: self._model.loss(level * ones),
            bounds=(-span, span),
            options={"xatol": 1e-4 * float(np.ptp(y)) or 1e-12},
        )
        return np.asarray(best.x * ones)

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

    def test_scores(
        self, theta: Array, x: Array, y: Array, sample_weights: Array | None = None
    ) -> dict[str, float]:
        held_out = _UsersModel(
            self.objective, (self.coordinates.rows(x if is_sparse(x) else frozen(x)), y)
        )
        return {"loss": held_out.loss(self.coordinates.from_user(theta))}

"""What all problems share that are known only through their values and gradients."""

from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.problem import Curvature, Evaluation, Problem
from gdexp.reference.functions.curvature import curvature_on_the_way
from gdexp.reference.local.curvature import DIFFERENCE_WIDTH
from gdexp.reference.local.surface import measured_rounding


class Minima(NamedTuple):
    """The known minima of a function, one in each row."""

    lowest: Array
    loss: float  # J at the lowest ones
    higher: Array

    @classmethod
    def unknown(cls, size: int) -> "Minima":
        return cls(np.empty((0, size)), 0.0, np.empty((0, size)))

    @classmethod
    def only(cls, theta: Array, loss: float) -> "Minima":
        return cls(theta[None], loss, np.empty((0, len(theta))))


class FunctionProblem(Problem):
    """It has no optimum until a subclass has set `minima`."""

    def __init__(self, start: Array, withdrawn: str) -> None:
        super().__init__()
        self.size, self._start, self.withdrawn = len(start), start, withdrawn
        self.minima = Minima.unknown(self.size)

    @property
    def optimum(self) -> Array | None:
        return self.minima.lowest[0] if len(self.minima.lowest) else None

    @property
    def optimal_loss(self) -> float:
        return self.minima.loss

    @property
    def default_start(self) -> Array:
        return self._start.copy()

    @property
    def local_minima(self) -> list[Array]:
        return list(self.minima.higher)

    def evaluate(self, theta: Array) -> Evaluation:
        model, theta = self.model(by_rows=False), self.coordinates.from_user(theta)

        def loss_at(point: Array) -> float:
            return model.loss(point, self.all_rows)

        if np.isnan(loss := loss_at(theta)):
            loss = np.inf
        return Evaluation(loss, measured_rounding(loss_at, theta, loss))

    def relief(self, start: Array) -> float:
        """J's own value says nothing, since any constant may have been added to it."""
        directions = np.random.default_rng(0).uniform(-0.5, 0.5, (2, self.size))
        moves = np.vstack([directions, -directions]) * np.maximum(np.abs(start), 1.0)
        here, *around = self.gap(np.vstack([start, start + moves]))
        changes = np.abs([*(np.array(around) - here), 0.0 if self.optimum is None else here])
        return float(changes[np.isfinite(changes)].max(initial=0)) or abs(here) or 1.0

    def nearest_optimum(self, theta: Array) -> Array:
        lowest = self.minima.lowest
        return np.asarray(lowest[np.linalg.norm(theta - lowest, axis=1).argmin()])

    def hessian(self, theta: Array) -> Array:
        """By central differences of the gradient, made symmetric."""
        widths = DIFFERENCE_WIDTH * np.maximum(np.abs(theta), 1.0)
        nudges = np.diag(widths)
        rows = (self.gradients(theta + nudges) - self.gradients(theta - nudges)) / widths[:, None]
        return np.asarray(rows + rows.T) / 4

    def curvature(self, start: Array) -> Curvature:
        if self.quadratic:
            return Curvature.of(self.hessian(start))
        return curvature_on_the_way(self, start, self.minima.lowest)

    def optimum_curvature(self, start: Array) -> Curvature:
        if self.optimum is None:
            return self.curvature(start)
        return Curvature.of(self.hessian(self.nearest_optimum(start)))

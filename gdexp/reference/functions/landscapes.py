"""A built-in function without data as a problem."""

import numpy as np

from gdexp.engine.arrays import Array, Indices
from gdexp.engine.models import Model
from gdexp.jit import always_compiled
from gdexp.objectives.base import Landscape
from gdexp.reference.functions.problem import FunctionProblem, Minima


class _LandscapeModel(Model):
    def __init__(self, landscape: Landscape) -> None:
        self.landscape, self.least = landscape, landscape.optimal_loss()

    @always_compiled
    def loss(self, theta: Array, rows: Indices) -> float:
        return self.least + float(self.landscape.gap(theta))

    @always_compiled
    def gradient(self, theta: Array, rows: Indices, scale: float, out: Array) -> None:
        self.landscape.gradient(theta, out)


class LandscapeProblem(FunctionProblem):
    def __init__(self, landscape: Landscape, withdrawn: str = "") -> None:
        super().__init__(np.array(landscape.start), withdrawn)
        self.landscape, self._least = landscape, landscape.optimal_loss()
        self.quadratic = landscape.quadratic and not withdrawn

    def find_minima(self) -> Minima:
        return Minima([*self.landscape.minima()], self._least, [*self.landscape.local_minima()])

    def without_optimum(self, reason: str) -> "LandscapeProblem":
        return LandscapeProblem(self.landscape, reason)

    def gap(self, thetas: Array) -> Array:
        return np.asarray(self.landscape.gap(thetas.T) + (self._least - self.optimal_loss))

    def model(self, by_rows: bool) -> Model:
        return _LandscapeModel(self.landscape)

    def hessian(self, theta: Array) -> Array:
        if not self.quadratic:
            return super().hessian(theta)
        return self.gradients(np.eye(self.size)) - self.gradients(np.zeros((1, self.size)))

"""What every objective offers to the loop and to the verdict."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdexp.core.compute import Array, Indices, Shared, once
from gdexp.core.design import Coordinates
from gdexp.core.jit import Function, compiled
from gdexp.core.oracles import Oracle


@dataclass(frozen=True)
class Curvature:
    """L, and the Hessian's whole spectrum within its rank where that is known and affordable."""

    largest: float
    values: Array | None = None  # falling
    vectors: Array | None = None  # one in each row

    @property
    def smallest(self) -> float | None:
        return None if self.values is None else float(self.values[-1])


def _gradients(oracle: Oracle, thetas: Array, order: Indices, out: Array) -> None:
    for i in range(len(thetas)):
        oracle.gradient(thetas[i], order, 0, len(order), out[i])


class Problem(Shared, ABC):
    """An objective in the optimizer's coordinates."""

    size: int  # the number of parameters
    count = 0  # the number of rows; none for a landscape
    quadratic = False  # whether the Hessian is constant, which makes the theory exact
    curvature_is_bound = False  # whether L holds everywhere, not just along the way
    bounded_gradient = False  # if so, no η can make the loss grow without bound
    unbounded = False  # whether J is known to have no minimizer
    interpreted = False  # whether the oracle is a user's Python
    loss_scale = 1.0  # from the optimizer's losses to the user's
    scoring_cost = 1  # rough operations for one value of `excess`
    rounding = 0.0  # a difference in θ this small means nothing

    @property
    @abstractmethod
    def optimum(self) -> Array | None:
        """θ*, or None where there is none or it is unknown."""

    @property
    @abstractmethod
    def optimal_loss(self) -> float:
        """J*, or 0 without an optimum."""

    @abstractmethod
    def excess(self, thetas: Array) -> Array:
        """J − `optimal_loss` at each row of `thetas`."""

    @abstractmethod
    def oracle(self, sampled: bool) -> Oracle: ...

    @abstractmethod
    def curvature(self, start: Array) -> Curvature:
        """The curvature that a descent from `start` must allow for."""

    def row_curvature(self, start: Array, batch: int) -> float:
        """The greatest curvature of any batch of this many rows."""
        return self.curvature(start).largest

    def optimum_curvature(self, start: Array) -> Curvature:
        """The curvature at θ*, which sets how fast the last of the gap closes."""
        return self.curvature(start)

    def step_cost(self, batch: int) -> int:
        """Rough operations for one gradient of this many rows."""
        return batch * (self.size + 20)

    def preparation_seconds(self, sampled: bool, uses_curvature: bool) -> float:
        """The time of the shared work that a method relies on."""
        return 0.0

    @property
    def coordinates(self) -> Coordinates:
        return Coordinates(False, np.zeros(self.size), np.ones(self.size))

    @property
    def default_start(self) -> Array:
        return np.zeros(self.size)

    @property
    def local_minima(self) -> list[Array]:
        """Minima that are not the lowest."""
        return []

    def nearest_optimum(self, theta: Array) -> Array:
        assert self.optimum is not None
        return self.optimum

    def reported_optimum(self, theta: Array) -> Array:
        """The θ* to show beside θ, in the user's units."""
        return self.coordinates.to_user(self.nearest_optimum(theta))

    def from_optimum(self, theta: Array) -> Array:
        """θ − θ*, for the nearest θ*."""
        return theta - self.nearest_optimum(theta)

    def distance(self, theta: Array, start: Array) -> float:
        """‖θ − θ*‖ / max(‖θ*‖, ‖θ₀ − θ*‖), and 0 where the difference is mere rounding."""
        error = self.from_optimum(theta)
        length = float(np.linalg.norm(error))
        scale = max(np.linalg.norm(theta - error), np.linalg.norm(self.from_optimum(start)))
        return 0.0 if length <= self.rounding else length / max(float(scale), self.rounding, 1e-150)

    def kernel(self, function: Function, *arguments: Any) -> Function:
        """A function that calls the oracle: compiled, unless the oracle is a user's Python."""
        return function if self.interpreted else compiled(function, *arguments)

    def gradients(self, thetas: Array) -> Array:
        """∇J at each row of `thetas`."""
        thetas, out = np.array(thetas), np.empty(thetas.shape)
        arguments = self.oracle(sampled=False), thetas, self.all_rows, out
        self._gradient_kernel(*arguments)
        return out

    @once
    def all_rows(self) -> Indices:
        return np.arange(max(self.count, 1))

    @once
    def _gradient_kernel(self) -> Callable[[Oracle, Array, Indices, Array], None]:
        thetas = np.empty((0, self.size))
        return self.kernel(_gradients, self.oracle(sampled=False), thetas, self.all_rows, thetas)

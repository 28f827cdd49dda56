"""What every objective offers to the loop and to the verdict."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from threading import local

import numpy as np

from gdexp.engine.arrays import EPS, Array, Indices
from gdexp.engine.design import Coordinates
from gdexp.engine.jit import compiled
from gdexp.engine.matrices import Matrix
from gdexp.engine.models import Model
from gdexp.engine.rows import Rows
from gdexp.engine.timing import Shared, once


@dataclass(frozen=True)
class Curvature:
    """L, and the Hessian's whole spectrum within its rank where that is known and affordable."""

    largest: float
    values: Array | None = None  # falling
    vectors: Array | None = None  # one in each row

    @classmethod
    def of(cls, hessian: Array, flat: int = 0) -> "Curvature":
        """`flat` directions are known to have no curvature at all."""
        values, vectors = (part[..., flat:] for part in np.linalg.eigh(hessian))
        values = np.maximum(values[::-1], EPS * values[-1])
        return cls(float(values[0]), values, vectors.T[::-1])

    @property
    def condition(self) -> float:
        """1 where it is unknown."""
        return self.largest / (self.smallest or self.largest)

    @property
    def smallest(self) -> float | None:
        return None if self.values is None else float(self.values[-1])


def _gradients(model: Model, thetas: Array, rows: Indices, out: Array) -> None:
    for i in range(len(thetas)):
        model.gradient(thetas[i], rows, 1.0, out[i])


class Problem(Shared, ABC):
    """An objective in the optimizer's coordinates."""

    size: int  # the number of parameters
    count = 0  # the number of rows; none for a landscape
    summed = False  # whether J adds its rows up, instead of taking their mean
    quadratic = False  # whether the Hessian is constant, which makes the theory exact
    curvature_is_bound = False  # whether L holds everywhere, not just along the way
    bounded_gradient = False  # if so, no η can make the loss grow without bound
    nonsmooth = False  # whether J has an l1 penalty
    interpreted = False  # whether the model is a user's Python
    loss_scale = 1.0  # from the optimizer's losses to the user's
    scoring_cost = 1  # rough operations for one value of `gap`

    def __init__(self) -> None:
        super().__init__()
        self._threads = local()

    @property
    @abstractmethod
    def optimum(self) -> Array | None:
        """θ*, or None where there is none or it is unknown."""

    @property
    @abstractmethod
    def optimal_loss(self) -> float:
        """J*, or 0 without an optimum."""

    @property
    def rounding(self) -> float:
        """A difference in θ this small means nothing."""
        return 1e-14

    @property
    def loss_rounding(self) -> float:
        """A gap this small means nothing."""
        return 0.0

    @property
    def even_basis(self) -> Array | None:
        """Directions, one in each row, along which J is more evenly curved than along θ's own."""
        return None

    @property
    def unbounded(self) -> bool:
        """Whether J is known to have no minimizer."""
        return False

    @property
    def constant_loss(self) -> float | None:
        """J of the best constant model, where there is data."""
        return None

    @abstractmethod
    def gap(self, thetas: Array) -> Array:
        """J − `optimal_loss` at each row of `thetas`."""

    @abstractmethod
    def model(self, by_rows: bool) -> Model:
        """A new model. Unless it is `by_rows`, it need only serve all the rows at once."""

    @abstractmethod
    def hessian(self, theta: Array) -> Array: ...

    @abstractmethod
    def curvature(self, start: Array) -> Curvature:
        """The curvature that a descent from `start` must allow for."""

    def row_curvature(self, start: Array) -> float:
        """The greatest curvature of the estimate of J from one row."""
        return self.curvature(start).largest

    def optimum_curvature(self, start: Array) -> Curvature:
        """The curvature at θ*, which sets how fast the last of the gap closes."""
        return self.curvature(start)

    @property
    def columns(self) -> tuple[Matrix, Array]:
        """For a linear model: Xᵀ, and the greatest curvature along each column's parameter."""
        raise NotImplementedError

    def row_cost(self, by_rows: bool) -> float:
        """Rough operations that a gradient takes for each row."""
        return self.size + 20

    def scores(self, theta: Array, loss: float) -> dict[str, float]:
        """How well a θ in the user's units, with this loss, fits the training rows."""
        return {}

    def test_scores(self, theta: Array, x: Rows, y: Array) -> dict[str, float]:
        """The same on other rows, and their mean loss without the penalty."""
        return {}

    @property
    def variables(self) -> list[str]:
        """The names of θ's entries, where there is no data to give them."""
        return {1: ["w"], 2: ["x", "y"]}.get(self.size) or [f"w{j}" for j in range(self.size)]

    @property
    def notices(self) -> list[str]:
        return []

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

    def random_start(self, random: np.random.Generator) -> Array:
        return random.standard_normal(self.size)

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

    def gradients(self, thetas: Array) -> Array:
        """∇J at each row of `thetas`, without an l1 penalty."""
        own, thetas, out = self._threads, np.array(thetas, float, order="C"), np.empty(thetas.shape)
        if not hasattr(own, "kernel"):
            own.model = self.model(by_rows=False)
            arguments = own.model, thetas, self.all_rows, out
            own.kernel = _gradients if self.interpreted else compiled(_gradients, *arguments)
        own.kernel(own.model, thetas, self.all_rows, out)
        return out

    def slopes(self, thetas: Array) -> Array:
        """The shortest of J's subgradients, which vanishes at a minimum."""
        return self.gradients(thetas)

    @once
    def all_rows(self) -> Indices:
        return np.arange(max(self.count, 1))

"""What every objective offers to the loop and to the verdict."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from threading import local
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import EPS, Array, Indices, Mask, digest
from gdexp.engine.coordinates import Coordinates
from gdexp.engine.design import Design
from gdexp.engine.loss import ROW_COST
from gdexp.engine.matrices import Matrix
from gdexp.engine.models import Model
from gdexp.engine.rows import Rows, cells
from gdexp.jit import compiled
from gdexp.timing import Shared, once

# Each request of a run in lockstep wakes threads, which takes about 0.1 ms. A pass
# of this many operations takes several times as long.
_LARGE_PASS = 1_500_000
_COSTLY_GAP = 1_000_000  # operations. The points of a whole curve would then take a second or so.


@dataclass(frozen=True)
class Curvature:
    """The Hessian's largest eigenvalue L, and the others too where they are affordable."""

    largest: float
    values: Array | None = None  # all the eigenvalues that are not 0, the largest first
    vectors: Array | None = None  # their eigenvectors, one in each row

    @classmethod
    def of(cls, hessian: Array, flat: int = 0) -> "Curvature":
        """`flat` directions are known to have no curvature at all."""
        values, vectors = (part[..., flat:] for part in np.linalg.eigh(hessian))
        values = np.maximum(values[::-1], EPS * values[-1])
        return cls(float(values[0]), values, vectors.T[::-1])

    @property
    def condition(self) -> float:
        """The condition number L/μ, or 1 where μ is unknown."""
        return self.largest / (self.smallest or self.largest)

    @property
    def smallest(self) -> float | None:
        return None if self.values is None else float(self.values[-1])


class Evaluation(NamedTuple):
    """J at one θ, in the user's units, and what its gradient says about lower places."""

    loss: float
    rounding: float  # how far off `loss` may be
    sure_fall: float = 0.0  # proof of a lower J: a step in one parameter gains at least this
    possible_fall: float = 0.0  # an estimate of what a step in all parameters could gain
    scores: Array | None = None  # of a linear model's rows, which the fit's metrics need too


def _gradients(model: Model, thetas: Array, rows: Indices, out: Array) -> None:
    for i in range(len(thetas)):
        model.gradient(thetas[i], rows, 1.0, out[i])


class Problem(Shared, ABC):
    """An objective J with all that is known of it, which the runs of a sweep share.

    θ and J are in the optimizer's coordinates unless a method says otherwise. The subclasses are in
    `reference/`, and the verdict knows a loss only by what stands here.
    """

    size: int  # the number of parameters
    design: Design | None = None
    count = 0  # the number of rows; none for a landscape
    summed = False  # whether J adds its rows up, instead of taking their mean
    quadratic = False  # whether the Hessian is constant, which makes the theory exact
    curvature_is_bound = False  # whether L holds everywhere, not just along the way
    bounded_gradient = False  # if so, no η can make the loss grow without bound
    needs_prox = False  # whether J has l1, bounds or a user's penalty
    has_smooth_convex_loss = False  # if so, every minimum is the lowest
    escape_cause = ""  # the words for why J has no minimum, where it has none
    interpreted = False  # whether the model is a user's Python
    loss_scale = 1.0  # the factor from the optimizer's J to the user's
    gap_cost = 1  # rough operations for one value of `gap`
    gradient_calls = 1  # how many values of J a gradient costs
    withdrawn = ""  # why θ* is not even looked for, as after it has failed a check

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

    @abstractmethod
    def evaluate(self, theta: Array) -> Evaluation:
        """A second opinion on a θ in the user's units, which does not rely on θ*."""

    @abstractmethod
    def without_optimum(self, reason: str) -> "Problem":
        """The same problem, with its optimum taken as unknown."""

    def searched_harder(self, work: float) -> "Problem | None":
        """The same problem with a search for θ* that suits a job of this many operations.

        None unless the search so far has been cut short by a smaller budget.
        """
        return None

    @property
    def why_unknown(self) -> str:
        """Why the optimum is unknown, where one was to be expected."""
        return self.withdrawn

    @property
    def theta_rounding(self) -> float:
        """A difference in θ this small means nothing."""
        return 1e-14

    @property
    def loss_rounding(self) -> float:
        """A gap this small means nothing."""
        return 0.0

    @property
    def least_length(self) -> float:
        """Distances are measured against no less than this, since θ* and the start may be 0."""
        return 0.0

    def typical_change(self, start: Array) -> float:
        """A typical change of J around the start, against which rises and falls are measured."""
        return abs(self.first_gap(start)) + abs(float(self.optimal_loss)) or 1.0

    def first_gap(self, start: Array) -> float:
        """The gap at a start, which most runs of a sweep share."""
        return self.remembered(f"gap at {digest(start)}", lambda: float(self.gap(start[None])[0]))

    @property
    def whitened_basis(self) -> Array | None:
        """Directions, one in each row, along which J is more evenly curved than along θ's own."""
        return None

    @property
    def has_no_minimum(self) -> bool:
        """Whether J is known to have no minimizer."""
        return False

    @property
    def constant_loss(self) -> float | None:
        """J of the best constant model, where there is data."""
        return None

    @property
    def loss_to_explain(self) -> float | None:
        """The yardstick for a small gap: usually the constant model's loss; None without data."""
        return self.constant_loss

    @abstractmethod
    def gap(self, thetas: Array) -> Array:
        """J − `optimal_loss` at each row of `thetas`."""

    @abstractmethod
    def model(self, by_rows: bool) -> Model:
        """A new model. Unless `by_rows` is set, it will only be asked about all rows at once."""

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
    def data_condition(self) -> float:
        """The condition number that the data alone gives J. It is 1 where that is unknown."""
        return 1.0

    def columns(self, start: Array) -> tuple[Matrix, Array]:
        """For a linear model: Xᵀ, and the greatest curvature along each column's parameter."""
        raise NotImplementedError

    def row_cost(self, by_rows: bool) -> float:
        """Rough operations that a gradient takes for each row."""
        return self.size + ROW_COST

    @property
    def stored_numbers(self) -> int:
        """How many numbers the table of features holds."""
        return cells(self.design.x) if self.design else 0

    @property
    def is_large(self) -> bool:
        """Whether a pass over the rows is worth sharing among runs, and among cores."""
        return not self.interpreted and self.count * self.row_cost(True) >= _LARGE_PASS

    @property
    def takes_large_passes(self) -> bool:
        """Whether a full batch reads all of a large table, and has no shortcut such as XᵀX."""
        return self.is_large and self.row_cost(False) == self.row_cost(True)

    @property
    def has_costly_gap(self) -> bool:
        """Whether scoring a θ takes a pass over a large table, so that few can be scored."""
        return self.gap_cost >= _COSTLY_GAP

    def fit_metrics(self, theta: Array, loss: float, scores: Array | None) -> dict[str, float]:
        """How well a θ in the user's units fits the training rows. Its `scores` may be known."""
        return {}

    def held_out_metrics(
        self, theta: Array, x: Rows, y: Array, sample_weights: Array | None = None
    ) -> dict[str, float]:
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
    def metrics(self) -> dict[str, float]:
        """The values that it has chosen for keys that were left to `auto`."""
        return {}

    @property
    def mean_penalty(self) -> tuple[float, float]:
        """The l2 and the l1 that give J's optimum when they are added to the rows' mean loss."""
        return 0.0, 0.0

    def projected(self, theta: Array) -> Array:
        """The nearest θ within the bounds."""
        return theta

    def penalizes_an_empty_column(self, theta: Array) -> bool:
        """Whether J could be lowered in a column of sparse data that has no entries."""
        return False

    def is_feasible(self, thetas: Array) -> Mask:
        """Which rows of `thetas` are within the bounds. J is infinite at the others."""
        return np.ones(len(thetas), bool)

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

    @property
    def lowest_known(self) -> tuple[Array, float] | None:
        """θ* and J*, or else the lowest minimum that a search has come across."""
        return None if self.optimum is None else (self.optimum, self.optimal_loss)

    def random_start(self, random: np.random.Generator) -> Array:
        return random.standard_normal(self.size)

    def nearest_optimum(self, theta: Array) -> Array:
        assert self.optimum is not None
        return self.optimum

    def reported(self, theta: Array) -> Array:
        """The end of a run as it is shown, in the user's units."""
        return self.coordinates.to_user(theta)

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
        floor = max(self.least_length, self.theta_rounding, 1e-150)
        return 0.0 if length <= self.theta_rounding else length / max(float(scale), floor)

    def gradients(self, thetas: Array) -> Array:
        """The gradient of J's smooth part at each row of `thetas`."""
        own, thetas, out = self._threads, np.array(thetas, float, order="C"), np.empty(thetas.shape)
        if not hasattr(own, "kernel"):
            own.model = self.model(by_rows=False)
            arguments = own.model, thetas, self.all_rows, out
            own.kernel = _gradients if self.interpreted else compiled(_gradients, *arguments)
        own.kernel(own.model, thetas, self.all_rows, out)
        return out

    def shortest_subgradients(self, thetas: Array) -> Array:
        """At each row of `thetas`, the shortest of J's subgradients. It vanishes at a minimum."""
        return self.gradients(thetas)

    @once
    def all_rows(self) -> Indices:
        return np.arange(max(self.count, 1))

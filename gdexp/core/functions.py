"""Problems known only through their values and gradients: landscapes and users' objectives."""

from typing import Any, NamedTuple

import numpy as np

from gdexp.core.compute import Array, Indices
from gdexp.core.design import Coordinates, Design
from gdexp.core.landscapes import Bowl, Facts, Surface
from gdexp.core.oracles import Oracle
from gdexp.core.problem import Curvature, Problem
from gdexp.errors import GdexpError

_SCOUTING_STEPS = 40
_POWER_STEPS = 12


class FunctionProblem(Problem):
    rounding = 1e-14

    def __init__(self, facts: Facts) -> None:
        super().__init__()
        self.facts, self.size = facts, len(facts.start)
        self.minima = np.array(facts.minima, dtype=float).reshape(-1, self.size)
        self._curvatures: dict[bytes, Curvature] = {}

    @property
    def optimum(self) -> Array | None:
        return self.minima[0] if len(self.minima) else None

    @property
    def optimal_loss(self) -> float:
        return self.facts.floor

    @property
    def default_start(self) -> Array:
        return np.array(self.facts.start, dtype=float)

    @property
    def local_minima(self) -> list[Array]:
        return [np.array(minimum, dtype=float) for minimum in self.facts.local_minima]

    def nearest_optimum(self, theta: Array) -> Array:
        return np.asarray(self.minima[np.linalg.norm(theta - self.minima, axis=1).argmin()])

    def curvature(self, start: Array) -> Curvature:
        """No bound holds everywhere, so take the most met on a careful walk downhill."""
        with self.lock:
            if start.tobytes() not in self._curvatures:
                largest = max(map(self._curvature_at, [*self.minima, *self._walk(start)]))
                self._curvatures[start.tobytes()] = Curvature(float(f"{largest:.4g}") or 1.0)
            return self._curvatures[start.tobytes()]

    def _walk(self, start: Array) -> list[Array]:
        path, rate = [start], 1 / (self._curvature_at(start) or 1.0)
        height = self.excess(start[None])[0]
        for _ in range(_SCOUTING_STEPS):
            trial = path[-1] - rate * self.gradients(path[-1][None])[0]
            if (lower := self.excess(trial[None])[0]) < height:
                path, height, rate = [*path, trial], lower, rate * 1.5
            else:
                rate /= 4
        return path

    def _curvature_at(self, theta: Array) -> float:
        """The Hessian's norm, by power iteration on differences of the gradient."""
        direction = np.random.default_rng(0).standard_normal(self.size)
        width, norm = 1e-5 * max(1.0, float(np.linalg.norm(theta))), 0.0
        for _ in range(_POWER_STEPS):
            offset = width * direction / np.linalg.norm(direction)
            ahead, behind = self.gradients(np.array([theta + offset, theta - offset]))
            direction = (ahead - behind) / (2 * width)
            if not 0 < (norm := float(np.linalg.norm(direction))) < np.inf:
                return 0.0
        return norm


class LandscapeProblem(FunctionProblem):
    def __init__(self, surface: Surface) -> None:
        super().__init__(surface.facts())
        self.surface, self.quadratic = surface, isinstance(surface, Bowl)

    def excess(self, thetas: Array) -> Array:
        return self.surface.rise(*thetas.T)

    def oracle(self, sampled: bool) -> Oracle:
        return self.surface

    def curvature(self, start: Array) -> Curvature:
        if isinstance(self.surface, Bowl):
            return Curvature(self.surface.curvature, np.array([self.surface.curvature]), np.eye(1))
        return super().curvature(start)


class _UserOracle(NamedTuple):
    objective: Any
    data: tuple[Array, ...]

    def gradient(self, theta: Array, order: Indices, start: int, stop: int, out: Array) -> None:
        data = self.data
        if data and stop - start < len(data[0]):
            data = tuple(part[order[start:stop]] for part in data)
        gradient = np.ravel(_guarded(self.objective.gradient, theta, data))
        if gradient.shape != out.shape and np.isfinite(gradient).all():
            raise GdexpError(
                f"{type(self.objective).__name__}.gradient returned {gradient.size} numbers for "
                f"{out.size} parameters. Return one for each."
            )
        out[:] = gradient


def _guarded(function: Any, theta: Array, data: tuple[Array, ...]) -> Any:
    """Call a user's function on a copy of θ. Overflow means divergence, not a fault."""
    try:
        return function(theta.copy(), *data) if np.isfinite(theta).all() else np.inf
    except OverflowError:
        return np.inf


class UserProblem(FunctionProblem):
    """A dataclass with `loss` and `gradient`, of θ alone or of θ, X and y."""

    interpreted = True

    def __init__(self, objective: Any, design: Design | None) -> None:
        self.objective, self.design = objective, design
        self.data: tuple[Array, ...] = design.matrix if design else ()
        start = np.zeros(design.size) if design else getattr(objective, "start", None)
        if start is None:
            raise GdexpError(
                f"The objective {type(objective).__name__} needs a field named start, "
                "with a number for each parameter."
            )
        known = None if design else getattr(objective, "minima", None)
        minima = np.array([] if known is None else known, float).reshape(-1, np.size(start))
        heights = np.array([self._loss(minimum) for minimum in minima])
        floor = float(heights.min()) if len(minima) else 0.0
        lowest = np.isclose(heights, floor, rtol=1e-9, atol=1e-9)
        super().__init__(
            Facts(
                np.ravel(start).tolist(), minima[lowest].tolist(), floor, minima[~lowest].tolist()
            )
        )
        self.count = design.count if design else 0
        self.scoring_cost = self.step_cost(self.count)

    def _loss(self, theta: Array) -> float:
        return float(np.asarray(_guarded(self.objective.loss, theta, self.data)).item())

    @property
    def coordinates(self) -> Coordinates:
        return self.design.coordinates if self.design else super().coordinates

    def excess(self, thetas: Array) -> Array:
        return np.array([self._loss(theta) - self.facts.floor for theta in thetas])

    def oracle(self, sampled: bool) -> Oracle:
        return _UserOracle(self.objective, self.data)

    def row_curvature(self, start: Array, batch: int) -> float:
        # For a loss of θᵀx, the longest row is at most this much steeper than the mean.
        rows = self.data[0]
        ratio = np.einsum("ij,ij->i", rows, rows).max() / np.linalg.norm(rows, 2) ** 2 * len(rows)
        return self.curvature(start).largest * float(ratio)

    def step_cost(self, batch: int) -> int:
        return super().step_cost(batch) + 100_000  # the interpreter's share

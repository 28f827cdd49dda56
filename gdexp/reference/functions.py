"""Problems known only through their values and gradients, such as the landscapes."""

import math
from copy import copy

import numpy as np

from gdexp.engine.arrays import Array, Indices
from gdexp.engine.models import Model
from gdexp.engine.problem import Curvature, Evaluation, Problem
from gdexp.jit import always_compiled
from gdexp.objectives.base import Landscape
from gdexp.reference.local import follow_descent
from gdexp.reference.local.surface import Surface

_SCOUTING_STEPS = 40
_POWER_STEPS = 12


class FunctionProblem(Problem):
    def __init__(self, start: Array, minima: Array, least: float, local_minima: Array) -> None:
        """`minima` are the lowest ones, where J is `least`."""
        super().__init__()
        self.size, self.minima = len(start), minima
        self._start, self._least, self._local_minima = start, least, local_minima
        self._curvatures: dict[bytes, Curvature] = {}

    @property
    def optimum(self) -> Array | None:
        return self.minima[0] if len(self.minima) else None

    @property
    def optimal_loss(self) -> float:
        return self._least

    @property
    def default_start(self) -> Array:
        return self._start.copy()

    @property
    def local_minima(self) -> list[Array]:
        return list(self._local_minima)

    def evaluate(self, theta: Array) -> Evaluation:
        surface = Surface(self)
        surface.basis = None
        spot = surface.at(self.coordinates.from_user(theta))
        return Evaluation(spot.loss, surface.rounding(spot))

    def without_optimum(self, reason: str) -> "FunctionProblem":
        other = copy(self)
        FunctionProblem.__init__(other, self._start, self.minima[:0], 0.0, self.minima[:0])
        other.withdrawn, other.quadratic = reason, False
        return other

    def relief(self, start: Array) -> float:
        """J's own value says nothing, since any constant may have been added to it."""
        directions = np.random.default_rng(0).uniform(-0.5, 0.5, (2, self.size))
        moves = np.vstack([directions, -directions]) * np.maximum(np.abs(start), 1.0)
        here, *around = self.gap(np.vstack([start, start + moves]))
        changes = np.abs([*(np.array(around) - here), 0.0 if self.optimum is None else here])
        return float(changes[np.isfinite(changes)].max()) or abs(here) or 1.0

    def nearest_optimum(self, theta: Array) -> Array:
        return np.asarray(self.minima[np.linalg.norm(theta - self.minima, axis=1).argmin()])

    def hessian(self, theta: Array) -> Array:
        """By central differences of the gradient."""
        widths = 1e-5 * np.maximum(np.abs(theta), 1.0)
        nudges = np.diag(widths)
        rows = (self.gradients(theta + nudges) - self.gradients(theta - nudges)) / widths[:, None]
        return np.asarray(rows + rows.T) / 4

    def curvature(self, start: Array) -> Curvature:
        """Where no bound holds everywhere, the most met on a careful walk downhill."""
        if self.quadratic:
            return Curvature.of(self.hessian(start))
        with self.lock:
            if start.tobytes() not in self._curvatures:
                largest = max(map(self._curvature_at, self._places_on_the_way(start)))
                largest = largest or self._curvature_of_slope(start)
                self._curvatures[start.tobytes()] = Curvature(float(f"{largest:.4g}"))
            return self._curvatures[start.tobytes()]

    def optimum_curvature(self, start: Array) -> Curvature:
        if self.optimum is None:
            return self.curvature(start)
        return Curvature.of(self.hessian(self.nearest_optimum(start)))

    def _places_on_the_way(self, start: Array) -> list[Array]:
        """Those at which a descent has to be stable. At a kink none can be."""
        walk = self._walk(start)
        walk += [start + share * (walk[1] - start) for share in (0.01, 0.1) if walk[1:]]
        if len(self.minima) or not (bottom := follow_descent(self, start)).is_minimum:
            return [*self.minima, *walk]
        # The walk may have jumped to another basin, or down an endless slope.
        inside = np.array(walk)[self.gap(np.array(walk)) >= bottom.loss]
        return [start, *inside, *([] if bottom.is_kink else [bottom.theta])]

    def _walk(self, start: Array) -> list[Array]:
        # At an inflection, the curvature alone would allow a first step of any length.
        path, rate = (
            [start],
            1 / max(self._curvature_at(start), self._curvature_of_slope(start) / 10),
        )
        height = self.gap(start[None])[0]
        for _ in range(_SCOUTING_STEPS):
            trial = path[-1] - rate * self.gradients(path[-1][None])[0]
            if (lower := self.gap(trial[None])[0]) < height:
                path, height, rate = [*path, trial], lower, rate * 1.5
            else:
                rate /= 4
        return path

    def _curvature_of_slope(self, theta: Array) -> float:
        """Where J is straight, what makes a plain step about as long as θ."""
        slope = np.nan_to_num(math.hypot(*self.gradients(theta[None])[0]), posinf=0)
        return float(slope / max(np.linalg.norm(theta), 1.0)) or 1.0

    def _curvature_at(self, theta: Array) -> float:
        """The Hessian's norm, by power iteration on differences of the gradient."""
        direction = np.random.default_rng(0).standard_normal(self.size)
        width, norm = 1e-5 * max(1.0, float(np.linalg.norm(theta))), 0.0
        for _ in range(_POWER_STEPS):
            offset = width * (direction / math.hypot(*direction))
            ahead, behind = self.gradients(np.array([theta + offset, theta - offset]))
            direction = (ahead - behind) / (2 * width)
            if not 0 < (norm := math.hypot(*direction)) < np.inf:
                return 0.0
        return norm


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
    def __init__(self, landscape: Landscape) -> None:
        start, least = np.array(landscape.start), landscape.optimal_loss()
        super().__init__(start, landscape.minima(), least, landscape.local_minima())
        self.landscape, self.quadratic, self._floor = landscape, landscape.quadratic, least

    def gap(self, thetas: Array) -> Array:
        return np.asarray(self.landscape.gap(thetas.T) + (self._floor - self.optimal_loss))

    def model(self, by_rows: bool) -> Model:
        return _LandscapeModel(self.landscape)

    def hessian(self, theta: Array) -> Array:
        if not self.quadratic:
            return super().hessian(theta)
        return self.gradients(np.eye(self.size)) - self.gradients(np.zeros((1, self.size)))

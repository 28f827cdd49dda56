"""What all problems share that are known only through their values and gradients."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.problem import Curvature, Evaluation, Problem
from gdexp.reference.functions.curvature import curvature_on_the_way
from gdexp.reference.local import DescentEnd
from gdexp.reference.local.curvature import DIFFERENCE_WIDTH
from gdexp.reference.local.surface import measured_rounding
from gdexp.timing import once

BEING_SEARCHED = "the search for it is under way"


class Minima(NamedTuple):
    """What is known of a function's minima."""

    lowest: Sequence[Array] = ()
    loss: float = 0.0  # J at the lowest ones
    higher: Sequence[Array] = ()
    error: float | None = None  # how far `loss` may lie above J*, where that is certified
    why_unknown: str = ""  # why there is no optimum, where one was to be expected
    best_found: DescentEnd | None = None  # a minimum that is not known to be the lowest


class FunctionProblem(Problem):
    def __init__(self, start: Array, withdrawn: str) -> None:
        super().__init__()
        self.size, self._start, self.withdrawn = len(start), start, withdrawn

    @abstractmethod
    def find_minima(self) -> Minima:
        """A search for them works on `without_optimum`, whose gaps are plain values of J."""

    @once
    def minima(self) -> Minima:
        if self.withdrawn:
            return Minima(why_unknown=self.withdrawn)
        with np.errstate(all="ignore"):  # J is tried far from where it is meant to work.
            return self.find_minima()

    @property
    def why_unknown(self) -> str:
        return self.minima.why_unknown

    @property
    def lowest_known(self) -> tuple[Array, float] | None:
        found = self.minima.best_found
        return (found.theta, found.loss) if found else super().lowest_known

    @property
    def optimum(self) -> Array | None:
        return self.minima.lowest[0] if self.minima.lowest else None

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

    def typical_change(self, start: Array) -> float:
        """J's own value says nothing, since any constant may have been added to it."""
        directions = np.random.default_rng(0).uniform(-0.5, 0.5, (2, self.size))
        moves = np.vstack([directions, -directions]) * np.maximum(np.abs(start), 1.0)
        here, *around = self.gap(np.vstack([start, start + moves]))
        changes = np.abs([*(np.array(around) - here), 0.0 if self.optimum is None else here])
        return float(changes[np.isfinite(changes)].max(initial=0)) or abs(here) or 1.0

    def nearest_optimum(self, theta: Array) -> Array:
        return min(self.minima.lowest, key=lambda minimum: float(np.linalg.norm(theta - minimum)))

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

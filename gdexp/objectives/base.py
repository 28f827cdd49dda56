"""The two kinds of built-in objective."""

from dataclasses import dataclass
from inspect import signature
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from gdexp.engine.arrays import Array, Place, indices
from gdexp.engine.models import KernelLoss
from gdexp.settings import NonNegative, Settings


@dataclass(frozen=True, kw_only=True)
class RowLoss(Settings):
    """A loss of the linear model θᵀx over the rows of a dataset."""

    group = "objective"
    classifies: ClassVar[bool] = False

    reduction: Annotated[Literal["mean", "sum"], "mean or sum"] = "mean"
    l2: NonNegative = 0.0
    l1: NonNegative = 0.0

    def row_loss(self, classes: int) -> KernelLoss:
        raise NotImplementedError


class ScalarLoss:
    """The loss of a row that has one score."""

    def outputs(self) -> int:
        return 1

    def rivals(self, scores: Array, row: Place, output: int) -> float:
        return 0.0

    def slope(self, lead: float, output: int, target: float) -> float:
        raise NotImplementedError

    def to_slopes(self, scores: Array, at: Place, target: float) -> None:
        scores[at] = self.slope(float(scores[at]), 0, target)

    def rise(self, score: float, slope: float, shift: float) -> float:
        raise NotImplementedError

    def rises(self, scores: Array, slopes: Array, y: Array, shifts: Array, room: Array) -> float:
        total = 0.0
        for row in indices(len(y)):
            total += self.rise(scores[0, row], slopes[0, row], shifts[0, row])
        return total


@dataclass(frozen=True, kw_only=True)
class Landscape(Settings):
    """A function of one or two variables that needs no data."""

    group = "objective"
    start: ClassVar[tuple[float, ...]]
    quadratic: ClassVar[bool] = False

    def gap(self, theta: Array) -> Any:
        """J − J*, without cancellation. Each entry of θ may be an array of points."""
        raise NotImplementedError

    def gradient(self, theta: Array, out: Array) -> None:
        raise NotImplementedError

    def minima(self) -> Array:
        """The lowest ones, one in each row."""
        raise NotImplementedError

    def local_minima(self) -> Array:
        return np.empty((0, len(self.start)))

    def optimal_loss(self) -> float:
        return 0.0


def needs_data(objective: type) -> bool:
    """Whether an objective class, built in or a user's, is a loss over rows."""
    if issubclass(objective, Settings):
        return issubclass(objective, RowLoss)
    # A user's loss is loss(self, theta) or loss(self, theta, X, y).
    return len(signature(objective.loss).parameters) > 2  # type: ignore[attr-defined]

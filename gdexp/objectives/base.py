"""The base of the built-in functions without data, and which objectives need data."""

from dataclasses import dataclass
from inspect import signature
from typing import Any, ClassVar

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.objectives.custom.loss import is_users_row_loss
from gdexp.objectives.row_loss import RowLoss
from gdexp.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Landscape(Settings):
    """A function of one or two variables that needs no data."""

    group = "objective"
    formula: ClassVar[str]  # J as a reader sees it, with each key in braces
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
    if is_users_row_loss(objective):
        return True
    # Any other of a user's has loss(self, theta) or loss(self, theta, X, y).
    return len(signature(objective.loss).parameters) > 2  # type: ignore[attr-defined]

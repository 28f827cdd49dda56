from dataclasses import dataclass
from typing import Any

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.objectives.base import Landscape
from gdexp.settings import Positive


@dataclass(frozen=True, kw_only=True)
class Rosenbrock(Landscape):
    """From Rosenbrock (1960)."""

    formula = "(1 − x)² + {steepness}·(y − x²)²"
    start = -1.2, 1.0

    steepness: Positive = 100.0

    def gap(self, theta: Array) -> Any:
        x, y = theta[0], theta[1]
        return (1 - x) ** 2 + self.steepness * (y - x**2) ** 2

    def gradient(self, theta: Array, out: Array) -> None:
        wall = 2 * self.steepness * (theta[1] - theta[0] ** 2)
        out[0] = 2 * (theta[0] - 1) - 2 * theta[0] * wall
        out[1] = wall

    def minima(self) -> Array:
        return np.ones((1, 2))

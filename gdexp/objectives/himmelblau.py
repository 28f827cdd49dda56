from dataclasses import dataclass
from typing import Any

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.objectives.base import Landscape


@dataclass(frozen=True, kw_only=True)
class Himmelblau(Landscape):
    """From Himmelblau (1972)."""

    formula = "(x² + y − 11)² + (x + y² − 7)²"
    start = 0.0, 0.0

    def gap(self, theta: Array) -> Any:
        x, y = theta[0], theta[1]
        return (x**2 + y - 11) ** 2 + (x + y**2 - 7) ** 2

    def gradient(self, theta: Array, out: Array) -> None:
        first, second = theta[0] ** 2 + theta[1] - 11, theta[0] + theta[1] ** 2 - 7
        out[0] = 4 * theta[0] * first + 2 * second
        out[1] = 2 * first + 4 * theta[1] * second

    def minima(self) -> Array:
        # Both squares vanish where y = 11 − x² and (11 − x²)² + x − 7 = 0.
        x = np.sort(np.roots([1, 0, -22, 1, 114]).real)[::-1]
        return np.column_stack([x, 11 - x**2])

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from gdexp.engine.arrays import Array
from gdexp.objectives.base import Landscape


@dataclass(frozen=True, kw_only=True)
class DoubleWell(Landscape):
    """Two minima, of which the one at negative w is lower."""

    formula = "(w² − 1)² + {tilt}·w"
    start = (1.5,)

    tilt: Annotated[float, Field(gt=0, le=1.5), "above 0 and at most 1.5, to keep two wells"] = 0.3

    @cached_property
    def level_points(self) -> Array:
        """The lower well, the ridge and the higher well."""
        return np.sort(np.roots([4, 0, -4, self.tilt]).real)

    def gap(self, theta: Array) -> Any:
        w, lowest = theta[0], self.level_points[0]  # The minimum is a double root of J − J*.
        return (w - lowest) ** 2 * ((w + lowest) ** 2 + 2 * (lowest**2 - 1))

    def gradient(self, theta: Array, out: Array) -> None:
        out[0] = 4 * theta[0] * (theta[0] ** 2 - 1) + self.tilt

    def minima(self) -> Array:
        return self.level_points[:1, None]

    def local_minima(self) -> Array:
        return self.level_points[2:, None]

    def optimal_loss(self) -> float:
        lowest = float(self.level_points[0])
        return (lowest**2 - 1) ** 2 + self.tilt * lowest

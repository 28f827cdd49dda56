from dataclasses import dataclass
from typing import Any

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.objectives.base import Landscape
from gdexp.settings import Positive


@dataclass(frozen=True, kw_only=True)
class Parabola(Landscape):
    """The simplest case, in which η·curvature alone decides how a descent goes."""

    formula = "{curvature}·w² / 2"
    start, quadratic = (5.0,), True

    curvature: Positive = 2.0

    def gap(self, theta: Array) -> Any:
        return self.curvature / 2 * theta[0] ** 2

    def gradient(self, theta: Array, out: Array) -> None:
        out[0] = self.curvature * theta[0]

    def minima(self) -> Array:
        return np.zeros((1, 1))

from dataclasses import dataclass

import numpy as np

from gdexp.engine.arrays import Array, Place
from gdexp.engine.models import KernelLoss
from gdexp.objectives.base import RowLoss, ScalarLoss


@dataclass(frozen=True, kw_only=True)
class LeastSquares(RowLoss):
    """Half the squared error: (θᵀx − y)² / 2."""

    def row_loss(self, classes: int) -> KernelLoss:
        return SquaredError()


class SquaredError(ScalarLoss):
    max_curvature = 1.0

    def is_squared_error(self) -> bool:
        return True

    def value(self, scores: Array, at: Place, target: float) -> float:
        return (float(scores[at]) - target) ** 2 / 2

    def slope(self, lead: float, output: int, target: float) -> float:
        return lead - target

    def curvature(self, slopes: Array, y: Array) -> tuple[Array, None]:
        return np.ones_like(slopes), None

    def rise(self, score: float, slope: float, shift: float) -> float:
        return shift**2 / 2

    def margins(self, scores: Array, y: Array) -> None:
        return None

    def constant_loss(self, y: Array) -> float:
        return float(np.var(y - y[0])) / 2  # The shift makes that of a constant exactly 0.

    def score_fit(self, scores: Array, y: Array) -> dict[str, float]:
        constant = self.constant_loss(y) or np.nan
        return {"r2": 1 - float(np.mean((scores[:, 0] - y) ** 2)) / 2 / constant}

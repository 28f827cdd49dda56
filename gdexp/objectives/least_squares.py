from dataclasses import dataclass

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.models import RowLoss
from gdexp.objectives.base import DataLoss, ScalarLoss


@dataclass(frozen=True, kw_only=True)
class LeastSquares(DataLoss):
    """Half the squared error: (θᵀx − y)² / 2."""

    def row_loss(self, classes: int) -> RowLoss:
        return SquaredError()


class SquaredError(ScalarLoss):
    max_curvature = 1.0

    def value(self, scores: Array, at: int, target: float) -> float:
        return self.slope(scores, at, 0, target) ** 2 / 2

    def slope(self, scores: Array, at: int, output: int, target: float) -> float:
        return scores[at] - target  # type: ignore[no-any-return]

    def curvature(self, slopes: Array, y: Array) -> tuple[Array, None]:
        return np.ones_like(slopes), None

    def rise(self, scores: Array, slopes: Array, y: Array, shifts: Array) -> Array:
        return shifts[..., 0] ** 2 / 2

    def margins(self, scores: Array, y: Array) -> None:
        return None

    def constant_loss(self, y: Array) -> float:
        return float(np.var(y - y[0])) / 2  # The shift makes that of a constant exactly 0.

    def score_fit(self, scores: Array, y: Array) -> dict[str, float]:
        constant = self.constant_loss(y) or np.nan
        return {"r2": 1 - float(np.mean((scores[:, 0] - y) ** 2)) / 2 / constant}

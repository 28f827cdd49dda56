from dataclasses import dataclass

from gdexp.engine.arrays import Array
from gdexp.engine.models import RowLoss
from gdexp.objectives.base import DataLoss, ScalarLoss


@dataclass(frozen=True, kw_only=True)
class LeastSquares(DataLoss):
    """Half the squared error: (θᵀx − y)² / 2."""

    def row_loss(self) -> RowLoss:
        return SquaredError()


class SquaredError(ScalarLoss):
    max_curvature = 1.0

    def value(self, scores: Array, at: int, target: float) -> float:
        return self.slope(scores, at, 0, target) ** 2 / 2

    def slope(self, scores: Array, at: int, output: int, target: float) -> float:
        return scores[at] - target  # type: ignore[no-any-return]

import math
from dataclasses import dataclass

from gdexp.engine.arrays import Array
from gdexp.engine.models import RowLoss
from gdexp.objectives.base import DataLoss, ScalarLoss


@dataclass(frozen=True, kw_only=True)
class Logistic(DataLoss):
    """The log loss of two classes: log(1 + exp(−s·θᵀx)), with s = ±1."""

    classifies = True

    def row_loss(self) -> RowLoss:
        return LogLoss()


class LogLoss(ScalarLoss):
    """Targets are 0 and 1. Both forms keep their digits at any margin."""

    max_curvature = 0.25

    def value(self, scores: Array, at: int, target: float) -> float:
        error: float = (1 - 2 * target) * scores[at]
        return max(error, 0.0) + math.log1p(math.exp(-abs(error)))

    def slope(self, scores: Array, at: int, output: int, target: float) -> float:
        sign = 1 - 2 * target
        return sign / (1 + math.exp(-sign * scores[at]))

from dataclasses import dataclass

from gdexp.objectives.row_loss import RowLoss


@dataclass(frozen=True, kw_only=True)
class LeastSquares(RowLoss):
    """Half the squared error: (θᵀx − y)² / 2."""

    is_convex = is_smooth = is_squared_error = is_zero_at_best = scales_with_target = True
    max_curvature = 1.0

    def value(self, score: float, y: float) -> float:
        return (score - y) ** 2 / 2

    def derivative(self, score: float, y: float) -> float:
        return score - y

    def second_derivative(self, score: float, y: float) -> float:
        return 1.0

    def bregman_divergence(self, score: float, slope: float, shift: float, y: float) -> float:
        return shift**2 / 2

from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

from gdexp.engine.arrays import Array
from gdexp.engine.weights import Weights
from gdexp.objectives.row_loss import RowLoss
from gdexp.settings import Positive


@dataclass(frozen=True, kw_only=True)
class Huber(RowLoss):
    """r²/2 for a residual r within `delta`, and delta·(|r| − delta/2) beyond. Huber (1964).

    An outlier therefore pulls on the fit no harder than a row that is off by `delta`.
    """

    is_convex = is_smooth = has_bounded_derivative = is_zero_at_best = scales_with_target = True
    max_curvature = 1.0

    delta: Annotated[Positive | Literal["auto"], "a number above 0, or auto"] = "auto"

    @property
    def _delta(self) -> float:
        """`for_targets` has replaced `auto` by the time that a loss is worked out."""
        return self.delta  # type: ignore[return-value]

    def value(self, score: float, y: float) -> float:
        slope = self.derivative(score, y)
        return slope * (score - y - slope / 2)

    def derivative(self, score: float, y: float) -> float:
        return min(max(score - y, -self._delta), self._delta)

    def second_derivative(self, score: float, y: float) -> float:
        return 1.0 if abs(score - y) <= self._delta else 0.0

    def bregman_divergence(self, score: float, slope: float, shift: float, y: float) -> float:
        """The slope grows by `turn` on the way, and then stays level for the rest of it."""
        outside = score - y - slope  # how far the residual is beyond delta before the shift
        turn = min(max(outside + shift, -self._delta - slope), self._delta - slope)
        return turn * (outside + shift - turn / 2)

    def for_targets(self, y: Array, weights: Weights) -> Self:
        is_given = self.delta != "auto"
        return self if is_given else replace(self, delta=weights.median_deviation(y) or 1.0)

    def in_units(self, scale: float) -> Self:
        return replace(self, delta=self._delta / scale)

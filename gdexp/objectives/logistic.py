from dataclasses import dataclass

from gdexp.engine.arrays import Array
from gdexp.engine.elementary import exp, expm1, log1p
from gdexp.engine.loss import Loss
from gdexp.objectives.row_loss import RowLoss
from gdexp.objectives.softmax import LONG_SHIFT, Softmax, probability_less_truth

_LINEAR_BEYOND = 600.0  # So far on the wrong side, the loss is a straight line and exp overflows.


@dataclass(frozen=True, kw_only=True)
class Logistic(RowLoss):
    """The log loss, log(1 + exp(−s·θᵀx)) with s = ±1 for the class; for more classes, the softmax.

    Each formula keeps its digits at any score.
    """

    target, link = "classes", "logit"
    is_convex = is_smooth = has_bounded_derivative = is_zero_at_best = True
    max_curvature = 0.25
    escape_cause = "The classes can be separated, wholly or in part"

    def value(self, score: float, y: float) -> float:
        error = (1 - 2 * y) * score
        return max(error, 0.0) + log1p(exp(-abs(error)))

    def derivative(self, score: float, y: float) -> float:
        return probability_less_truth(score, y)

    def second_derivative(self, score: float, y: float) -> float:
        odds = exp(-abs(score))
        return odds / (1 + odds) ** 2

    def bregman_divergence(self, score: float, slope: float, shift: float, y: float) -> float:
        """log(1 + q·(eᵗ − 1)) − q·t, for a shift t towards the class of lesser probability q."""
        margin, q = abs(score), min(abs(slope), 1 - abs(slope))
        t = -shift if score > 0 else shift
        # After a long shift, q·eᵗ comes from the margin, since q itself may have underflowed.
        grown = expm1(t if t < LONG_SHIFT else min(t - margin, _LINEAR_BEYOND))
        inner = q * grown if t < LONG_SHIFT else (1 - q) * (grown + 1) - q
        divergence: float = log1p(inner) + max(t - margin - _LINEAR_BEYOND, 0.0) - q * t
        return 0.0 if divergence < 0 else divergence

    def falling_side(self, y: Array) -> Array:
        return 2 * y - 1

    def for_engine(self, classes: int) -> Loss:
        return Softmax(classes) if classes > 2 else super().for_engine(classes)

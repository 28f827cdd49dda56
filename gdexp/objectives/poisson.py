from dataclasses import dataclass

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.elementary import exp, exp_less_tangent, log
from gdexp.objectives.row_loss import RowLoss


@dataclass(frozen=True, kw_only=True)
class Poisson(RowLoss):
    """Half the Poisson deviance of a count y from its mean μ = exp(θᵀx): μ − y + y·log(y/μ).

    Its second derivative is μ, which has no bound. Nelder and Wedderburn (1972).
    """

    target, link = "nonnegative", "log"
    is_convex = is_smooth = is_zero_at_best = True
    escape_cause = "Some rows whose count is 0 can be separated from the others"

    def value(self, score: float, y: float) -> float:
        return y * exp_less_tangent(score - log(y)) if y > 0 else exp(score)

    def derivative(self, score: float, y: float) -> float:
        return exp(score) - y

    def second_derivative(self, score: float, y: float) -> float:
        return exp(score)

    def bregman_divergence(self, score: float, slope: float, shift: float, y: float) -> float:
        # After a long shift, the mean comes from the new score, since the old may have underflowed.
        mean = exp(score)
        return (
            mean * exp_less_tangent(shift) if shift < 1 else exp(score + shift) - mean * (1 + shift)
        )

    def falling_side(self, y: Array) -> Array:
        return np.where(y == 0, -1.0, 0.0)

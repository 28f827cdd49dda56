"""The base of every loss of one row: two methods to write, and facts that it may declare.

Nothing else in gdexp knows one loss from another. It only reads these methods and facts, and
`tests/objectives/test_conformance.py` checks each claim for every loss in `conf/objective/`.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator

from gdexp.engine.arrays import Array
from gdexp.engine.loss import Loss
from gdexp.engine.weights import Weights
from gdexp.errors import GdexpError
from gdexp.objectives.links import Link
from gdexp.objectives.one_score import OneScore
from gdexp.settings import NonNegative, Settings
from gdexp.text import count, number

Target = Literal["real", "nonnegative", "two classes", "classes"]

_DIFFERENCE_WIDTH = 1e-6  # of a score's size. It balances a difference's bias and its rounding.
# A difference of two losses that is below this share of them has fewer than six digits left.
_CANCELLATION = 1e-10
_ROUNDING = 1e-14  # of a loss that has come through a few operations


def better_estimate(plain: float, trapezoid: float, size: float) -> float:
    """Choose between a Bregman divergence as a difference of losses of this size, and by a rule.

    The trapezoid rule has all its digits but a bias, so it serves only where that cannot show.
    """
    is_noise = abs(plain) < _CANCELLATION * size and abs(plain - trapezoid) < _ROUNDING * size
    return trapezoid if is_noise else plain


def _not_nan(value: float) -> float:
    if math.isnan(value):
        raise ValueError
    return value


_Limit = Annotated[float, AfterValidator(_not_nan)] | None
Bound = Annotated[_Limit | list[_Limit], "a number, null, or a list with one for each coefficient"]


@dataclass(frozen=True, kw_only=True)
class RowLoss(Settings):
    """A loss ℓ(score, y) of one row, whose score is θᵀx. J is its mean, plus the penalties.

    The four methods of a score are compiled, so they take and return single numbers.
    """

    group = "objective"
    unstored: ClassVar = {"lower": None, "upper": None}

    reduction: Annotated[Literal["mean", "sum"], "mean or sum"] = "mean"
    l2: NonNegative = 0.0
    l1: NonNegative = 0.0
    lower: Bound = None
    upper: Bound = None

    def value(self, score: float, y: float) -> float:
        raise NotImplementedError

    def derivative(self, score: float, y: float) -> float:
        """The derivative of `value` in the score."""
        raise NotImplementedError

    # The facts. Each default claims nothing, so a loss declares only those that hold for it.

    # What y may be. Classes are numbered from 0, and "classes" allows more than two.
    target: ClassVar[Target] = "real"
    # What the score stands for: the mean of y itself, its logarithm or its log odds.
    link: ClassVar[Link] = "identity"
    # Only a convex loss gets a certified optimum.
    is_convex = False
    # Whether the derivative is continuous. A loss with a kink gets no certified optimum either.
    is_smooth = False
    # A bound on the second derivative. Without one, gdexp measures the curvature on a run's way.
    max_curvature = math.inf
    # Whether the derivative is bounded, so that no η can make J grow without bound.
    has_bounded_derivative = False
    # Whether it is (score − y)² / 2, which has a closed form and an exact theory.
    is_squared_error = False
    # Whether it tends to 0 where the fit is perfect. Otherwise J's size says nothing of the fit.
    is_zero_at_best = False
    # Whether ℓ(a·score + b, a·y + b) is a²·ℓ, so that y can be standardized. See `in_units`.
    scales_with_target = False
    # Why J has no minimum, where `falling_side` lets that happen.
    escape_cause = "Some rows can be separated from the others"
    # What a run should tell the user about the loss.
    notices = ()  # type: tuple[str, ...]

    # Methods with a default, which a loss may replace.

    def second_derivative(self, score: float, y: float) -> float:
        """By default, a central difference of the derivative."""
        width = _DIFFERENCE_WIDTH * (abs(score) + min(abs(y), 1.0)) or _DIFFERENCE_WIDTH
        return (self.derivative(score + width, y) - self.derivative(score - width, y)) / (2 * width)

    def bregman_divergence(self, score: float, slope: float, shift: float, y: float) -> float:
        """How far ℓ(score + shift) lies above the tangent at `score`, which has this `slope`.

        A run's gap is a sum of these. Where the plain difference would cancel to noise, the
        default takes the trapezoid rule on the derivative, which is exact for a parabola.
        """
        here = self.value(score, y)
        plain = self.value(score + shift, y) - here - slope * shift
        trapezoid = shift * (self.derivative(score + shift, y) - slope) / 2
        return better_estimate(plain, trapezoid, abs(here) + abs(slope * score))

    def falling_side(self, y: Array) -> Array:
        """For each row: 1 or −1 if its loss falls for ever as the score grows or falls, else 0."""
        return np.zeros(len(y))

    def for_targets(self, y: Array, weights: Weights) -> Self:
        """The same loss, with any setting that depends on the training targets filled in."""
        return self

    def in_units(self, scale: float) -> Self:
        """The same loss for targets that have been divided by `scale`."""
        return self

    def for_engine(self, classes: int) -> Loss:
        return OneScore(self)

    # What follows from the keys and the facts.

    @property
    def classifies(self) -> bool:
        return self.target in ("two classes", "classes")

    @property
    def resists_outliers(self) -> bool:
        """Whether a wild target hardly moves the fit, so that it must not set any scale either."""
        return self.has_bounded_derivative and not self.classifies

    def __post_init__(self) -> None:
        for key in ("lower", "upper"):
            if hasattr(getattr(self, key), "iloc"):
                raise GdexpError(
                    f"objective.{key} goes by position, and would ignore this Series's labels. "
                    f"Pass {key}[X.columns].tolist()."
                )
        super().__post_init__()
        lengths = [len(bound) for bound in (self.lower, self.upper) if isinstance(bound, list)]
        self.bounds(max(lengths, default=1))

    def bounds(self, coefficients: int) -> tuple[Array, Array]:
        """The lower and the upper bound of each coefficient, in the user's units."""
        lower = _spelled_out("lower", self.lower, -math.inf, coefficients)
        upper = _spelled_out("upper", self.upper, math.inf, coefficients)
        for j in np.flatnonzero((lower > upper) | (lower == math.inf) | (upper == -math.inf)):
            is_listed = isinstance(self.lower, list) or isinstance(self.upper, list)
            raise GdexpError(
                f"objective.lower is {number(lower[j], 15)} and objective.upper is "
                f"{number(upper[j], 15)}{f' for coefficient {j + 1}' * is_listed}, so no number "
                "lies between them. Mend one of the two."
            )
        return lower, upper


def _spelled_out(key: str, bound: Any, absent: float, coefficients: int) -> Array:
    if isinstance(bound, list) and len(bound) != coefficients:
        raise GdexpError(
            f"objective.{key} lists {count(len(bound), 'bound')} for "
            f"{count(coefficients, 'coefficient')}. Give one for each but the intercept, with null "
            "for no bound, or a single number for all. A fit without bounds names the "
            "coefficients, of which a constant column has none and a category several."
        )
    limits = bound if isinstance(bound, list) else [bound]
    return np.full(coefficients, [absent if limit is None else limit for limit in limits])

"""Settings of the objectives."""

from dataclasses import dataclass
from inspect import signature
from typing import Annotated, Literal

from pydantic import Field

from gdexp.settings.base import NonNegative, Positive, Settings


@dataclass(frozen=True, kw_only=True)
class DataLoss(Settings):
    """A loss of the linear model θᵀx over the rows of a dataset."""

    group = "objective"

    reduction: Annotated[Literal["mean", "sum"], "mean or sum"] = "mean"
    l2: NonNegative = 0.0


@dataclass(frozen=True, kw_only=True)
class LeastSquares(DataLoss):
    """Half the squared error."""


@dataclass(frozen=True, kw_only=True)
class Logistic(DataLoss):
    """The log loss of two classes."""


@dataclass(frozen=True, kw_only=True)
class Landscape(Settings):
    """A function of one or two variables that needs no data."""

    group = "objective"


@dataclass(frozen=True, kw_only=True)
class Parabola(Landscape):
    """J = curvature · w² / 2."""

    curvature: Positive = 2.0


@dataclass(frozen=True, kw_only=True)
class DoubleWell(Landscape):
    """J = (w² − 1)² + tilt · w."""

    tilt: Annotated[float, Field(gt=0, le=1.5), "above 0 and at most 1.5, to keep two wells"] = 0.3


@dataclass(frozen=True, kw_only=True)
class Rosenbrock(Landscape):
    """J = (1 − x)² + steepness · (y − x²)²."""

    steepness: Positive = 100.0


@dataclass(frozen=True, kw_only=True)
class Himmelblau(Landscape):
    """J = (x² + y − 11)² + (x + y² − 7)²."""


def needs_data(objective: type) -> bool:
    """Whether an objective class, built in or a user's, is a loss over rows."""
    if issubclass(objective, Settings):
        return issubclass(objective, DataLoss)
    # A user's loss is loss(self, theta) or loss(self, theta, X, y).
    return len(signature(objective.loss).parameters) > 2  # type: ignore[attr-defined]

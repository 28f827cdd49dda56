"""What the local analysis can find."""

from enum import StrEnum
from typing import NamedTuple

from gdexp.engine.arrays import Array

ESCAPE_LENGTH = 0.05  # of θ's size: far enough from a stationary point for a descent to get going
MOST_HEIGHT = 0.01  # of J's variation around the start. A run that ends higher is at no minimum.


class PointKind(StrEnum):
    MINIMUM = "a minimum"
    SADDLE = "a saddle"
    MAXIMUM = "a maximum"
    INFLECTION = "an inflection"
    PLATEAU = "a plateau"
    SLOPE = "a slope"


class DescentEnd(NamedTuple):
    """Where a careful descent ends."""

    theta: Array
    loss: float
    is_minimum: bool = False  # whether J rises or stays level all around
    keeps_falling: bool = False  # whether J goes on falling, to a limit or without bound
    error: float = 0.0  # by how much `loss` may be too high
    is_kink: bool = False  # whether the slope stays steep right up to it


class LocalAnalysis(NamedTuple):
    """What lies around the end of a run."""

    kind: PointKind
    ahead: DescentEnd  # the lowest point that was reached from there
    escape: Array | None = None  # a start that gets a descent off a stationary point here or ahead

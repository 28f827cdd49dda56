"""Objectives of one or two variables, with their minima. `rise` is J − J* without cancellation."""

from typing import NamedTuple

import numpy as np

from gdexp.core.compute import Array, Indices
from gdexp.settings import objectives


class Bowl(NamedTuple):
    curvature: float

    def gradient(self, theta: Array, order: Indices, start: int, stop: int, out: Array) -> None:
        out[0] = self.curvature * theta[0]

    def rise(self, w: Array) -> Array:
        return self.curvature / 2 * w**2

    def facts(self) -> "Facts":
        return Facts([5.0], [[0.0]])


class Wells(NamedTuple):
    tilt: float
    lowest: float
    higher: float

    def gradient(self, theta: Array, order: Indices, start: int, stop: int, out: Array) -> None:
        out[0] = 4 * theta[0] * (theta[0] ** 2 - 1) + self.tilt

    def rise(self, w: Array) -> Array:
        # The minimum is a double root of J − J*.
        return (w - self.lowest) ** 2 * ((w + self.lowest) ** 2 + 2 * (self.lowest**2 - 1))

    def facts(self) -> "Facts":
        floor = (self.lowest**2 - 1) ** 2 + self.tilt * self.lowest
        return Facts([1.5], [[self.lowest]], floor, [[self.higher]])


class Valley(NamedTuple):
    steepness: float

    def gradient(self, theta: Array, order: Indices, start: int, stop: int, out: Array) -> None:
        wall = 2 * self.steepness * (theta[1] - theta[0] ** 2)
        out[0] = 2 * (theta[0] - 1) - 2 * theta[0] * wall
        out[1] = wall

    def rise(self, x: Array, y: Array) -> Array:
        return (1 - x) ** 2 + self.steepness * (y - x**2) ** 2

    def facts(self) -> "Facts":
        return Facts([-1.2, 1.0], [[1.0, 1.0]])


class FourPits(NamedTuple):
    a: float = 11.0
    b: float = 7.0

    def gradient(self, theta: Array, order: Indices, start: int, stop: int, out: Array) -> None:
        first, second = theta[0] ** 2 + theta[1] - self.a, theta[0] + theta[1] ** 2 - self.b
        out[0] = 4 * theta[0] * first + 2 * second
        out[1] = 2 * first + 4 * theta[1] * second

    def rise(self, x: Array, y: Array) -> Array:
        return (x**2 + y - self.a) ** 2 + (x + y**2 - self.b) ** 2

    def facts(self) -> "Facts":
        # Both squares vanish where y = a − x² and (a − x²)² + x − b = 0.
        roots = np.roots([1, 0, -2 * self.a, 1, self.a**2 - self.b]).real
        return Facts([0.0, 0.0], [[x, self.a - x**2] for x in sorted(roots, reverse=True)])


class Facts(NamedTuple):
    start: list[float]
    minima: list[list[float]]  # the lowest ones
    floor: float = 0.0  # J*
    local_minima: list[list[float]] = []  # noqa: RUF012


Surface = Bowl | Wells | Valley | FourPits


def surface(objective: objectives.Landscape) -> Surface:
    match objective:
        case objectives.Parabola():
            return Bowl(objective.curvature)
        case objectives.DoubleWell():
            lowest, _, higher = sorted(np.roots([4, 0, -4, objective.tilt]).real.tolist())
            return Wells(objective.tilt, lowest, higher)
        case objectives.Rosenbrock():
            return Valley(objective.steepness)
        case _:
            return FourPits()

"""Functions without data, each with its facts worked out by hand.

Every point at which the gradient vanishes is listed, under the name that a verdict would give it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy import cos, exp, pi, sqrt

import gdexp
from tests.audit.plugins import TwoWells


@dataclass(frozen=True, repr=False)
class Function:
    text: str
    value: Callable
    # Each kind of point has a list, or a function that lists those nearest to a place.
    points: dict = field(default_factory=dict)
    # Where J surely keeps falling as θ grows. None if it does so nowhere.
    falls: Callable | None = None
    # Where a function that falls elsewhere surely leads down to a minimum.
    basin: Callable = lambda *theta: False
    curvature: float | None = None  # L, if it is a convex quadratic with one minimum
    landscape: object = None  # what to pass to gdexp in place of the text

    def __repr__(self):
        return repr(self.landscape or self.text)

    @property
    def size(self):
        return self.value.__code__.co_argcount

    @property
    def has_declared_minima(self):
        return bool(self.landscape or self.curvature)

    def listed(self, kind, theta):
        points = self.points.get(kind, [])
        return np.reshape(points(*theta) if callable(points) else points, (-1, self.size))


def _lattice(*corners):
    """The nearest copy of each corner, for a function with periods of 2π in x and π in y."""
    periods = np.array([2 * pi, pi])
    return lambda x, y: corners + periods * np.round((np.array([x, y]) - corners) / periods)


def _on_hyperbola(x, y):
    """A point with xy = 1 that is all but the nearest, for a place close to that curve."""
    if abs(x) > abs(y):
        return x, 1 / x
    return (1 / y, y) if y else (1, 1)


def _wells(*slope):
    """For a quartic in one variable, from the coefficients of its derivative."""
    left, ridge, right = np.sort(np.roots(slope).real)
    return {"minimum": [left, right], "maximum": [ridge]}


def _beale(x, y):
    return (1.5 - x + x * y) ** 2 + (2.25 - x + x * y**2) ** 2 + (2.625 - x + x * y**3) ** 2


def _rosenbrock(x, y):
    return (1 - x) ** 2 + 100 * (y - x**2) ** 2


DECLARED = [
    Function("w^2", lambda w: w**2, {"minimum": [0]}, curvature=2, landscape=gdexp.Parabola()),
    Function(
        "(w^2-1)^2+0.3*w",
        lambda w: (w**2 - 1) ** 2 + 0.3 * w,
        _wells(4, 0, -4, 0.3),
        landscape=gdexp.DoubleWell(),
    ),
    Function(
        "(1-x)^2+100*(y-x^2)^2", _rosenbrock, {"minimum": [1, 1]}, landscape=gdexp.Rosenbrock()
    ),
    Function(
        "(x^2+y-11)^2+(x+y^2-7)^2",
        lambda x, y: (x**2 + y - 11) ** 2 + (x + y**2 - 7) ** 2,
        {
            "minimum": [
                (3, 2),
                (-2.805118086953, 3.131312518251),
                (-3.779310253378, -3.283185991286),
                (3.584428340330, -1.848126526964),
            ],
            "maximum": [-0.270844590667, -0.923038556480],
            "saddle": [
                (-3.073025750764, -0.081353044288),
                (-0.127961346731, -1.953714980245),
                (0.086677504555, 2.884254701175),
                (3.385154183607, 0.073851879838),
            ],
        },
        landscape=gdexp.Himmelblau(),
    ),
    Function(
        "3*x^4-4*x^3-12*x^2+y^2",
        lambda x, y: 3 * x**4 - 4 * x**3 - 12 * x**2 + y**2,
        {"minimum": [(2, 0), (-1, 0)], "saddle": [0, 0]},
        landscape=TwoWells(),
    ),
]

TYPED = [
    # Bowls, one of them flat at the bottom.
    Function("x^2+10*y^2", lambda x, y: x**2 + 10 * y**2, {"minimum": [0, 0]}, curvature=20),
    Function("(1-x)^2+100*(y-x^2)^2", _rosenbrock, {"minimum": [1, 1]}),
    Function("x^4", lambda x: x**4, {"minimum": [0]}),
    # Saddles, maxima and inflections between minima.
    Function("x^4-3*x^2+x", lambda x: x**4 - 3 * x**2 + x, _wells(4, 0, -6, 1)),
    Function("3*x^4-4*x^3", lambda x: 3 * x**4 - 4 * x**3, {"minimum": [1], "inflection": [0]}),
    Function(
        "(x^2-1)^2+y^2",
        lambda x, y: (x**2 - 1) ** 2 + y**2,
        {"minimum": [(1, 0), (-1, 0)], "saddle": [0, 0]},
    ),
    Function(
        "cos(x)+cos(2*y)",
        lambda x, y: cos(x) + cos(2 * y),
        {
            "minimum": _lattice((pi, pi / 2)),
            "maximum": _lattice((0, 0)),
            "saddle": _lattice((0, pi / 2), (pi, 0)),
        },
    ),
    # Kinks.
    Function("abs(x)", lambda x: abs(x), {"minimum": [0]}),
    Function("sqrt(x^2+y^2)", lambda x, y: sqrt(x**2 + y**2), {"minimum": [0, 0]}),
    Function("abs(x-1)+y^2", lambda x, y: abs(x - 1) + y**2, {"minimum": [1, 0]}),
    # Flat valleys of minima: a line, a circle and a hyperbola.
    Function(
        "(x+y-1)^2",
        lambda x, y: (x + y - 1) ** 2,
        {"minimum": lambda x, y: ((x - y + 1) / 2, (y - x + 1) / 2)},
    ),
    Function(
        "(x^2+y^2-1)^2",
        lambda x, y: (x**2 + y**2 - 1) ** 2,
        {
            "minimum": lambda x, y: (cos(np.arctan2(y, x)), np.sin(np.arctan2(y, x))),
            "maximum": [0, 0],
        },
    ),
    Function(
        "(x*y-1)^2", lambda x, y: (x * y - 1) ** 2, {"minimum": _on_hyperbola, "saddle": [0, 0]}
    ),
    # Endless valleys, in which J falls towards a limit.
    Function(
        "exp(-x)+(y-1)^2",
        lambda x, y: exp(-x) + (y - 1) ** 2,
        falls=lambda x, y: x > 0 and abs(y - 1) < 1,
    ),
    Function("1/(1+x^2)", lambda x: 1 / (1 + x**2), {"maximum": [0]}, lambda x: abs(x) > 1),
    Function(  # Below the saddle's height of 1 the gradient vanishes nowhere.
        "(x*y-1)^2+y^2",
        lambda x, y: (x * y - 1) ** 2 + y**2,
        {"saddle": [0, 0]},
        falls=lambda x, y: (x * y - 1) ** 2 + y**2 < 0.5,
    ),
    Function(  # Beale's. A wall of height 14.2 stands at x = 0, and no valley ends below 0.45.
        "(1.5-x+x*y)^2+(2.25-x+x*y^2)^2+(2.625-x+x*y^3)^2",
        _beale,
        {"minimum": [3, 0.5], "saddle": [(0, 1), (0.100537937323, -2.644513585023)]},
        falls=lambda x, y: x < 0 and _beale(x, y) < 7,
        basin=lambda x, y: _beale(x, y) < 0.4,
    ),
    # Falls without bound.
    Function(
        "x^2-y^2", lambda x, y: x**2 - y**2, {"saddle": [0, 0]}, lambda x, y: abs(y) > abs(x) + 1
    ),
    Function("x^3", lambda x: x**3, {"inflection": [0]}, lambda x: x < -1),
    Function(
        "x^3-3*x+y^2",
        lambda x, y: x**3 - 3 * x + y**2,
        {"minimum": [1, 0], "saddle": [-1, 0]},
        falls=lambda x, y: x < -1.5 and x**3 - 3 * x + y**2 < 2,
        basin=lambda x, y: x > -0.5 and x**3 - 3 * x + y**2 < 1,
    ),
]

"""Whether a user's loss is convex, as far as its slopes along some lines show."""

from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.problem import Problem

_SHORTEST, _LONGEST = 1e-3, 1e3  # in units of a score, and of the target's size
_SLOPE_ROUNDING = 1e-6  # of the terms of a slope, generously, since a false alarm costs the optimum


class Scan(NamedTuple):
    is_convex: bool
    other_basins: list[Array]  # points from which J falls away from the centre


def scan(problem: Problem, centre: Array, directions: Array, size: float) -> Scan:
    """A convex J has a slope that never falls along a line. `size` is the target's."""
    low, high = _SHORTEST * min(size, 1.0), _LONGEST * max(size, 1.0)
    distances = np.geomspace(low, high, min(int(np.log2(high / low)), 40))
    is_convex, other_basins = True, []
    for direction in (*directions, *-directions):
        points = centre + distances[:, None] * direction
        terms = problem.gradients(np.vstack([centre, points])) * direction
        slopes, rounding = terms.sum(axis=1), _SLOPE_ROUNDING * np.abs(terms).sum(axis=1)
        # Near the centre the terms vanish, but their rounding stays that of the slopes further out.
        rounding += _SLOPE_ROUNDING * np.nanmin(np.abs(slopes[len(slopes) // 2 :]), initial=np.inf)
        falls = (slopes + rounding)[1:] < np.fmax.accumulate(slopes - rounding)[:-1]
        is_convex &= not (falls & np.isfinite(slopes[1:]) & np.isfinite(slopes[:-1])).any()
        other_basins += list(points[falls & (slopes[1:] < 0)][:1])
    return Scan(is_convex, other_basins)

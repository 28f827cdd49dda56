"""Whether a user's loss is convex, as far as its slopes along some lines show."""

from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.design import Design
from gdexp.engine.problem import Problem

# Slopes are taken at distances that about double, from well below the smaller of 1 and the
# problem's size to well above the larger.
_SHORTEST, _LONGEST, _MOST_DISTANCES = 1e-3, 1e3, 40
_SLOPE_ROUNDING = 1e-6  # of the terms of a slope, generously, since a false alarm costs the optimum
_LINES = 4  # axes, and as many random directions, for a function without data


class Scan(NamedTuple):
    is_convex: bool
    other_basins: list[Array]  # points from which J falls away from the centre


def scan(problem: Problem, centre: Array) -> Scan:
    """Follow lines through `centre`. Along a line, the slope of a convex J never falls."""
    if design := problem.design:
        directions, size = _directions_on_data(problem, design), float(np.abs(design.y).max())
    else:
        directions, size = _directions_without_data(problem.size), float(np.abs(centre).max())
    low, high = _SHORTEST * min(size or 1.0, 1.0), _LONGEST * max(size, 1.0)
    distances = np.geomspace(low, high, min(int(np.log2(high / low)), _MOST_DISTANCES))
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


def _directions_on_data(problem: Problem, design: Design) -> Array:
    """The first axis, a random direction and Xᵀy. The last two change the scores by about 1."""
    (x, y), basis = design.matrix, problem.whitened_basis
    basis = np.eye(min(problem.size, 3), problem.size) if basis is None else basis
    mixed = np.random.default_rng(0).standard_normal(len(basis)) @ basis / len(basis) ** 0.5
    along_data = y @ x
    along_data /= np.sqrt(np.mean((x @ along_data) ** 2)) or 1.0
    return np.array([np.eye(1, problem.size)[0], mixed, along_data])


def _directions_without_data(size: int) -> Array:
    random = np.random.default_rng(0)
    axes = random.permutation(size)[:_LINES, None] == np.arange(size)
    return np.vstack([axes, random.standard_normal((_LINES, size)) / size**0.5])

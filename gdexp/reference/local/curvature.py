"""The curvature of J at one point, measured by differences of the gradient."""

import math

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.problem import Problem
from gdexp.reference.decompositions import largest_eigenvalue

DIFFERENCE_WIDTH = 1e-5  # of θ's size. It balances a central difference's bias and its rounding.
_LANCZOS_TOLERANCE = 1e-2  # of the residual. The eigenvalue is right to about its square.
_LONGEST_FIRST_STEP = 10  # times θ's size


def hessian_norm(problem: Problem, theta: Array) -> float:
    """The greatest size of the Hessian's eigenvalues, or 0 where the gradient is not finite."""
    width = DIFFERENCE_WIDTH * max(1.0, float(np.linalg.norm(theta)))

    def times(vector: Array) -> Array:
        ahead, behind = problem.gradients(theta + width * np.array([vector, -vector]))
        return np.asarray((ahead - behind) / (2 * width))

    norm = largest_eigenvalue(times, problem.size, _LANCZOS_TOLERANCE)
    return norm if math.isfinite(norm) else 0.0


def curvature_of_slope(problem: Problem, theta: Array) -> float:
    """A stand-in where J is straight: a gradient step of its inverse is about as long as θ."""
    slope = np.nan_to_num(math.hypot(*problem.gradients(theta[None])[0]), posinf=0)
    return float(slope / max(np.linalg.norm(theta), 1.0)) or 1.0


def first_step(problem: Problem, theta: Array) -> float:
    """An η for a first step from θ. At an inflection, the curvature alone would allow any."""
    least = curvature_of_slope(problem, theta) / _LONGEST_FIRST_STEP
    return 1 / max(hessian_norm(problem, theta), least)

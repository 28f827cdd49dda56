"""The quantities from which several methods work out `lr=auto` and `lr=optimal`."""

import math

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.objective import Objective
from gdexp.errors import Unsuited

_CUSTOMARY_ADAPTIVE_LR = 1e-3  # Adam's usual default, for a start at which the gradient is 0


def extreme_curvatures(objective: Objective) -> tuple[float, float]:
    """The greatest and the least curvature, L and μ, which `lr=optimal` needs."""
    if objective.is_sampling or not objective.problem.quadratic or not objective.mu:
        raise Unsuited(
            "optimizer.lr=optimal is known only for full-batch least squares with a known μ. "
            "Use optimizer.lr=auto."
        )
    return objective.L, objective.mu


def safe_length(theta: Array, objective: Objective, curvature: float) -> float:
    """How far a gradient step at η = 1 / `curvature` moves a typical parameter.

    An adaptive method moves each parameter by about η, so its η should be such a length.
    """
    slope = float(np.linalg.norm(objective.problem.gradients(theta[None])))
    return slope / math.sqrt(len(theta)) / curvature or _CUSTOMARY_ADAPTIVE_LR


def safe_with_momentum(beta: float, objective: Objective) -> float:
    """Momentum lengthens steps by up to 1 / (1 − β), so η is cut by that much.

    On a quadratic with exact gradients, theory shows that 1 / L is stable without the cut.
    """
    exact = objective.problem.quadratic and not objective.is_sampling
    return (1 if exact else 1 - beta) / objective.L_batch

"""Whether classes can be separated, wholly or in part, so that their loss has no minimum.

A margin is by how much a row's own class is ahead of one other class. The loss has no minimum if
and only if some direction in θ grows some margins and shrinks none (Albert and Anderson, 1984).
A long descent has gone far along every such direction, and has left the other margins small. So
the direction is what remains of its travel once the part that the small margins see is taken out.
"""

import numpy as np

from gdexp.engine.arrays import EPS, Array, Mask
from gdexp.reference.fit import Fit, Point
from gdexp.reference.preconditioner import Preconditioner, newton_direction

_WIDE_MARGIN = 12.0  # A descent that has settled has pushed the margins that can grow far past it.
_UNCHANGED = 1e-9  # A margin that changes by less, beside others that change by 1, stays as it is.
_MOST_PROJECTIONS = 12


def is_separable(fit: Fit, point: Point, step: Array) -> bool | None:
    """At the end of a descent, with its next step. None means that the question stayed open."""
    if (margins := fit.loss.margins(point.scores, fit.y)) is None:
        return False
    # The step looks only at the nearest of the wide margins, and θ also holds what the first steps
    # did along these directions. Either can mislead, but a direction that is found is a proof.
    answer = None
    for direction in (step / (np.abs(fit.times(step)).max() or 1.0), point.theta):
        if answer := _leads_out(fit, direction, margins < _WIDE_MARGIN):
            break
    return answer


def _leads_out(fit: Fit, direction: Array, fixed: Mask) -> bool | None:
    """Whether some part of a direction keeps the `fixed` margins, grows others and shrinks none."""
    for _ in range(_MOST_PROJECTIONS):
        if fixed.all():
            return False
        direction = _unseen_part(fit, direction, fixed)
        growth = fit.loss.margins(fit.times(direction), fit.y)
        assert growth is not None
        slack = _UNCHANGED + 64 * EPS * (abs(fit.x) @ np.abs(direction).sum(axis=0))[:, None]
        if (growth < 0.1 + slack).all():
            return False
        if (growth > -slack).all():
            return True
        if (np.abs(growth) < slack)[fixed].all():
            fixed |= growth < -slack
    return None


def _unseen_part(fit: Fit, direction: Array, fixed: Mask) -> Array:
    """The part of a direction that changes none of the `fixed` margins.

    Where each row's chances are spread evenly over its fixed classes, the Hessian is flat along
    just those directions, so a Newton step takes the rest away.
    """
    scores = np.where(fixed, 0.0, -1000.0)
    even = fit.at(direction, scores if len(direction) > 1 else scores[:, 1:] - scores[:, :1])
    seen = fit.curved(*fit.loss.curvature(even.slopes, fit.y), direction)
    return direction + newton_direction(fit, even, seen, Preconditioner(fit, even), 1e-13)[0]

"""Whether J falls for ever along some direction, as it does where classes can be separated.

A margin is how far a row has gone in a direction in which its loss falls for ever. For classes, it
is by how much the row's own is ahead of one other. J has no minimum if and only if some direction
in θ grows some margins and shrinks none (Albert and Anderson, 1984).

A long descent has gone far along every such direction, and has left the other margins small. So
the direction is what remains of its path once the part that the small margins see is taken out.
"""

import numpy as np

from gdexp.engine.arrays import EPS, Array, Mask
from gdexp.engine.loss import RowHessians
from gdexp.reference.search.conjugate_gradients import newton_step
from gdexp.reference.search.preconditioner import Preconditioner
from gdexp.reference.search.risk import Point, Risk

_WIDE_MARGIN = 12.0  # A descent that has settled has pushed the margins that can grow far past it.
_UNCHANGED = 1e-9  # A margin that changes by less, beside others that change by 1, stays as it is.
_GROWN = 0.1  # A direction of that size must grow some margin by this much to count.
_CLEARLY = 1e-3  # A margin, or a share of one, that is no mere rounding.
_MOST_PROJECTIONS = 12
_PROJECTION_TOLERANCE = 1e-13


def moves_margins(risk: Risk, point: Point, shifts: Array) -> bool:
    """Near an optimum, steps vanish. While θ is on its way out, each adds about 1 to some margins.

    J may then be as good as level, since those rows have hardly any loss left.
    """
    if (margins := risk.loss.margins(point.scores, risk.y)) is None:
        return False
    changes = risk.loss.margins(shifts, risk.y)
    assert changes is not None
    return bool((np.abs(changes) > _CLEARLY * (1 + np.abs(margins))).any())


def separates_all(risk: Risk, point: Point) -> bool:
    """Whether θ itself is such a direction, as every row's own class is ahead of all the others."""
    margins = risk.loss.margins(point.scores, risk.y)
    return margins is not None and (margins > _CLEARLY).sum() == margins.size - len(margins)


def is_separable(risk: Risk, point: Point, step: Array) -> bool | None:
    """Ask at the end of a descent, with its next step. None means that the question stayed open."""
    if (margins := risk.loss.margins(point.scores, risk.y)) is None:
        return False
    # The step looks only at the nearest of the wide margins, and θ also holds what the first steps
    # did along these directions. Either can mislead, but a direction that is found is a proof.
    answer = None
    for direction in (step / (np.abs(risk.times(step)).max() or 1.0), point.theta):
        if answer := _leads_out(risk, direction, margins < _WIDE_MARGIN):
            break
    return answer


def _leads_out(risk: Risk, direction: Array, fixed: Mask) -> bool | None:
    """Whether some part of a direction keeps the `fixed` margins, grows others and shrinks none.

    It must also meet no bound, however far it goes.
    """
    penalty, free = risk.penalty, np.ones(direction.shape, bool)

    def meets_bound(direction: Array) -> Mask:
        bound = np.where(direction > 0, penalty.upper_bounds, penalty.lower_bounds)
        return np.asarray(np.isfinite(bound) & (direction != 0))

    free &= ~(meets_bound(direction) | ((direction == 0) & penalty.is_bounded))
    for _ in range(_MOST_PROJECTIONS):
        if fixed.all() or not free.any():
            return False
        direction = _unseen_part(risk, direction * free, fixed, None if free.all() else free)
        if (blocked := meets_bound(direction)).any():
            free &= ~blocked
            continue
        growth = risk.loss.margins(risk.times(direction), risk.y)
        assert growth is not None
        slack = _UNCHANGED + 64 * EPS * (abs(risk.x) @ np.abs(direction).sum(axis=0))[:, None]
        if (growth < _GROWN + slack).all():
            return False
        if (growth > -slack).all():
            return True
        if (np.abs(growth) < slack)[fixed].all():
            fixed |= growth < -slack
    return None


def _unseen_part(risk: Risk, direction: Array, fixed: Mask, free: Mask | None) -> Array:
    """The part of a direction, in the `free` parameters, that changes none of the `fixed` margins.

    It makes up a Hessian that is flat along just those directions, so that a Newton step takes the
    rest away. For a softmax, each row's probability is spread evenly over its fixed classes.
    """
    even = fixed / fixed.sum(axis=1, keepdims=True)
    hessians = (
        RowHessians(even, even) if len(direction) > 1 else RowHessians(fixed[:, 1:].astype(float))
    )
    seen, inverse = risk.hessian_times(hessians, direction), Preconditioner(risk, hessians, free)
    return direction + newton_step(risk, hessians, seen, inverse, _PROJECTION_TOLERANCE)[0]

"""Whether J falls for ever along some direction, as it does where classes can be separated.

A margin is how far a row has gone in a direction in which its loss falls for ever. For classes, it
is by how much the row's own is ahead of one other. J has no minimum if and only if some direction
in θ grows some margins and shrinks none (Albert and Anderson, 1984).

A long descent has gone far along every such direction, and has left the other margins small. So
the direction is what remains of its path once the part that the small margins see is taken out.
"""

from itertools import pairwise

import numpy as np

from gdexp.engine.arrays import EPS, Array, Mask
from gdexp.engine.loss import Loss, RowHessians
from gdexp.engine.rows import Rows
from gdexp.reference.search.conjugate_gradients import newton_step
from gdexp.reference.search.preconditioner import Preconditioner, spans_every_direction
from gdexp.reference.search.risk import Point, Risk

_WIDE_MARGIN = 12.0  # A descent that has settled has pushed the margins that can grow far past it.
_UNCHANGED = 1e-9  # A margin that changes by less, beside others that change by 1, stays as it is.
_GROWN = 0.1  # A direction of that size must grow some margin by this much to count.
_CLEARLY = 1e-3  # A margin, or a share of one, that is no mere rounding.
_FIRST_ROWS = 1000  # One of these is nearly always on the wrong side, which spares the others.
_ROWS_A_COLUMN = 20  # A sample of so many has full rank, unless some column is mostly 0.
_RARE_COLUMNS, _RARE_ENTRIES = 20, 100  # So few take no time, and one with more seldom separates.
_MOST_PROJECTIONS = 12
_PROJECTION_TOLERANCE = 1e-13


def escapes_alone(loss: Loss, column: Array, y: Array) -> bool:
    """Whether one parameter is such a direction, in a column with these entries and targets."""
    for direction in (*np.eye(loss.outputs()), *-np.eye(loss.outputs())):
        for rows in (slice(_FIRST_ROWS), slice(None)):
            growth = loss.margins(column[rows, None] * direction, y[rows])
            if growth is not None and (growth < 0).any():
                break
        else:
            if growth is not None and growth.any():
                return True
    return False


def a_rare_column_escapes(x: Rows, y: Array, loss: Loss) -> bool:
    """Among sparse rows, a word that some class never uses settles the question at once."""
    counts = np.bincount(x.indices, minlength=x.shape[1])
    rare = np.flatnonzero((counts > 0) & (counts <= _RARE_ENTRIES))
    columns = x[:, rare[np.argsort(counts[rare], kind="stable")[:_RARE_COLUMNS]]].T.tocsr()
    stored = (slice(*ends) for ends in pairwise(columns.indptr))
    return any(escapes_alone(loss, columns.data[s], y[columns.indices[s]]) for s in stored)


def moves_margins(risk: Risk, point: Point, shifts: Array) -> bool:
    """Near an optimum, steps vanish. While θ is on its way out, each adds about 1 to some margins.

    J may then be as good as level, since those rows have hardly any loss left.
    """
    if np.abs(shifts).max() <= _CLEARLY / 2:  # A margin is at most the difference of two scores.
        return False
    if (margins := risk.loss.margins(point.scores, risk.y)) is None:
        return False
    changes = risk.loss.margins(shifts, risk.y)
    assert changes is not None
    return bool((np.abs(changes) > _CLEARLY * (1 + np.abs(margins))).any())


def separates_all(risk: Risk, point: Point) -> bool:
    """Whether θ itself is such a direction, as every row's own class is ahead of all the others."""
    for rows in (slice(_FIRST_ROWS), slice(None)):
        margins = risk.loss.margins(point.scores[rows], risk.y[rows])
        if margins is None or (margins > _CLEARLY).sum() < margins.size - len(margins):
            return False
    return True


def is_separable(risk: Risk, point: Point, step: Array) -> bool | None:
    """Ask at the end of a descent, with its next step. None means that the question stayed open."""
    # Where the rows with small margins leave no direction unseen, a sample usually shows it.
    rows = np.arange(0, len(risk.y), max(len(risk.y) // (_ROWS_A_COLUMN * risk.x.shape[1]), 1))
    if (sample := risk.loss.margins(point.scores[rows], risk.y[rows])) is not None:
        is_small = (sample < _WIDE_MARGIN).all(axis=1)
        if len(rows) < len(risk.y) and spans_every_direction(risk.x[rows[is_small]]):
            return False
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
        if (growth < _GROWN).all():  # This spares the copy of the rows that follows.
            return False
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
    seen, _ = risk.hessian_product(hessians)(direction)
    inverse = Preconditioner(risk, hessians, free)
    return direction + newton_step(risk, hessians, seen, inverse, _PROJECTION_TOLERANCE).change

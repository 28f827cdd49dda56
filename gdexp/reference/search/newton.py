"""The optimum of a smooth convex J by Newton's method, or the finding that there is none."""

from copy import copy

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.moments import moments
from gdexp.engine.rows import cells
from gdexp.reference.search.conjugate_gradients import NewtonSteps
from gdexp.reference.search.risk import Found, Point, Risk
from gdexp.reference.search.separation import is_separable, moves_margins, separates_all
from gdexp.reference.search.state import SETTLED, Search

_MOST_STEPS = 200
_MOST_FAILURES = 5  # steps that conjugate gradients could not finish
_MOST_LEVEL_STEPS = 40  # Where θ still moves after so many that left J level, rounding moves it.

# Newton's decrement is twice the fall that a step promises. These are shares of J's scale.
_LEVEL = 1e-8  # From here on, it is worth asking whether θ is on its way to infinity.
_ROUNDING = 1e-10  # Below this, a decrement that has stopped falling is rounding.
_NOTHING = 1e-21  # No step on a large table is solved for beyond this.

# How exactly conjugate gradients solve for a step: roughly at first, and then ever more finely.
_ROUGHEST, _FINEST, _FINEST_IF_SMALL = 0.3, 1e-4, 1e-8
_SMALL_CELLS = 2**15  # A table this small is solved to the last digit in no more time.

# On a parabola a step gives half its decrement. One that gives clearly more, and is still a fair
# share of J, has fallen short, as steps do far from the optimum of a log loss.
_SHORT_FALL, _FAR_OUT = 0.54, 1e-4
_STRETCH, _LONGEST = 1.4, 4.0

_ROWS_A_SAMPLED_ROW = 16
_SAMPLED_ROWS_A_PARAMETER = 50  # The sample's optimum then leaves about a hundredth of the gap.
_LARGE_CELLS = 2**21  # On a smaller table, the interpreter's work for the sample costs too much.


def smooth_optimum(search: Search, settled: float = SETTLED) -> Found:
    """The error is half of Newton's decrement, or infinite where the method has not got there.

    The search ends at a decrement that is the share `settled` of J's scale.
    """
    risk, point = search.risk, _start(search)
    is_small = cells(risk.x) * risk.loss.outputs() < _SMALL_CELLS
    can_escape = not risk.penalty.l2.any()
    # To tell whether θ escapes, the preconditioner must be whole and fresh.
    steps = NewtonSteps(risk, always_whole=is_small or can_escape)
    last_decrement, tolerance, failures, level_steps = np.inf, _ROUGHEST, 0, 0
    needed = tolerance  # A decrement from a rougher solve certifies nothing.

    for _ in range(_MOST_STEPS):
        gradient, scale = risk.gradient(point), search.scale(point)
        floor = 0.0 if is_small else _NOTHING * scale
        hessians = search.damped_hessians(point)
        step, shifts, is_solved = steps.solve(hessians, gradient, tolerance, floor)
        decrement = abs(float(np.vdot(gradient, step)))
        share = search.undamped(decrement) / scale
        is_solved_finely = is_solved and tolerance <= needed
        is_level = is_solved_finely and (
            share <= settled or (share <= _ROUNDING and decrement >= last_decrement)
        )
        is_moving = share <= _LEVEL and moves_margins(risk, point, shifts)

        if can_escape and (is_moving or is_level):
            if separable := is_separable(risk, point, step):
                return Found(point, np.inf, escapes=True)
            is_level &= separable is not None
        level_steps += is_level
        if is_level and (not is_moving or level_steps > _MOST_LEVEL_STEPS):
            if is_moving and can_escape:
                break
            final = risk.at(point.theta + step, point.scores + shifts)
            is_better = final.loss <= point.loss + SETTLED * scale
            return Found(final if is_better else point, share * scale / 2)

        point = _move(search, point, step, shifts, decrement)
        if can_escape and separates_all(risk, point):
            return Found(point, np.inf, escapes=True)
        needed = float(np.clip(share**0.5, _FINEST_IF_SMALL if is_small else _FINEST, _ROUGHEST))
        tolerance = needed
        if share > _ROUNDING and last_decrement and not (is_small or can_escape):
            # While the decrement falls slowly, a fine solve is wasted. Eisenstat and Walker (1996).
            tolerance = float(np.clip(decrement / last_decrement, needed, _ROUGHEST))
        last_decrement, failures = decrement, failures + (not is_solved)
        if failures > _MOST_FAILURES or risk.budget.is_spent or not np.isfinite(share):
            break
    return Found(point, np.inf, escapes=can_escape and bool(is_separable(risk, point, step)))


def _start(search: Search) -> Point:
    """On a tall table, the first digits come from a sample of the rows at a part of the cost."""
    risk, start = search.risk, search.start
    count = len(risk.y) // _ROWS_A_SAMPLED_ROW
    if count < _SAMPLED_ROWS_A_PARAMETER * start.theta.size or cells(risk.x) < _LARGE_CELLS:
        return start
    offsets = np.random.default_rng(0).integers(_ROWS_A_SAMPLED_ROW, size=count)
    chosen = _ROWS_A_SAMPLED_ROW * np.arange(count) + offsets
    x, y, weights = risk.x[chosen], risk.y[chosen], risk.weights.of_rows(chosen)
    # A ridge that is worth one row keeps θ finite where only the sample can be separated.
    per_row = risk.per_row * len(risk.y) / count
    curvature = risk.loss.hessians(start.scores[chosen], start.slopes[chosen], y).own.mean()
    penalty = copy(risk.penalty)
    penalty.l2 = penalty.l2 + per_row * abs(curvature) * moments(x)[1] ** 2
    sample = Search(Risk(x, y, weights, risk.loss, per_row, penalty, risk.budget), None)
    sample.start = sample.risk.at(start.theta, start.scores[chosen])
    found = risk.at(smooth_optimum(sample, settled=start.theta.size / count).point.theta)
    return found if found.loss < start.loss else start


def _move(search: Search, point: Point, step: Array, shifts: Array, decrement: float) -> Point:
    """Take as much of the step as pays, or more where it falls short."""
    best, length = search.along(search.risk, point, step, shifts, decrement, most=1.0)
    search.adapt_damping(length)
    is_far_out = decrement > _FAR_OUT * search.scale(point)
    while (
        is_far_out and 1 <= length < _LONGEST and point.loss - best.loss > _SHORT_FALL * decrement
    ):
        length *= _STRETCH
        further = search.risk.at(point.theta + length * step, point.scores + length * shifts)
        if not further.loss < best.loss:
            break
        best = further
    return best

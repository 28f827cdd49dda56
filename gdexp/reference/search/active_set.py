"""The optimum under an l1 penalty or bounds.

A parameter is pinned where it sits at a bound or at l1's kink, and free elsewhere. Coordinate
descent on a working set finds out which are pinned. J is smooth in the free ones, so Newton's
method takes them the rest of the way. A duality gap or Newton's decrement certifies the result.
"""

import numpy as np

from gdexp.engine.arrays import EPS, Array, Mask
from gdexp.engine.matrices import matrix
from gdexp.engine.models import Linear
from gdexp.engine.rows import is_sparse, row_squares
from gdexp.jit import compiled
from gdexp.methods.coordinate import Sweeps
from gdexp.reference.budget import Budget
from gdexp.reference.search.conjugate_gradients import single_step
from gdexp.reference.search.risk import Found, Point, Risk
from gdexp.reference.search.separation import is_separable
from gdexp.reference.search.state import SETTLED, Search

_MOST_ROUNDS = 500
_MOST_IDLE_ROUNDS = 4  # in a row, that lower neither J nor its error
_MOST_NEWTON_STEPS = 10  # in one round, each of which may end by pinning a parameter
_CERTIFIED = 1e-13  # of J's scale
_GRADIENT_ROUNDING = 16 * EPS  # of the size of its terms

_ROUGHEST, _FINEST = 0.03, 1e-8  # how exactly a Newton step is solved for
_RIDGE = 1e-4  # times the square of that tolerance, so that it spoils no step
_NEAR = 1e-6  # of J's scale. After a round with a greater fall, no certificate is expected.

_LEAST_NEWCOMERS = 50  # to the working set, which otherwise doubles in each round
# So many rows determine a parameter well, so a tall table takes more at once.
_ROWS_A_NEWCOMER = 10
_NEARLY = 0.9  # of l1. A parameter whose slope is this steep may be freed by the others' moves.
# While sweeps multiply the free parameters by this, Newton's steps would be wasted.
_GROWING = 1.05
_SPARSE_SWEEPS, _DENSE_SWEEPS = 5, 20  # at most. These cost about as much as a Newton step.
_SWEEPS_A_ROUND = 2  # at least, for each round so far: a long search shows that steps meet walls.
_CAUTION, _MOST_CAUTIONS = 4.0, 30  # Sweeps that raise J are repeated with steps this much shorter.


def nonsmooth_optimum(search: Search) -> Found:
    risk, point = search.risk, search.start
    norms = np.sqrt(row_squares(risk.columns, risk.weights))
    best, idle_rounds, tolerance = Found(point, np.inf), 0, _ROUGHEST
    error, is_same_set, most_free = np.inf, False, 0
    for round_ in range(_MOST_ROUNDS):
        gradient, scale, last_error = risk.gradient(point), search.scale(point), error
        subgradient = gradient + risk.penalty.balancing_slope(point.theta, gradient)
        was_free, fall, step = risk.penalty.is_free(point.theta), best.point.loss - point.loss, None
        if risk.penalty.l1.any():
            error = _duality_gap(search, point, subgradient, norms)
            is_certified = error <= _CERTIFIED * scale
        elif subgradient[~was_free].any() and (not round_ or fall > _NEAR * scale):
            error, is_certified = np.inf, False
        else:
            # The last digits of the free parameters can hide a pinned one that ought to move. So
            # a decrement counts only after a step from an equally small one has supplied them.
            decrement, step = _decrement(search, point, subgradient, tolerance)
            error = decrement / 2
            is_certified = max(error, last_error) <= _CERTIFIED * scale
        is_progress = is_certified or error < best.error / 2 or fall > _CERTIFIED * scale
        best, idle_rounds = (Found(point, error), 0) if is_progress else (best, idle_rounds + 1)
        if is_certified or idle_rounds == _MOST_IDLE_ROUNDS or risk.budget.is_spent:
            break
        # Under a tiny l1 the gap stays loose to the very end, so a small fall also shows nearness.
        by_fall = np.sqrt(abs(fall) / scale) / _ROUGHEST if fall else tolerance / 10
        # A round that has freed and pinned nothing was held up by its rough steps.
        roughest = tolerance / 10 if is_same_set else min(2 * tolerance, _ROUGHEST)
        tolerance = max(min(error / scale, by_fall, roughest), _FINEST)
        if step is not None and (there := _whole_step(search, point, step, decrement)):
            point = there
        else:
            point = _sweep(search, point, gradient, norms, least=_SWEEPS_A_ROUND * round_)
            if (free := risk.penalty.is_free(point.theta).sum()) <= _GROWING * most_free + 1:
                point = _newton_steps(search, point, tolerance)
            most_free = max(most_free, free)
        is_same_set = bool((risk.penalty.is_free(point.theta) == was_free).all())
    if _escapes(search, best.point):
        return Found(best.point, np.inf, escapes=True)
    return best


def _duality_gap(search: Search, point: Point, subgradient: Array, norms: Array) -> float:
    """A bound on J − J* under l1, after Dünner, Forte, Takáč and Jaggi (2016).

    By convexity, J − J* is at most subgradient·(θ − θ*), and l1·‖θ*‖₁ is at most J. The gradient
    is trusted only up to its rounding, which can be as large as a tiny l1. `norms` are those of
    the columns.
    """
    risk, theta = search.risk, point.theta
    l1, size = risk.penalty.l1, max(abs(point.loss), search.start.loss - point.loss)
    curvatures = search.damped_hessians(point).own
    terms = (risk.weights.times(t, power=0.5) for t in (point.slopes, curvatures * point.scores))
    rounding = _GRADIENT_ROUNDING * risk.per_row * sum(map(np.linalg.norm, terms)) * norms
    unbalanced = np.maximum(np.abs(subgradient) - rounding, 0)
    # A parameter that J pulls back towards 0 can gain no more than its way there.
    outwards = np.where(subgradient * theta > 0, np.maximum(unbalanced - 2 * l1, 0), unbalanced)
    excess = (outwards[:, l1 > 0] / l1[l1 > 0]).max(initial=0.0)
    # An intercept is taken to be off by no more than would cost all of J.
    total_curvature = risk.per_row * float(risk.weights.times(curvatures).sum(axis=0).mean())
    intercept_way = np.sqrt(size / total_curvature) if total_curvature else 0.0
    by_intercept = intercept_way * unbalanced[:, l1 == 0].sum()
    return float(np.vdot(np.abs(theta), unbalanced) + excess * size + by_intercept)


def _decrement(
    search: Search, point: Point, subgradient: Array, tolerance: float
) -> tuple[float, Array]:
    """Newton's decrement and step, in the free parameters and those that J pulls off a bound."""
    risk, step = search.risk, np.zeros_like(point.theta)
    movable = risk.penalty.is_free(point.theta) | (subgradient != 0)
    if not len(used := np.flatnonzero(movable.any(axis=0))):
        return 0.0, step
    part, hessians = risk.of_columns(used), search.damped_hessians(point)
    found, _ = single_step(part, hessians, subgradient[:, used], movable[:, used], tolerance)
    step[:, used], decrement = found.change, abs(float(np.vdot(subgradient[:, used], found.change)))
    return search.undamped(decrement) if found.is_solved else np.inf, step


def _whole_step(search: Search, point: Point, step: Array, decrement: float) -> Point | None:
    """The end of the step that measured the decrement, if it meets no bound and lowers J."""
    risk, theta = search.risk, point.theta + step
    if not (np.isfinite(decrement) and (risk.penalty.projected(theta) == theta).all()):
        return None
    there = risk.at(theta, point.scores + risk.times(step))
    if not search.backtrack(point, lambda _: there, [1.0], decrement)[1]:
        return None
    search.adapt_damping(1.0)
    return there


def _escapes(search: Search, point: Point) -> bool:
    """Whether J falls for ever within the bounds. Any penalty would prevent that."""
    risk = search.risk
    if risk.penalty.l1.any() or risk.penalty.l2.any():
        return False
    if risk.loss.margins(point.scores, risk.y) is None:
        return False
    gradient = risk.gradient(point) * risk.penalty.is_free(point.theta)
    return bool(is_separable(risk, point, _decrement(search, point, gradient, _FINEST)[1]))


def _working_set(risk: Risk, theta: Array, gradient: Array, curvatures: Array) -> Mask:
    """The free columns, and as many again of the pinned ones that would gain most by moving."""
    chosen = np.asarray(risk.penalty.is_free(theta).any(axis=0))
    slopes = np.array([gradient, gradient / _NEARLY])
    pulls = np.abs(slopes + risk.penalty.balancing_slope(theta, slopes)).max(axis=(0, 1))
    gains = pulls / np.sqrt(np.maximum(curvatures, 1e-300))
    wanted = np.flatnonzero((gains > 0) & ~chosen)
    newcomers = max(_LEAST_NEWCOMERS, len(risk.y) // _ROWS_A_NEWCOMER, int(chosen.sum()))
    chosen[wanted[np.argsort(-gains[wanted], kind="stable")[:newcomers]]] = True
    return chosen


def _sweep(search: Search, point: Point, gradient: Array, norms: Array, least: int) -> Point:
    """Sweeps of coordinate descent over the working set.

    After the `least` number of them, they end with one that frees and pins nothing.
    """
    risk = search.risk
    if np.isfinite(bound := risk.loss.max_curvature):
        curvatures = risk.per_row * bound * norms**2 + risk.penalty.l2
    else:
        curvatures = risk.hessian_diagonal(search.damped_hessians(point).own)[0]
    # `Sweeps` passes over the columns whose curvature is given as 0.
    curvatures *= _working_set(risk, point.theta, gradient, curvatures)
    used = np.flatnonzero(curvatures)
    penalty = risk.penalty.of_columns(used)
    total = risk.per_row * len(risk.y)
    model = Linear(risk.loss, matrix(risk.x), risk.y, risk.weights, risk.penalty, total)

    def swept(share: float) -> Point:
        theta, sweeps = point.theta.copy(), Sweeps(model, matrix(risk.columns), curvatures / share)
        sweeps.start_from(point.scores)
        sweep = compiled(Sweeps.sweep, sweeps, theta.reshape(-1))
        is_free = penalty.is_free(theta[:, used])
        for done in range(_SPARSE_SWEEPS if is_sparse(risk.x) else _DENSE_SWEEPS):
            sweep(sweeps, theta.reshape(-1))
            risk.budget.spend(2 * risk.pass_cost * len(used) / len(curvatures))
            was_free, is_free = is_free, penalty.is_free(theta[:, used])
            if done >= least and (is_free == was_free).all():
                break
        # Steps that overshot may have cost the running scores their digits.
        return risk.at(theta, sweeps.current_scores() if np.isfinite(bound) else None)

    if np.isfinite(bound):  # Then every step lowers J.
        return swept(1.0)
    subgradient = gradient + risk.penalty.balancing_slope(point.theta, gradient)
    low, high = risk.penalty.smooth_range(point.theta)
    room = np.where(subgradient > 0, point.theta - low, high - point.theta)
    lengths = np.minimum(np.abs(subgradient) / np.where(curvatures > 0, curvatures, np.inf), room)
    promise = float((np.abs(subgradient) * lengths).max())  # of the best single step
    return search.backtrack(point, swept, _CAUTION ** -np.arange(_MOST_CAUTIONS), promise)[0]


def _newton_steps(search: Search, point: Point, tolerance: float) -> Point:
    """Newton's steps in the free parameters. One that would pass a bound or a kink stops there."""
    risk = search.risk
    if not len(used := np.flatnonzero(risk.penalty.is_free(point.theta).any(axis=0))):
        return point
    part = risk.of_columns(used)
    here = part.at(point.theta[:, used], point.scores)
    for _ in range(_MOST_NEWTON_STEPS):
        here, has_stopped_short = _newton_step(search, part, here, tolerance)
        if not has_stopped_short or risk.budget.is_spent:
            break
    theta = point.theta.copy()
    theta[:, used] = here.theta
    return risk.at(theta, here.scores)


def _newton_step(search: Search, part: Risk, here: Point, tolerance: float) -> tuple[Point, bool]:
    """The next point, and whether the step ended early at the first wall that it met."""
    theta, hessians = here.theta, search.damped_hessians(here)
    free, (low, high) = part.penalty.is_free(theta), part.penalty.smooth_range(theta)
    if len(theta) > 1:  # Moving all classes alike changes nothing here, so the first stays.
        free[0] &= ~(free.all(axis=0) & (part.penalty.l1 == 0) & (part.penalty.l2 == 0))
    gradient = part.gradient(here) + part.penalty.l1 * np.sign(theta)
    # Under l1, dependent columns leave directions in which J falls straight on to a wall.
    ridge = _RIDGE * tolerance**2 if part.penalty.l1.any() else 0.0
    (step, _, _), inverse = single_step(part, hessians, gradient, free, tolerance, ridge)
    if inverse.is_exact and inverse.roots is not None:
        flat = (array.ravel() for array in (theta, low, high, gradient))
        step = _bent_at_walls(*flat, root=inverse.roots[0], budget=part.budget).reshape(step.shape)
    walls = np.where(step > 0, high, low)
    to_walls = np.divide(walls - theta, step, np.full(step.shape, np.inf), where=step != 0)

    def at(length: float) -> Point:
        # A step that was bent to end at a wall may miss it by a rounding.
        moved = np.where(to_walls <= length * (1 + SETTLED), walls, theta + length * step)
        return part.at(moved, here.scores + part.times(moved - theta))

    # Going past the first wall pins many parameters at once, so that is tried first.
    first_wall = min(float(to_walls.min()), 1.0)
    lengths = [*(length for length in (1.0, 0.5, 0.1) if length > first_wall), first_wall]
    there, length = search.backtrack(here, at, lengths)
    if first_wall and not length:
        there, length = search.along(part, here, step, part.times(step), 0.0, most=first_wall)
        there = at(length) if length == first_wall else there
    if length != first_wall or length == 1:  # A step that a wall has ended says nothing of J.
        search.adapt_damping(length)
    return there, 0 < length <= first_wall < 1


def _bent_at_walls(
    theta: Array, low: Array, high: Array, gradient: Array, *, root: Array, budget: Budget
) -> Array:
    """Newton's step, bent anew each time that a parameter reaches the end of its range.

    root·rootᵀ is the Hessian's inverse. In the coordinates of `root` the Hessian is the identity,
    so pinning a parameter is a projection.
    """
    moved, way_left, normals = theta.copy(), -gradient @ root, np.empty(root.shape)
    is_pinned = np.zeros(len(theta), bool)
    for count in range(len(theta)):
        step = np.where(is_pinned, 0.0, root @ way_left)
        budget.spend(root.size / 2)
        walls = np.where(step > 0, high, low)
        to_walls = np.divide(walls - moved, step, np.full(len(step), np.inf), where=step != 0)
        length, j = min(max(to_walls.min(), 0.0), 1.0), to_walls.argmin()
        moved += length * step
        if not length < 1 or budget.is_spent:
            break
        moved[j], is_pinned[j], normal = walls[j], True, root[j]
        for _ in range(2):  # Twice is enough to keep Gram and Schmidt's vectors orthogonal.
            normal = normal - (normals[:count] @ normal) @ normals[:count]
        normals[count] = normal / (np.linalg.norm(normal) or 1.0)
        way_left = (1 - length) * (way_left - normals[count] * (normals[count] @ way_left))
    return moved - theta

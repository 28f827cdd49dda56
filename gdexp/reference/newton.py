"""The optimum of a smooth convex loss by Newton's method, or the finding that there is none."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array, Mask, frozen
from gdexp.engine.jit import compiled
from gdexp.engine.matrices import Rows, cells, row_span
from gdexp.engine.models import RowLoss
from gdexp.engine.threads import in_parallel, spans
from gdexp.reference.preconditioner import Preconditioner

_MOST_STEPS, _MOST_PRODUCTS = 200, 2000
_SETTLED = 1e-14  # of J at the start. One more step from there leaves rounding only.


def _derivatives(loss: RowLoss, scores: Array, y: Array) -> float:
    total = 0.0
    for row in range(len(y)):
        total += loss.value(scores, row * loss.outputs(), y[row])
        loss.to_slopes(scores, row * loss.outputs(), y[row])
    return total


def derivatives(loss: RowLoss, scores: Array, y: Array) -> tuple[float, Array]:
    """The rows' total loss, and its slope in each score."""
    slopes = np.array(scores, order="C")
    arguments = loss, slopes.reshape(-1), frozen(y)
    return compiled(_derivatives, *arguments)(*arguments), slopes


class Point(NamedTuple):
    theta: Array  # a row for each output
    scores: Array  # kept apart from θ, which keeps J smooth where its terms cancel
    slopes: Array
    loss: float


class Found(NamedTuple):
    point: Point
    error: float  # how far above J* it may be
    escapes: bool = False  # whether J goes on falling as θ grows for ever


class Fit:
    """J = weight · Σ loss(θᵀx) + ½ l2·θ² + l1·|θ|, with a penalty for each column."""

    def __init__(
        self, x: Rows, y: Array, loss: RowLoss, weight: float, l2: Array, l1: Array
    ) -> None:
        self.x, self.y, self.loss, self.weight, self.l2, self.l1 = x, y, loss, weight, l2, l1
        self.parts = [(span, row_span(x, span)) for span in spans(len(y), cells(x), most=2)]

    def times(self, theta: Array) -> Array:
        return np.concatenate(in_parallel(lambda part: part[1] @ theta.T, self.parts))

    def _sum_rows(self, factors: Callable[[slice, Rows], Array], theta: Array) -> Array:
        parts = in_parallel(lambda part: factors(*part).T @ part[1], self.parts)
        return np.asarray(self.weight * sum(parts) + self.l2 * theta)

    def at(self, theta: Array, scores: Array | None = None) -> Point:
        scores = self.times(theta) if scores is None else scores
        total, slopes = derivatives(self.loss, scores, self.y)
        penalty = (theta**2 @ self.l2 / 2 + np.abs(theta) @ self.l1).sum()
        return Point(theta, scores, slopes, self.weight * total + float(penalty))

    def origin(self) -> Point:
        outputs = self.loss.outputs()
        return self.at(np.zeros((outputs, self.x.shape[1])), np.zeros((len(self.y), outputs)))

    def gradient(self, point: Point) -> Array:
        """Of the smooth part."""
        return self._sum_rows(lambda span, _: point.slopes[span], point.theta)

    def direction(
        self, point: Point, gradient: Array, tolerance: float, free: Mask, damping: float = 0.0
    ) -> tuple[Array, bool]:
        """Newton's step in the `free` parameters, by conjugate gradients, and if they got there."""
        d, u = self.loss.curvature(point.slopes, self.y)
        weights = self.weight * (d if u is None else d - u**2)
        inverse = Preconditioner(self.x, weights, self.l2, free, damping)
        residual = -gradient * free
        search = inverse(residual)
        if inverse.is_exact and u is None:
            return search, True

        def curved(span: slice, x: Rows) -> Array:
            shifts = x @ search.T
            bent = d[span] * shifts
            return np.asarray(
                bent
                if u is None
                else bent - u[span] * np.einsum("ik,ik->i", u[span], shifts)[:, None]
            )

        step = np.zeros_like(search)
        first = size = float(np.vdot(residual, search))
        for _ in range(_MOST_PRODUCTS):
            if size <= tolerance**2 * first:
                return step, True
            product = (self._sum_rows(curved, search) + inverse.damping * search) * free
            if (curvature := float(np.vdot(search, product))) <= 1e-14 * size:
                return step, True  # What is left is rounding, where J is flat.
            step += size / curvature * search
            residual = residual - size / curvature * product
            better = inverse(residual)
            size, last = float(np.vdot(residual, better)), size
            search = better + size / last * search
        return step, False


def smooth_optimum(fit: Fit) -> Found:
    """The error is Newton's decrement, or infinite where the method has not got there."""
    point, last = fit.origin(), np.inf
    scale, free, can_escape = point.loss, np.ones(point.theta.shape, bool), not fit.l2.any()
    tolerance, failures = 0.1, 0
    for _ in range(_MOST_STEPS):
        gradient = fit.gradient(point)
        step, solved = fit.direction(point, gradient, tolerance, free)
        decrement, shifts = -float(np.vdot(gradient, step)), fit.times(step)
        settled, stuck = decrement <= _SETTLED * scale, last <= decrement <= 1e-10 * scale
        escaping = (settled or stuck) and can_escape and _grows_margins(fit, point, shifts)
        if solved and settled and escaping:
            return Found(point, 0.0, escapes=True)
        if solved and (settled or stuck) and not escaping:
            final = fit.at(point.theta + step, point.scores + shifts)
            better = final.loss <= point.loss + _SETTLED * scale
            return Found(final if better else point, abs(decrement) / 2)
        for length in 0.5 ** np.arange(60):
            trial = fit.at(point.theta + length * step, point.scores + length * shifts)
            if trial.loss <= point.loss - 1e-4 * length * decrement + _SETTLED * scale:
                break
        point, last, failures = trial, decrement, failures + (not solved)
        tolerance = float(np.clip((decrement / scale) ** 0.5, 1e-4, 0.1))
        margins = fit.loss.margins(point.scores, fit.y) if can_escape else None
        if margins is not None and margins.min() > 0:
            return Found(point, 0.0, escapes=True)
        if failures > 5:
            break
    return Found(point, np.inf)


def _grows_margins(fit: Fit, point: Point, shifts: Array) -> bool:
    """Near an optimum, steps vanish. On the way to infinity each adds about 1 to some margins."""
    margins, changes = (fit.loss.margins(scores, fit.y) for scores in (point.scores, shifts))
    if margins is None or changes is None:
        return False
    # A row far beyond the boundary has no loss left, so what its margin does says nothing.
    return bool(changes[margins < 100].max(initial=0) > 0.1 and changes.min() > -0.01)

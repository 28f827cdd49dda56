"""J, its gradient and its curvature for the reference solvers, in compiled passes on two cores."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array, frozen, indices
from gdexp.engine.matrices import matrix
from gdexp.engine.models import KernelLoss
from gdexp.engine.rows import Rows, cells, row_span, squared
from gdexp.engine.threads import in_parallel, spans
from gdexp.jit import always_compiled, run_compiled
from gdexp.reference.budget import Budget


class Point(NamedTuple):
    theta: Array  # a row for each output
    scores: Array  # kept apart from θ, which keeps J smooth where its terms cancel
    slopes: Array
    loss: float


class Found(NamedTuple):
    point: Point
    error: float  # how far above J* it may be
    escapes: bool = False  # whether J goes on falling as θ grows for ever


def _derivatives(loss: KernelLoss, scores: Array, y: Array) -> float:
    total = 0.0
    for row in indices(len(y)):
        total += loss.value(scores, row * np.uint64(loss.outputs()), y[row])
        loss.to_slopes(scores, row * np.uint64(loss.outputs()), y[row])
    return total


def derivatives(loss: KernelLoss, scores: Array, y: Array) -> tuple[float, Array]:
    """The rows' total loss, and its slope in each score."""
    slopes = np.array(scores, order="C")
    return run_compiled(_derivatives, loss, slopes.reshape(-1), frozen(y)), slopes


def pass_cost(x: Rows, loss: KernelLoss) -> int:
    """Rough operations for one product with the rows."""
    return int(cells(x) + sum(x.shape)) * loss.outputs()


class _Share:
    """One thread's rows. Its arrays are flat."""

    def __init__(self, x: Rows, span: slice, loss: KernelLoss) -> None:
        self.span, self.x, self.loss = span, matrix(row_span(x, span)), loss
        self.rows, self.shifts = np.arange(span.stop - span.start), np.empty(8 * loss.outputs())

    @always_compiled
    def times(self, theta: Array, out: Array) -> None:
        self.x.score_rows(self.rows, theta, self.loss.outputs(), out)

    @always_compiled
    def add_rows(self, slopes: Array, out: Array) -> None:
        self.x.add_rows(self.rows, slopes, self.loss.outputs(), 1.0, out)

    @always_compiled
    def add_curved(self, d: Array, u: Array, vector: Array, out: Array) -> None:
        """Xᵀ·(diag(d) − uuᵀ)·X·vector, while each row is at hand. `u` may be empty."""
        outputs, shifts = self.loss.outputs(), self.shifts
        for start in range(0, len(self.rows), 8):
            block = self.rows[start : start + 8]
            self.x.score_rows(block, vector, outputs, shifts)
            for i in range(len(block)):
                own, at, mean = shifts[i * outputs :], np.uint64((start + i) * outputs), 0.0
                for k in indices(outputs if len(u) else 0):
                    mean += u[at + k] * own[k]
                for k in indices(outputs):
                    own[k] = d[at + k] * own[k] - (u[at + k] * mean if len(u) else 0.0)
            self.x.add_rows(block, shifts, outputs, 1.0, out)


class Fit:
    """J = weight · Σ loss(θᵀx) + ½ l2·θ² + l1·|θ|, with a penalty for each column."""

    def __init__(
        self,
        x: Rows,
        y: Array,
        loss: KernelLoss,
        weight: float,
        l2: Array,
        l1: Array,
        budget: Budget,
    ) -> None:
        self.x, self.y, self.loss, self.weight, self.l2, self.l1 = x, y, loss, weight, l2, l1
        self.products = 0  # with the Hessian, so far
        self.budget, self.pass_cost = budget, pass_cost(x, loss)
        work = 4 * cells(x) * loss.outputs()
        self.shares = [_Share(x, span, loss) for span in spans(len(y), work, most=2)]

    @cached_property
    def squares(self) -> Rows:
        return squared(self.x)

    def times(self, theta: Array) -> Array:
        scores, flat = np.empty((len(self.y), len(theta))), frozen(theta.ravel())
        self.budget.spend(self.pass_cost)
        in_parallel(lambda share: share.times(flat, scores[share.span].ravel()), self.shares)
        return scores

    def at(self, theta: Array, scores: Array | None = None) -> Point:
        scores = self.times(theta) if scores is None else scores
        total, slopes = derivatives(self.loss, scores, self.y)
        self.budget.spend(10 * scores.size + 5 * theta.size)
        penalty = (theta**2 @ self.l2 / 2 + np.abs(theta) @ self.l1).sum()
        return Point(theta, scores, slopes, self.weight * total + float(penalty))

    def origin(self) -> Point:
        outputs = self.loss.outputs()
        return self.at(np.zeros((outputs, self.x.shape[1])), np.zeros((len(self.y), outputs)))

    def gradient(self, point: Point) -> Array:
        """Of the smooth part."""

        def part(share: _Share) -> Array:
            share.add_rows(
                frozen(point.slopes[share.span].ravel()), out := np.zeros(point.theta.size)
            )
            return out

        return self._total(in_parallel(part, self.shares), point.theta)

    def curved(self, d: Array, u: Array | None, vector: Array) -> Array:
        """The Hessian times a vector, from the rows' curvatures."""

        def part(share: _Share) -> Array:
            own = d[share.span].ravel(), np.empty(0) if u is None else u[share.span].ravel()
            share.add_curved(*own, vector.ravel(), out := np.zeros(vector.size))
            return out

        self.products += 1
        return self._total(in_parallel(part, self.shares), vector)

    def _total(self, parts: list[Array], theta: Array) -> Array:
        self.budget.spend(2 * self.pass_cost)
        total = parts[0].reshape(theta.shape)
        for part in parts[1:]:
            total += part.reshape(theta.shape)
        total *= self.weight
        total += self.l2 * theta
        return total

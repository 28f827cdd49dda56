"""The accelerated proximal gradient method, for a J that is a smooth loss f plus a penalty.

It is FISTA with backtracking and restarts. A proximal step from v to θ shows that (v − θ)/step is
a subgradient of the penalty at θ. Adding ∇f(θ) gives a subgradient s of J. If J is convex, then
J(u) ≥ J(θ) − ‖s‖·‖u − θ‖ for every u, which is the certificate.
"""

import math
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import EPS, Array
from gdexp.engine.problem import Problem
from gdexp.engine.rows import squared
from gdexp.reference.budget import Budget
from gdexp.reference.local.curvature import first_step
from gdexp.reference.local.probes import extent
from gdexp.reference.local.surface import Sample, has_run_off, measured_rounding
from gdexp.settings import NEAR

RADIUS = 100  # times the size of the fit. The certificate covers every θ within this distance.
_CERTAIN = 1e-6  # of J's scale, which is a hundredth of the gap that a converged run may have
_GROWTH = 1.2  # of the step, while the curvature that it meets would allow twice the step
_LOSS_NOISE = 1e-10  # A rise of J by this share of its size is not held against a step.
# The descent is at rest once θ has moved by less than `_REST` of its size within a window. Noise in
# the gradient may keep it moving by more, so the share grows with the number of windows.
_WINDOW, _REST = 20, 1e-13
_MEASURABLE = 1e-12  # of θ's size. Across a shorter step, the gradient changes only by noise.
_CAREFUL_GROWTH = 4  # A careful step is at most this many times as long as the one before.
_STEP_RANGE = 1e-200, 1e200  # Beyond it, J is undefined around θ, or fades away as e⁻ˣ does.
_CALLS = 4  # An iteration costs about this many values of J.


class ProximalEnd(NamedTuple):
    theta: Array
    loss: float
    rounding: float  # of `loss`
    # If J is convex, no θ within `RADIUS` is lower by more than this. It is infinite unless the
    # descent has come to rest.
    bound: float = math.inf
    has_run_off: bool = False


class _Iterate(NamedTuple):
    theta: Array
    loss: float
    gradient: Array  # of the smooth part


class ProximalDescent:
    def __init__(self, problem: Problem, budget: Budget, start: Array) -> None:
        """`start` is that of the runs. Lengths are measured against the way from there."""
        self.problem, self.budget, self.start = problem, budget, start
        self.model = problem.model(by_rows=False)

    def loss(self, theta: Array) -> float:
        """J, which counts as infinite where it is not defined."""
        loss = self.model.loss(np.array(theta), self.problem.all_rows)
        return math.inf if math.isnan(loss) else loss

    def _at(self, theta: Array) -> _Iterate:
        loss = self.model.loss_and_gradient(
            theta, self.problem.all_rows, out := np.empty_like(theta)
        )
        return _Iterate(theta, loss, out)

    def run(self, theta: Array, careful: bool = False) -> ProximalEnd:
        """Descend from θ. A `careful` descent takes no jumps, so that it stays in its basin."""
        first = here = self._at(np.array(theta))
        base, slope = here.theta, here.gradient  # the extrapolated point, and the gradient there
        step, momentum, length = first_step(self.problem, theta), 1.0, 0.0
        rounding = measured_rounding(self.loss, here.theta, here.loss)
        iterations, window_start = 0, here.theta
        while not self.budget.is_spent and _STEP_RANGE[0] < step < _STEP_RANGE[1]:
            self.budget.spend(_CALLS * self.problem.gap_cost)
            stepped = base - step * slope
            self.model.prox(moved := stepped.copy(), step)
            trial, move, size = self._at(moved), moved - base, extent(here.theta, self.start)
            distance = float(np.linalg.norm(move))
            is_measurable = distance > _MEASURABLE * size
            curvature = (trial.gradient - slope) @ move / distance**2 if is_measurable else 0.0
            noise = rounding + _LOSS_NOISE * max(abs(here.loss), abs(first.loss))
            has_risen = not trial.loss <= here.loss + noise
            is_jump = careful and distance > max(NEAR * size, _CAREFUL_GROWTH * length)
            if has_risen and base is not here.theta:  # The momentum has carried it too far.
                base, slope, momentum = here.theta, here.gradient, 1.0
                continue
            if has_risen or is_jump or not step * curvature <= 1:
                step /= 2
                continue

            iterations, progress, here, length = iterations + 1, moved - here.theta, trial, distance
            is_at_rest = not (distance or progress.any())
            if iterations % _WINDOW == 0:
                drift = float(np.linalg.norm(moved - window_start))
                is_at_rest |= drift <= _REST * size * iterations / _WINDOW
                window_start = moved
            if is_at_rest:
                return self._end(here, self._bound(here, stepped, step))
            if has_run_off(Sample(moved, here.loss), Sample(first.theta, first.loss)):
                return self._end(here)._replace(has_run_off=True)

            step *= _GROWTH if is_measurable and 2 * step * curvature <= 1 else 1.0
            # The momentum is dropped when it points uphill: O'Donoghue and Candès (2015).
            last = 1.0 if move @ progress < 0 else momentum
            momentum = (1 + math.sqrt(1 + 4 * last**2)) / 2
            base, slope = here.theta, here.gradient
            if last > 1:
                base = moved + (last - 1) / momentum * progress
                slope = self.problem.gradients(base[None])[0]
        return self._end(here)

    def _end(self, here: _Iterate, bound: float = math.inf) -> ProximalEnd:
        rounding = measured_rounding(self.loss, here.theta, here.loss)
        return ProximalEnd(here.theta, here.loss, rounding, bound)

    def _bound(self, here: _Iterate, stepped: Array, step: float) -> float:
        """‖s‖ times the radius, for the proximal step that has led here from `stepped`.

        On data, distances are changes of the scores, so that no column's units can hide a slope.
        """
        subgradient = here.gradient + (stepped - here.theta) / step
        rounding = EPS * (np.abs(stepped) + np.abs(here.theta)) / step
        if not (design := self.problem.design):
            slope = np.linalg.norm(subgradient) + np.linalg.norm(rounding)
            return RADIUS * extent(here.theta, self.start) * float(slope)
        (x, y), basis = design.matrix, self.problem.whitened_basis
        if basis is None:
            columns = np.sqrt(np.ravel(squared(x).mean(axis=0)))
            slope = np.linalg.norm((np.abs(subgradient) + rounding) / np.where(columns, columns, 1))
        else:
            slope = np.linalg.norm(basis @ subgradient) + np.linalg.norm(basis * rounding)
        size = max(float(np.std(x @ here.theta)), design.weights.median_deviation(y)) or 1.0
        return RADIUS * size * float(slope)

    def is_stationary(self, end: ProximalEnd) -> bool:
        """Whether the subgradient there is negligible, beside how much J varies."""
        problem = self.problem
        scale, constant = problem.loss_to_explain, problem.constant_loss
        if not scale or constant is None:  # There is no data, or the target is constant.
            return end.bound <= _CERTAIN * problem.typical_change(self.start)
        return end.bound <= _CERTAIN * max(scale, abs(end.loss - constant))

    def rises_beyond(self, end: ProximalEnd) -> bool:
        """Whether J rises again on the line from the start through `end`.

        If not, J may only tend to a limit, and its gradient may have vanished by rounding alone.
        """
        way = end.theta - self.start
        if np.linalg.norm(way) <= NEAR * extent(end.theta, self.start):
            return True
        return self.loss(end.theta + RADIUS * way) > end.loss + end.rounding

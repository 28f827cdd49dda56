"""The truth about a loss over rows: its curvature, its optimum, and where a run ended."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tests.audit.place import GOOD_FIT, LEVEL_POINTS, NEAR, Place, clear_cut
from tests.audit.solvers import cauchy_minima, span
from tests.audit.table_loss import EPS, TableLoss
from tests.audit.table_optimum import Descender, has_minimum


class TableOracle(TableLoss):
    def __init__(self, fit):
        super().__init__(fit)
        self.convex = fit.facts.convex
        self.bounded_gradient = fit.facts.bounded_slope and not fit.l2
        self.quadratic = fit.loss == "least_squares" and not fit.needs_prox

    @cached_property
    def precision(self):
        """How well J* must be known: the documented 1e-9 of J(0), and what rounding forces."""
        promised = min(2e-9 * self.loss(self.origin), GOOD_FIT / 100 * self.constant_loss)
        return promised + (self.rounding(self.optimum) if self.optimum is not None else 0)

    @cached_property
    def curvature(self):
        """L in the optimizer's coordinates: exact for least squares, and else a bound or None."""
        if not (bound := 0.5 if self.outputs > 1 else self.facts.max_curvature):
            return None
        rows = ((self.design - self.centres) / self.scales).astype(float)
        hessian = bound * self.weights * rows.T @ rows + np.diag(self.fit.l2 * self.penalized)
        return np.linalg.eigvalsh(hessian)[-1]

    # The optimum

    @cached_property
    def has_optimum(self):
        """None where rounding decides whether rows can be separated."""
        return has_minimum(self)

    @property
    def can_certify(self):
        return self.convex and self.facts.smooth

    @property
    def should_know_optimum(self):
        return bool(self.can_certify and self.has_optimum)

    @cached_property
    def descend(self):
        return Descender(self).descend

    @cached_property
    def _solution(self):
        if not self.convex:
            rough = cauchy_minima(self.design, self.y, self.weights / self.weights.mean())
            return self.descend(min(rough, key=self.loss))
        if self.facts.target == "real" and self.facts.bounded_slope:
            # Far from its minimum such a loss is straight, which is no place for Newton's method.
            return self.descend(TableOracle(replace(self.fit, loss="least_squares")).optimum)
        return self.descend(0 * self.origin)

    @property
    def optimum(self):
        return self._solution[0] if self.has_optimum else None

    @cached_property
    def least(self):
        return self.loss(self.optimum) if self.has_optimum else None

    def floor(self, theta):
        """The height of the minimum that descent from θ leads to, if there is one."""
        return self.least if self.convex else self.loss(self.descend(theta)[0])

    # Where a run ended

    def _length(self, step):
        """Of the part of a change in θ that changes the loss, in the optimizer's coordinates."""
        step, has_penalty = self.step_for_optimizer(step), bool(self.fit.l2 or self.l1)
        if self.outputs > 1:
            step = step - step.mean(axis=0) * ~(self.penalized & has_penalty)
        if len(self.span.null) and not has_penalty:
            step = step - step @ self._flat_directions @ self._flat_directions.T
        return np.sqrt((step**2).sum())

    @cached_property
    def _flat_directions(self):
        null = self.span.null.copy()
        null[:, 0] += null @ (self.centres - self.means)
        return span((null * self.scales).T).basis

    def _distances(self, theta, start, minimum, error):
        """The least and the most that the documented distance can be."""
        off, doubt = self._length(theta - minimum), 10 * self._length(error)
        # What rounding θ does in the user's units is no part of the run.
        doubt += 8 * EPS * np.sqrt((self.step_for_optimizer(np.abs(theta)) ** 2).sum())
        way = self._length(start - minimum)
        shortest = max(way, self._length(minimum - self.origin))
        longest = max(way, np.sqrt((self.step_for_optimizer(theta - self.origin) ** 2).sum()) + off)
        unit = self.deviation(self.y) / self.y_scale if self.facts.target == "real" else 1.0
        if off <= 1e-15 * unit:
            return 0.0, 0.0
        low = max(off - doubt - 1e-8 * unit, 0) / (longest + doubt)
        return low, (off + doubt) / max(shortest - doubt, 1e-300)

    def place(self, result, start):
        if not self.has_optimum:
            falls = None if self.has_optimum is None else True
            return Place(at_minimum=None if falls is None else False, falls=falls)
        theta, start = (np.reshape(each, self.origin.shape) for each in (result.theta, start))
        if not np.abs(theta).max() < 1e100:
            return Place(at_minimum=False, falls=False)
        minimum, error = self._solution if self.convex else self.descend(theta)
        floor, good = self.loss(minimum), GOOD_FIT * self.constant_loss
        gap = self.predicted_loss(result, result.theta) - floor
        low, high = self._distances(theta, start, minimum, error)
        if self.fit.needs_prox or not self.facts.strictly_convex:
            # θ* may be one of many, and then the distance is the root of the gap's share.
            exact, initial = self.loss(theta) - floor, max(self.loss(start) - floor, 1e-300)
            low = min(low, np.sqrt(max(exact - self.precision, 0) / initial))
            high = max(high, np.sqrt(max(exact, 0) / initial) * (high > 0))
        near = high < NEAR / 2 and gap < good / 2
        far = low > 2 * NEAR or not gap <= 1.01 * good + self.precision
        is_lowest = self.convex or clear_cut(floor < self.least + 1e-9, floor > self.least + good)
        beside = () if self.convex else LEVEL_POINTS  # The oracle does not look for those.
        return Place(clear_cut(near, far), False, is_lowest, beside=beside)

"""The truth about a loss over rows, from the definitions in docs/mathematics.md."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tests.audit.place import GOOD_FIT, LEVEL_POINTS, NEAR, Place, clear_cut
from tests.audit.row_losses import ROW_LOSSES
from tests.audit.solvers import LONG, cauchy_minima, is_separable, newton, smoothed_l1, span

EPS = np.finfo(float).eps
SCORE_ROUNDINGS = 8  # of Σ|xⱼθⱼ|: from storing θ, changing its units, and adding the terms up


class TableOracle:
    """θ is in the user's units, with a row for each output.

    The oracle's own sums run on centred columns, where a large offset costs no digits. A θ for
    those columns is called `centred`, and differs only in its intercept.
    """

    def __init__(self, fit):
        self.fit, self.y, self.row_loss = fit, fit.y, ROW_LOSSES[fit.loss]
        self.lead, self.classifies = int(fit.intercept), fit.loss == "logistic"
        self.outputs = int(fit.y.max()) + 1 if self.classifies and fit.y.max() > 1 else 1
        self.weight = 1 / len(fit.y) if fit.reduction == "mean" else 1.0
        self.convex = fit.loss != "cauchy"
        self.bounded_gradient = fit.loss != "least_squares" and not fit.l2

        ones = np.ones((len(fit.y), self.lead))
        self.design = np.hstack([ones, fit.x])
        self.means = np.r_[[0.0] * self.lead, fit.x.mean(axis=0) * self.lead].astype(LONG)
        self.columns = self.design - self.means

        # The optimizer's coordinates, in which the penalties and distances are defined.
        deviations, scales_y = self.columns.std(axis=0), fit.loss == "least_squares"
        self.scales = np.where(fit.standardize & (deviations > 0), deviations, 1)
        is_centred = (np.abs(self.means) > 10 * deviations) | (not fit.sparse)
        self.centres = self.means * is_centred * fit.standardize
        self.y_centre = fit.y.mean() * (fit.standardize and scales_y and self.lead)
        self.y_scale = fit.y.std() if fit.standardize and scales_y else 1.0
        self.penalized = np.arange(len(self.means)) >= self.lead
        self.l2 = fit.l2 * self.scales**2 * self.penalized
        self.l1 = fit.l1 * self.scales * self.y_scale * self.penalized

    # Losses

    def _shifted(self, theta, shifts):
        """The same model, for columns from which `shifts` have been taken."""
        theta = np.array(theta, LONG).reshape(self.outputs, -1)
        theta[:, 0] += theta @ shifts
        return theta

    def _penalty(self, theta):
        theta = np.array(theta, LONG).reshape(self.outputs, -1)
        return (theta**2 @ self.l2 / 2 + np.abs(theta) @ self.l1).sum()

    def _rows(self, theta):
        return self.row_loss(self.columns @ self._shifted(theta, self.means).T, self.y)

    def loss(self, theta):
        return self.weight * self._rows(theta)[0].sum() + self._penalty(theta)

    def predicted_loss(self, result, theta):
        """The loss that a user gets from the predictions of this θ."""
        model = replace(result, theta=theta)
        if not self.classifies:
            scores = model.predict(self.fit.table).astype(LONG)[:, None]
            return self.weight * self.row_loss(scores, self.y)[0].sum() + self._penalty(theta)
        chances = model.predict_proba(self.fit.table)
        # With two classes, the first one's probability is known only as 1 − p.
        chances, least = (
            (chances, 1e-300) if self.outputs > 1 else (np.c_[1 - chances, chances], 1e-5)
        )
        own = chances[np.arange(len(self.y)), self.y.astype(int)]
        values = np.where(own < least, self._rows(theta)[0], -np.log(own))
        return self.weight * values.sum() + self._penalty(theta)

    def rounding(self, theta):
        """How far float64's rounding of the scores can move the loss of this θ."""
        sizes = np.abs(self.design) @ np.abs(np.reshape(theta, (self.outputs, -1))).T
        errors = SCORE_ROUNDINGS * EPS * (sizes + np.abs(self.y)[:, None] + self.fit.is_users)
        # A user's own formula may lose a few roundings of 1, as log-cosh does near 0.
        own = 4 * EPS * self.fit.is_users
        return self.weight * (np.abs(self._rows(theta)[1]) * errors + errors**2).sum() + own

    @cached_property
    def origin(self):
        """The θ that is zero in the optimizer's coordinates."""
        return np.eye(1, len(self.means)).repeat(self.outputs, axis=0) * self.y_centre

    @cached_property
    def constant_loss(self):
        """Of the best constant model. A user's loss without an intercept has only θ = 0."""
        if self.fit.is_users:
            return self.loss(
                self.origin + np.eye(1, len(self.means)) * np.median(self.y) * self.lead
            )
        if not self.classifies:
            return self.weight * len(self.y) * self.y.var() / 2
        counts = np.bincount(self.y.astype(int))
        return -self.weight * counts @ np.log(counts / len(self.y))

    @cached_property
    def precision(self):
        """How well J* must be known: the documented 1e-9 of J(0), and what rounding forces."""
        promised = min(2e-9 * self.loss(self.origin), GOOD_FIT / 100 * self.constant_loss)
        return promised + (self.rounding(self.optimum) if self.optimum is not None else 0)

    @property
    def largest_useful_l1(self):
        """About the l1 from which every slope is 0."""
        if not self.classifies:
            residuals = (self.y - self.y.mean() * self.lead)[:, None]
        else:
            one_hot = np.eye(max(self.outputs, 2))[self.y.astype(int)]
            residuals = one_hot - (one_hot.mean(axis=0) if self.lead else one_hot.mean())
        slopes = residuals.T @ self.columns / self.scales / self.y_scale
        return float(self.weight * np.abs(slopes[:, self.lead :]).max()) or 1.0

    # Curvature

    @property
    def quadratic(self):
        return self.fit.loss == "least_squares" and not self.fit.l1

    @cached_property
    def curvature(self):
        """L in the optimizer's coordinates: exact for least squares, and else a bound."""
        rows = ((self.design - self.centres) / self.scales).astype(float)
        bound = {"logistic": 0.5 if self.outputs > 1 else 0.25, "cauchy": 2}.get(self.fit.loss, 1)
        hessian = bound * self.weight * rows.T @ rows + np.diag(self.fit.l2 * self.penalized)
        return np.linalg.eigvalsh(hessian)[-1]

    # The optimum

    @cached_property
    def span(self):
        return span(self.columns)

    @cached_property
    def has_optimum(self):
        """None where rounding decides whether the classes can be separated."""
        if not self.classifies or self.fit.l2 or self.fit.l1:
            return True
        separable = is_separable(self.span.basis, self.y)
        return None if separable is None else not separable

    @property
    def should_know_optimum(self):
        return bool(self.convex and self.has_optimum)

    @cached_property
    def _free(self):
        """The parameters to solve for. The others stay at 0, which loses no model."""
        held = self.penalized & bool(self.fit.l2 or self.fit.l1)
        free = np.tile(held | self.span.independent, (self.outputs, 1))
        if self.outputs > 1:
            free[0] &= held
        return free

    def _evaluate(self, values, barrier):
        centred, free = np.zeros(self._free.shape, LONG), self._free
        centred[free] = values
        losses, slopes, roots = self.row_loss(self.columns @ centred.T, self.y)
        l1_values, l1_slopes, l1_roots = smoothed_l1(centred, self.l1, barrier)

        def derivatives():
            gradient = self.weight * slopes.T @ self.columns + self.l2 * centred + l1_slopes
            rows = roots.astype(float)[..., None] * self.columns.astype(float)[:, None, None]
            rows = np.sqrt(self.weight) * rows.reshape(-1, free.size)[:, free.ravel()]
            penalty = np.sqrt(self.l2 + l1_roots**2)[free].astype(float)
            return gradient[free], np.vstack([rows, np.diag(penalty)])

        penalty = (centred**2 @ self.l2).sum() / 2 + (l1_values.sum() if self.fit.l1 else 0)
        return self.weight * losses.sum() + penalty, derivatives

    def descend(self, theta):
        """The minimum below θ, and the last step towards it, which measures its error."""
        values, unit = self._shifted(theta, self.means)[self._free], self.constant_loss
        barriers = unit * np.logspace(-2, -14, 9) if self.fit.l1 else [unit]
        for barrier in barriers:
            enough = 1e-28 * unit if barrier == barriers[-1] else 1e-2 * barrier
            values, step = newton(lambda v, b=barrier: self._evaluate(v, b), values, enough)
        both = np.zeros((2, *self._free.shape), LONG)
        both[:, self._free] = values, step
        if self.fit.l1:  # The barrier keeps zeros slightly away from 0.
            tiny = self.penalized & (self.l1 * np.abs(both[0]) < 100 * barrier)
            candidates = both[0], np.where(tiny, 0, both[0])
            both[0] = min(candidates, key=lambda each: self.loss(self._shifted(each, -self.means)))
        return self._shifted(both[0], -self.means), self._shifted(both[1], -self.means)

    @cached_property
    def _solution(self):
        if not self.convex:
            return self.descend(min(cauchy_minima(self.design, self.y), key=self.loss))
        if self.fit.is_users:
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

    def step_for_user(self, step):
        """A change of θ in the optimizer's coordinates, in the user's units."""
        return self._shifted(step * self.y_scale / self.scales, -self.centres)

    def step_for_optimizer(self, step):
        return self._shifted(step, self.centres) * self.scales / self.y_scale

    def _length(self, step):
        """Of the part of a change in θ that changes the loss, in the optimizer's coordinates."""
        step, has_penalty = self.step_for_optimizer(step), bool(self.fit.l2 or self.fit.l1)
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
        unit = 1.0 if self.classifies else self.y.std() / self.y_scale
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
        if self.fit.l1 or self.fit.is_users:
            # θ* may be one of many, and then the distance is the root of the gap's share.
            exact, initial = self.loss(theta) - floor, max(self.loss(start) - floor, 1e-300)
            low = min(low, np.sqrt(max(exact - self.precision, 0) / initial))
            high = max(high, np.sqrt(max(exact, 0) / initial) * (high > 0))
        near = high < NEAR / 2 and gap < good / 2
        far = low > 2 * NEAR or not gap <= 1.01 * good + self.precision
        is_lowest = self.convex or clear_cut(floor < self.least + 1e-9, floor > self.least + good)
        beside = () if self.convex else LEVEL_POINTS  # The oracle does not look for those.
        return Place(clear_cut(near, far), False, is_lowest, beside=beside)

"""J for a loss over rows, from the definitions in docs/mathematics.md."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy.optimize import minimize_scalar

from tests.audit.solvers import LONG, span, weighted_median

EPS = np.finfo(float).eps
MAD_FACTOR = 1.4826  # the documented one, by which the scale of Huber's target is found
SCORE_ROUNDINGS = 8  # of Σ|xⱼθⱼ|: from storing θ, changing its units, and adding the terms up


def _row_weights(fit):
    """What each row's loss is multiplied by in J."""
    weights = np.ones(len(fit.y)) if fit.weights is None else fit.weights
    if fit.balanced:  # Every class gets the same share of the total.
        totals = np.bincount(fit.y.astype(int), weights)
        weights = weights * totals.mean() / totals[fit.y.astype(int)]
    return weights / weights.sum() if fit.reduction == "mean" else weights


class TableLoss:
    """θ is in the user's units, with a row for each output.

    The oracle's own sums run on centred columns, where a large offset costs no digits. A θ for
    those columns is called `centred`, and differs only in its intercept.
    """

    def __init__(self, fit):
        self.fit, self.y, self.facts, self.lead = fit, fit.y, fit.facts, int(fit.intercept)
        self.outputs = int(fit.y.max()) + 1 if fit.classifies and fit.y.max() > 1 else 1
        self.weights = _row_weights(fit)
        self.row_loss = self.facts.formula
        if fit.loss == "huber":
            self.row_loss = partial(self.row_loss, delta=fit.delta or self.default_delta)

        self.design = np.hstack([np.ones((len(fit.y), self.lead)), fit.x])
        self.penalized = np.arange(self.design.shape[1]) >= self.lead
        self.means = (self.mean(self.design) * self.penalized * self.lead).astype(LONG)
        self.columns = self.design - self.means

        # The optimizer's coordinates, in which the penalties and distances are defined.
        deviations = self.deviation(self.columns) * self.penalized
        scales_y = fit.standardize and self.facts.scales_target
        self.scales = np.where(fit.standardize & (deviations > 0), deviations, 1)
        is_centred = (np.abs(self.means) > 10 * deviations) | (not fit.sparse)
        self.centres = self.means * is_centred * fit.standardize
        centre, spread = self.mean(fit.y), self.deviation(fit.y)
        if fit.loss == "huber":
            centre, spread = weighted_median(fit.y, self.weights), MAD_FACTOR * self.default_delta
        self.y_centre = centre * (scales_y and self.lead)
        self.y_scale = spread if scales_y else 1.0
        self.l2 = fit.l2 * self.scales**2 * self.penalized

        # l1 is a group lasso whose groups have one member. Each row of `groups` marks a group.
        member_of = (np.arange(len(self.means)) - self.lead) // (2 if fit.group_l1 else 1)
        self.groups = 1.0 * (member_of == np.arange(member_of[-1] + 1)[:, None])
        self.l1 = (fit.l1 or fit.group_l1) * self.y_scale
        self.lower, self.upper = (
            np.where(np.isnan(limits := self._for_each_column(given)), none, limits)
            for given, none in ((fit.lower, -np.inf), (fit.upper, np.inf))
        )

    def _for_each_column(self, bound):
        return np.r_[[np.nan] * self.lead, np.resize(np.array(bound, float), self.fit.x.shape[1])]

    def mean(self, values):
        return np.average(values, axis=0, weights=self.weights)

    def deviation(self, values):
        return np.sqrt(self.mean((values - self.mean(values)) ** 2))

    @property
    def default_delta(self):
        distances = np.abs(self.y - weighted_median(self.y, self.weights))
        return weighted_median(distances, self.weights) or self.mean(distances)

    @cached_property
    def span(self):
        return span(self.columns)

    # Coordinates

    def shaped(self, theta):
        return np.array(theta, LONG).reshape(self.outputs, -1)

    def shifted(self, theta, shifts):
        """The same model, for columns from which `shifts` have been taken."""
        theta = self.shaped(theta)
        theta[:, 0] += theta @ shifts
        return theta

    def step_for_user(self, step):
        """A change of θ in the optimizer's coordinates, in the user's units."""
        return self.shifted(step * self.y_scale / self.scales, -self.centres)

    def step_for_optimizer(self, step):
        return self.shifted(step, self.centres) * self.scales / self.y_scale

    @cached_property
    def origin(self):
        """The θ that is zero in the optimizer's coordinates."""
        return np.eye(1, len(self.means)).repeat(self.outputs, axis=0) * self.y_centre

    @property
    def starts_at_constant(self):
        """Whether the default start is the best constant model, which need not be unique."""
        fit, facts = self.fit, self.facts
        is_uncentred = not (fit.classifies or facts.scales_target or facts.form == "table")
        return fit.standardize and fit.intercept and is_uncentred

    @cached_property
    def default_start(self):
        """The point within the bounds that is nearest to the origin, in those coordinates."""
        return self.shifted(np.clip(self.origin, self.lower, self.upper), -self.centres)

    # Losses

    def group_lengths(self, theta):
        return np.sqrt((self.shaped(theta) * self.scales) ** 2 @ self.groups.T)

    def _penalty(self, theta):
        l1 = self.l1 * self.group_lengths(theta).sum() if self.l1 else 0
        return (self.shaped(theta) ** 2 @ self.l2).sum() / 2 + l1

    def _rows(self, theta):
        return self.row_loss(self.columns @ self.shifted(theta, self.means).T, self.y)

    def loss(self, theta):
        return self.weights @ self._rows(theta)[0] + self._penalty(theta)

    def predicted_loss(self, result, theta):
        """The loss that a user gets from the predictions of this θ."""
        model, values = replace(result, theta=theta), self._rows(theta)[0]
        if self.fit.loss == "logistic":
            chances = model.predict_proba(self.fit.table)
            # With two classes, the first one's probability is known only as 1 − p.
            chances, least = (
                (chances, 1e-300) if self.outputs > 1 else (np.c_[1 - chances, chances], 1e-5)
            )
            own = chances[np.arange(len(self.y)), self.y.astype(int)]
            values = np.where(own < least, values, -np.log(own))
        elif self.fit.classifies:  # Its predictions are classes, which must be those of θ.
            scores = (self.columns @ self.shifted(theta, self.means).T)[:, 0]
            is_clear = np.abs(scores) > self._score_errors(theta)[:, 0]
            is_wrong = is_clear & (model.predict(self.fit.table) != (scores > 0))
            values = np.where(is_wrong, np.nan, values)
        elif self.facts.target == "counts":  # A mean may overflow or underflow, unlike its score.
            means = model.predict(self.fit.table).astype(LONG)
            predicted = self.row_loss(np.log(means)[:, None], self.y)[0]
            values = np.where((means > 1e-300) & (means < 1e300), predicted, values)
        else:
            values = self.row_loss(model.predict(self.fit.table).astype(LONG)[:, None], self.y)[0]
        return self.weights @ values + self._penalty(theta)

    def _score_errors(self, theta):
        sizes = np.abs(self.design) @ np.abs(self.shaped(theta)).T
        target = np.log1p(self.y) + 1 if self.facts.target == "counts" else np.abs(self.y)
        return SCORE_ROUNDINGS * EPS * (sizes + target[:, None] + self.fit.is_users)

    def rounding(self, theta):
        """How far float64's rounding of the scores can move the loss of this θ."""
        errors, (_, slopes, roots) = self._score_errors(theta), self._rows(theta)
        curvature = roots[:, 0] ** 2 if self.facts.target == "counts" else 1
        # A user's own formula may lose a few roundings of 1, as log-cosh does near 0.
        own = 4 * EPS * self.fit.is_users * self.weights.sum()
        return (self.weights @ (np.abs(slopes) * errors + curvature * errors**2)).sum() + own

    @cached_property
    def constant_scores(self):
        """The best scores that all rows can share. A loss of a whole table needs an intercept."""
        if self.fit.loss == "logistic":
            logs = np.log(np.bincount(self.y.astype(int), self.weights))
            return logs if self.outputs > 1 else np.diff(logs)
        if self.facts.target == "counts":
            return np.log([self.mean(self.y)])
        if self.facts.form == "table":
            return np.array([np.median(self.y) * self.lead])
        low, high = (-1, 1) if self.fit.classifies else (self.y.min(), self.y.max())
        best = minimize_scalar(
            lambda share: float(self._loss_of_all([low + share * (high - low)])),
            bounds=(0, 1),
            options={"xatol": 1e-12},
        )
        return np.array([low + best.x * (high - low)])

    def _loss_of_all(self, scores):
        return self.weights @ self.row_loss(np.tile(LONG(scores), (len(self.y), 1)), self.y)[0]

    @cached_property
    def constant_loss(self):
        return self._loss_of_all(self.constant_scores)

    @property
    def largest_useful_l1(self):
        """About the l1 from which every slope is 0."""
        slopes = self.row_loss(np.tile(self.constant_scores * self.lead, (len(self.y), 1)), self.y)
        gradient = self.weights * slopes[1].T @ self.columns / self.scales / self.y_scale
        return float(np.abs(gradient[:, self.lead :]).max()) or 1.0

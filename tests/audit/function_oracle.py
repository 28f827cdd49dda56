"""The truth about a function without data, from the facts listed with it."""

import numpy as np

from tests.audit.place import GOOD_FIT, LEVEL_POINTS, NEAR, Place, clear_cut

EPS = np.finfo(float).eps


class FunctionOracle:
    convex = bounded_gradient = starts_at_constant = False
    can_certify = True  # Minima can be listed with a function.

    def __init__(self, descent):
        self.function, self.scale, self.offset = descent.function, descent.scale, descent.offset
        self.quadratic = self.function.curvature is not None
        self.curvature = self.scale * self.function.curvature if self.quadratic else None
        self.should_know_optimum = self.function.has_declared_minima
        self.precision = 1e-10 * self.scale
        heights = [
            self.loss(point)
            for point in self.function.listed("minimum", [0.5] * self.function.size)
        ]
        self.least = min(heights, default=None)
        # Of the listed functions with a minimum, only cubics fall below it.
        far_left = self.loss(-1e3 * np.eye(self.function.size)[0])
        self.has_optimum = bool(heights) and bool(far_left >= self.least)

    def loss(self, theta):
        return self.scale * (self.function.value(*np.array(theta, np.longdouble)) + self.offset)

    def predicted_loss(self, result, theta):
        return self.loss(theta)

    def rounding(self, theta):
        """How far a few roundings of θ, and of the terms of J, can move J."""
        nudges = 16 * EPS * np.diag(theta)
        moved = sum(abs(self.loss(theta + nudge) - self.loss(theta)) for nudge in nudges)
        return moved + 16 * EPS * self.scale * (abs(self.offset) + 100)

    def _nearest(self, kind, theta):
        points = self.function.listed(kind, theta)
        return min(points, key=lambda point: np.linalg.norm(point - theta), default=None)

    def floor(self, theta):
        """The height of the minimum nearest to θ, if there is one."""
        minimum = self._nearest("minimum", theta)
        return None if minimum is None else self.loss(minimum)

    def _is_at(self, kind, theta, start):
        if (point := self._nearest(kind, theta)) is None:
            return False
        off = np.linalg.norm(theta - point)
        size = max(np.linalg.norm(point), np.linalg.norm(start - point))
        level = abs(self.loss(theta) - self.loss(point)) <= GOOD_FIT * self.scale
        # The documented distance is relative. Near the origin, gdexp may take 1 for the size.
        surely = level and off <= NEAR / 100 * min(size, 1)
        return clear_cut(surely, not off <= 3 * NEAR * max(size, 1))

    def place(self, result, start):
        theta, function = result.theta, self.function
        at_minimum = self._is_at("minimum", theta, start)
        at = {kind: self._is_at(kind, theta, start) for kind in LEVEL_POINTS}
        falls = function.falls and clear_cut(function.falls(*theta), function.basin(*theta))
        floor = self.floor(theta)
        return Place(
            at_minimum=at_minimum,
            falls=falls if function.falls else False,
            is_lowest=self.has_optimum and bool(floor <= self.least + self.precision),
            on=next((kind for kind in LEVEL_POINTS if at[kind]), None),
            beside=tuple(kind for kind in LEVEL_POINTS if at[kind] is not False),
        )

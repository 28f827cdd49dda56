"""Searching along a direction for a step length. Each trial costs one epoch."""

import math

import numpy as np

from gdexp.engine.arrays import Array, combine, copy, dot, indices
from gdexp.engine.loop import Stepper
from gdexp.engine.objective import Objective

_MOST_TRIALS = 200
_ROUNDING = 1e-12  # of a loss that is a sum of many terms


class Searching(Stepper):
    """A method that chooses a direction, and moves along it as far as a search says.

    A step must fall by `sufficient` of what the slope promises (Armijo), and leave at most
    `flatness` of that slope (Wolfe). Without the second, a failed trial is cut by `shrink`.
    """

    def __init__(
        self, size: int, sufficient: float = 1e-4, flatness: float = math.inf, shrink: float = 0.5
    ) -> None:
        self.sufficient, self.flatness, self.shrink = sufficient, flatness, shrink
        self.gradient, self.previous, self.direction = (np.zeros(size) for _ in range(3))
        self.trial, self.trial_gradient = np.zeros(size), np.zeros(size)
        self.height = self.first_slope = 0.0  # J at θ, and ‖∇J‖ at the start
        self.length = 0.0  # of the last step, in units of its direction
        self.at_rest = False

    def choose(self, theta: Array, objective: Objective) -> float:
        """Set `direction`, and give the length to try first."""
        raise NotImplementedError

    def step(self, theta: Array, objective: Objective) -> None:
        if objective.work == 0:
            self.height = objective.evaluate(theta, self.gradient)
            self.first_slope = math.sqrt(dot(self.gradient, self.gradient))
            self.at_rest = self.first_slope == 0
        if not self.at_rest:
            self.at_rest = not self.move(theta, objective, self.choose(theta, objective))

    def move(self, theta: Array, objective: Objective, length: float) -> bool:
        """Whether a step was found. None is where rounding has the last word."""
        slope = dot(self.gradient, self.direction)
        low, low_slope, high, high_slope = 0.0, slope, math.inf, math.nan
        for trials in range(1, _MOST_TRIALS + 1 if slope < 0 else 0):
            combine(self.trial, 1.0, theta, length, self.direction)
            height = objective.evaluate(self.trial, self.trial_gradient)
            new_slope = dot(self.trial_gradient, self.direction)
            fell = height <= self.height + self.sufficient * length * slope
            if abs(height - self.height) <= _ROUNDING * abs(self.height):
                # The slope still tells what the loss no longer can. Hager and Zhang (2005).
                fell = new_slope <= (2 * self.sufficient - 1) * slope
            if fell and (abs(new_slope) <= -self.flatness * slope or trials >= 30):
                return self.accept(theta, length, height)
            if fell and new_slope < 0:
                low, low_slope = length, new_slope
            else:
                high, high_slope = length, new_slope
            share = self.shrink
            if self.flatness < 1 and high_slope > 0:  # Where the secant of the slope is 0.
                share = min(max(low_slope / (low_slope - high_slope), 0.01), 0.9)
            length = low + share * (high - low) if high < math.inf else 4 * length
        return False

    def accept(self, theta: Array, length: float, height: float) -> bool:
        moved = False
        for j in indices(len(theta)):
            moved |= theta[j] != self.trial[j]
        copy(theta, self.trial)
        copy(self.previous, self.gradient)
        copy(self.gradient, self.trial_gradient)
        self.length, self.height = length, height
        return moved

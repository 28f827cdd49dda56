"""The line search that `line_search`, `cg`, `lbfgs` and `newton` share. A trial costs one epoch."""

import math

import numpy as np

from gdexp.engine.arrays import Array, combine, copy, dot, indices
from gdexp.engine.loop import Stepper
from gdexp.engine.objective import Objective

_SUFFICIENT = 1e-4  # Armijo's constant, as Nocedal and Wright (2006) recommend it
_MOST_TRIALS = 200  # So many halvings take any step far below the rounding of θ.
_WOLFE_TRIALS = 30  # After these, Armijo's condition alone will do, as at a kink it must.
_LOSS_ROUNDING = 1e-12  # the relative error of a loss that is a sum of many terms
_GROWTH = 4  # of the step, while every trial has been too short
# A trial keeps within these shares of a bracket, so that the bracket shrinks.
_LEAST_SHARE, _MOST_SHARE = 0.01, 0.9


class Searching(Stepper):
    """A method that chooses a direction d, and then searches along it for a step length t.

    With φ(t) = J(θ + t·d), a step must meet two conditions:

        φ(t) ≤ φ(0) + `sufficient`·t·φ′(0)    Armijo's: J falls by enough
        |φ′(t)| ≤ `flatness`·|φ′(0)|          Wolfe's: the slope has levelled off

    An infinite `flatness` leaves plain backtracking, which multiplies a failed t by `shrink`.
    """

    def __init__(
        self,
        size: int,
        sufficient: float = _SUFFICIENT,
        flatness: float = math.inf,
        shrink: float = 0.5,
    ) -> None:
        self.sufficient, self.flatness, self.shrink = sufficient, flatness, shrink
        self.gradient, self.previous = np.zeros(size), np.zeros(size)  # ∇J now and a step ago
        self.direction = np.zeros(size)
        self.trial, self.trial_gradient = np.zeros(size), np.zeros(size)
        self.loss = 0.0  # J at θ
        self.first_slope = 0.0  # ‖∇J‖ at the start
        self.length = 0.0  # t of the last step
        self.at_rest = False  # whether no step can lower J any more

    def choose(self, theta: Array, objective: Objective) -> float:
        """Set `direction`, and return the length to try first."""
        raise NotImplementedError

    def step(self, theta: Array, objective: Objective) -> None:
        if objective.work == 0:
            self.loss = objective.evaluate(theta, self.gradient)
            self.first_slope = math.sqrt(dot(self.gradient, self.gradient))
            self.at_rest = self.first_slope == 0
        if not self.at_rest:
            self.at_rest = not self.move(theta, objective, self.choose(theta, objective))

    def move(self, theta: Array, objective: Objective, length: float) -> bool:
        """Search from this length, and return whether θ moved. Rounding can leave it no step."""
        slope = dot(self.gradient, self.direction)
        if not slope < 0:
            return False
        # A good length lies between `low`, which is too short, and `high`, which is too long.
        low, low_slope, high, high_slope = 0.0, slope, math.inf, math.nan
        for trials in range(1, _MOST_TRIALS + 1):
            combine(self.trial, 1.0, theta, length, self.direction)
            loss = objective.evaluate(self.trial, self.trial_gradient)
            new_slope = dot(self.trial_gradient, self.direction)
            fell = self.falls_enough(loss, length, slope, new_slope)
            if fell and (abs(new_slope) <= -self.flatness * slope or trials >= _WOLFE_TRIALS):
                return self.accept(theta, length, loss)
            if fell and new_slope < 0:
                low, low_slope = length, new_slope
            else:
                high, high_slope = length, new_slope
            share = self.shrink
            if self.flatness < 1 and high_slope > 0:  # Try where the secant of the slope is 0.
                share = min(max(low_slope / (low_slope - high_slope), _LEAST_SHARE), _MOST_SHARE)
            length = low + share * (high - low) if high < math.inf else _GROWTH * length
        return False

    def falls_enough(self, loss: float, length: float, slope: float, new_slope: float) -> bool:
        """Armijo's condition. Where rounding hides the fall, the slopes at both ends stand in.

        On a parabola the two tests are the same. Hager and Zhang (2005).
        """
        if abs(loss - self.loss) <= _LOSS_ROUNDING * abs(self.loss):
            return new_slope <= (2 * self.sufficient - 1) * slope
        return loss <= self.loss + self.sufficient * length * slope

    def accept(self, theta: Array, length: float, loss: float) -> bool:
        """Go to the trial point, and return whether it differs from θ."""
        moved = False
        for j in indices(len(theta)):
            if theta[j] != self.trial[j]:
                moved = True
                break
        copy(theta, self.trial)
        copy(self.previous, self.gradient)
        copy(self.gradient, self.trial_gradient)
        self.length, self.loss = length, loss
        return moved

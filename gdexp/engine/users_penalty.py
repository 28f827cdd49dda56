"""A user's `penalty(theta)` and `prox(theta, step)`, in the forms that the engine calls."""

import math
from numbers import Real
from typing import Any

import numpy as np

from gdexp.engine.arrays import EPS, Array, Indices, copy
from gdexp.engine.models import Model
from gdexp.engine.penalties import Penalty
from gdexp.errors import GdexpError
from gdexp.jit import never_compiled
from gdexp.text import count, number, point

# With the first of these steps, a proximal step is a projection. A barrier such as −log θ needs a
# longer one to get θ away from the edge.
_PROJECTING_STEPS = 1e-30, 1e-10, 1.0
SET_ROUNDING = 1e-12  # A θ that is this share of its length outside the set counts as inside.
_ROUNDING_TRIALS = 200  # For a ball every other one ends inside, and for a large simplex few do.
_NEARLY_ZERO = 1e-150  # Its square is still above 0.
_OVERFLOWING = 1e100  # A θ this large has diverged, so a NaN is no fault of the formula.


class UsersPenalty:
    """Calls the two methods on copies of θ, and checks what they return."""

    def __init__(self, objective: Any) -> None:
        self.objective, self.name = objective, type(objective).__name__

    def value(self, theta: Array) -> float:
        """The penalty, which is finite also where θ is outside its set by rounding alone.

        A projection onto a ball often gives a θ whose norm exceeds the radius in the last digit.
        Such a θ is projected again from points a few roundings away, until one lands inside.
        """
        value = self._value_as_given(theta)
        if value != math.inf or not np.abs(theta).max() < _OVERFLOWING:
            return value
        random = np.random.default_rng(0)
        for _ in range(_ROUNDING_TRIALS):
            inside = self.nearest(theta * (1 + 8 * EPS * random.standard_normal(len(theta))))
            if not np.linalg.norm(inside - theta) <= SET_ROUNDING * np.linalg.norm(theta):
                return math.inf
            if (value := self._value_as_given(inside)) != math.inf:
                return value
        raise GdexpError(
            f"{self.name}.prox does not match its penalty: it leaves θ = {point(theta)} as it is, "
            "where the penalty is inf. Mend one of the two. If the penalty tests an equality, "
            "allow for rounding, as in abs(theta.sum() - 1) < 1e-9."
        )

    @np.errstate(all="ignore")
    def _value_as_given(self, theta: Array) -> float:
        """Where the formula is not defined, as a logarithm is below 0, θ is outside the set."""
        if not np.isfinite(theta).all():
            return math.inf
        try:
            answer = self.objective.penalty(theta.copy())
        except OverflowError:
            return math.inf
        if not (np.size(answer) == 1 and isinstance(value := np.asarray(answer).item(), Real)):
            given = count(np.size(answer), "number") if np.size(answer) != 1 else repr(answer)
            raise GdexpError(f"{self.name}.penalty returned {given}. Return one number for θ.")
        return math.inf if math.isnan(value) else float(value)

    def prox(self, theta: Array, step: float) -> Array:
        """The proximal step from θ, as a new array."""
        if not (step > 0 and np.isfinite(theta).all()):  # A schedule may end at η = 0.
            return theta.copy()
        moved = self._prox_as_given(theta, step)
        if np.isnan(moved).any() and np.abs(theta).max() < _OVERFLOWING:
            # A formula that divides by a group's norm gives 0/0 at 0, where it has a limit.
            moved = self._prox_as_given(np.where(theta == 0, _NEARLY_ZERO, theta), step)
            if np.isnan(moved).any():
                raise GdexpError(
                    f"{self.name}.prox returned nan for θ = {point(theta)} and step = "
                    f"{number(step)}. It must give a point for every θ."
                )
            moved[np.abs(moved) <= _NEARLY_ZERO] = 0.0
        return moved

    @np.errstate(all="ignore")
    def _prox_as_given(self, theta: Array, step: float) -> Array:
        try:
            answer = self.objective.prox(own := theta.copy(), float(step))
        except (OverflowError, ZeroDivisionError):
            return np.full(len(theta), np.nan)
        try:
            moved = np.array(own if answer is None else answer, float)  # None means in place.
        except (TypeError, ValueError):
            raise GdexpError(
                f"{self.name}.prox returned a {type(answer).__name__} that is no array of numbers. "
                "Return the new θ, with one number for each parameter."
            ) from None
        if moved.size != len(theta):
            raise GdexpError(
                f"{self.name}.prox returned {count(moved.size, 'number')} for "
                f"{count(len(theta), 'parameter')}. Return one for each, an intercept included."
            )
        return moved.ravel()

    def nearest(self, theta: Array) -> Array:
        """The projection onto the set in which the penalty is finite, as the prox has it."""
        return self.prox(theta, _PROJECTING_STEPS[0])

    def projected(self, theta: Array) -> Array:
        """θ itself if the penalty is finite there, or else the nearest point at which it is."""
        if math.isfinite(self.value(theta)):
            return theta
        for step in _PROJECTING_STEPS:
            if math.isfinite(self.value(inside := self.prox(theta, step))):
                break
        return inside


class L2AndUsers(Penalty):
    """A linear model's l2 with a user's penalty, for which compiled steps call the interpreter.

    It holds scratch space, so each model has its own.
    """

    is_separable = False

    def __init__(self, l2: Penalty, users: UsersPenalty) -> None:
        super().__init__(l2.l2, l2.l1, l2.lower_bounds, l2.upper_bounds)
        self._users = users
        # The interpreter finds its arguments here, and leaves its answers here.
        self._vector, self._number = np.empty(len(l2.l2)), np.empty(1)

    def value_of_all(self, theta: Array) -> float:
        copy(self._vector, theta)
        self._call_value()
        return float(self._number[0])

    def prox_of_all(self, theta: Array, step: float) -> None:
        copy(self._vector, theta)
        self._number[0] = step
        self._call_prox()
        copy(theta, self._vector)

    @never_compiled
    def _call_value(self) -> None:
        self._number[0] = self.total(self._vector) + self._users.value(self._vector)

    @never_compiled
    def _call_prox(self) -> None:
        self._vector[:] = self._users.prox(self._vector, self._number[0])


class Penalized(Model):
    """An interpreted model plus a user's penalty."""

    def __init__(self, smooth: Model, users: UsersPenalty) -> None:
        self.smooth, self.users = smooth, users

    def loss(self, theta: Array, rows: Indices) -> float:
        return self.smooth.loss(theta, rows) + self.users.value(theta)

    def gradient(self, theta: Array, rows: Indices, scale: float, out: Array) -> None:
        self.smooth.gradient(theta, rows, scale, out)

    def prox(self, theta: Array, step: float) -> None:
        theta[:] = self.users.prox(theta, step)

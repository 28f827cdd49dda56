"""Checking that a user's prox belongs to their penalty, and measuring whether that is convex."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.users_penalty import UsersPenalty
from gdexp.errors import GdexpError
from gdexp.introspection import has_method
from gdexp.text import number, point

_SCALES = 0.01, 0.1, 1.0, 10.0, 100.0  # times a typical θ, at which the prox is tried
_ALL_SIZES = 0.0, *10.0 ** np.arange(-6, 7)
_STEP_SHARES = 1.0, 0.03  # of a run's usual step. A formula need not hold for longer ones.
_OTHER_STEPS = 0.1, 0.5, 0.9, 1.1, 2.0  # times the step. They show a wrong factor in the formula.
_SHARES = -0.1, 0.01, 0.1, 0.5, 1.0  # of the way from the prox's answer back to θ
_RANDOM_PARAMETERS = 3  # are moved one at a time, beside the first and the last
_INEXACT = 1e-4  # of a step's quadratic term. A prox that is found by iteration may miss by this.
_ALLOWANCE = 1e-4  # A penalty may count a θ this far outside its set as inside, as np.isclose does.
_ROUNDING = 1e-11  # of the penalty, which may be a long sum


def users_penalty(objective: Any) -> UsersPenalty | None:
    """The penalty of an objective that has a method `prox`."""
    if not callable(getattr(objective, "prox", None)):
        return None
    name = type(objective).__name__
    if not has_method(objective, "prox", 2):
        raise GdexpError(f"{name}.prox must be a method prox(self, theta, step).")
    if not has_method(objective, "penalty", 1):
        raise GdexpError(
            f"{name} has prox but no method penalty(self, theta). Add one that gives the "
            "penalty's value. For a projection, that is 0 inside the set and math.inf outside."
        )
    return UsersPenalty(objective)


class Trial(NamedTuple):
    """One proximal step, and the penalty where it ends."""

    given: Array
    step: float
    moved: Array
    value: float


def trials(users: UsersPenalty, centre: Array, size: float, step: float) -> list[Trial]:
    """Proximal steps from random points around `centre`, where an entry of θ has about `size`."""
    random = np.random.default_rng(0)
    return [
        _trial(users, centre + spread * random.standard_normal(len(centre)), share * step)
        for spread in (*(scale * size for scale in _SCALES), 1.0)
        for share in _STEP_SHARES
    ]


def trials_at_all_scales(users: UsersPenalty, parameters: int, step: float) -> list[Trial]:
    """A penalty may bend the wrong way at sizes that have nothing to do with the data's."""
    random = np.random.default_rng(1)
    return [_trial(users, size * random.standard_normal(parameters), step) for size in _ALL_SIZES]


def _trial(users: UsersPenalty, given: Array, step: float) -> Trial:
    moved = _within_set(users, users.prox(given, step))
    return Trial(given, step, moved, users.value(moved))


def _within_set(users: UsersPenalty, theta: Array) -> Array:
    """θ, projected if it is just outside the set, where a penalty may allow for rounding."""
    nearest = users.nearest(theta)
    is_close = np.linalg.norm(nearest - theta) <= _ALLOWANCE * max(
        float(np.linalg.norm(theta)), 1.0
    )
    return nearest if is_close else theta


def check_prox(users: UsersPenalty, trial: Trial) -> None:
    """Refuse a prox if another point gives less of what it must minimize."""
    given, step, moved, value = trial
    where = f"for θ = {point(given)} and step = {number(step)}, it returns {point(moved)}"
    if not math.isfinite(value):
        raise GdexpError(
            f"{users.name}.prox does not match its penalty: {where}, where the penalty is "
            f"{value}. Mend one of the two."
        )

    def quadratic(a: Array, b: Array) -> float:
        return float((a - b) @ (a - b)) / (2 * step)

    own = value + quadratic(moved, given)
    slack = _INEXACT * quadratic(moved, given) + _ROUNDING * abs(value)
    uncertainty = _ROUNDING * np.abs(moved)  # of each entry of the answer
    slack += float(uncertainty @ (np.abs(given - moved) + uncertainty)) / step
    for other in (_within_set(users, answer) for answer in _other_answers(users, trial)):
        if (better := users.value(other) + quadratic(other, given)) < own - slack:
            raise GdexpError(
                f"{users.name}.prox does not match its penalty: {where}. That must be the u that "
                f"minimizes penalty(u) + ‖u − θ‖² / (2·step), but u = {point(other)} gives "
                f"{number(own - better)} less. Mend one of the two."
            )


def _other_answers(users: UsersPenalty, trial: Trial) -> Iterator[Array]:
    """The points that a prox with one of the usual mistakes should have returned, or near them."""
    given, step, moved, _ = trial
    random, size = np.random.default_rng(0), len(given)
    yield from (users.prox(given, factor * step) for factor in _OTHER_STEPS)
    yield from (moved + share * (given - moved) for share in _SHARES)
    # A prox may shrink what the penalty leaves alone, such as the intercept, or the reverse.
    for j in sorted({0, size - 1, *random.integers(size, size=_RANDOM_PARAMETERS).tolist()}):
        is_chosen = np.arange(size) == j
        for share in (1.0, 0.1, 1e-3):
            yield np.where(is_chosen, moved + share * (given - moved), moved)
            yield np.where(is_chosen, moved - share * moved, moved)
    # A prox may also end inside the set, but not at its nearest point.
    distance = float(np.linalg.norm(given - moved)) / math.sqrt(size)
    for share in (0.01, 0.1):
        nudge = share * distance * random.standard_normal(size)
        yield from (users.prox(given + side * nudge, step) for side in (1, -1))


def is_convex(found: list[Trial]) -> bool:
    """Whether the penalty lies above each of the tangents that the steps give, at all their ends.

    A step from v to θ shows that (v − θ)/step is a subgradient at θ, if the penalty is convex.
    """
    ends, values = np.array([t.moved for t in found]), np.array([t.value for t in found])
    for given, step, moved, value in found:
        subgradient, moves = (given - moved) / step, ends - moved
        slack = _INEXACT * np.abs(moves) @ np.abs(subgradient)
        slack += _ROUNDING * (np.abs(values) + abs(value))
        slack += _ROUNDING * (np.abs(moves) + np.abs(given - moved)) @ np.abs(moved) / step
        if not (values >= value + moves @ subgradient - slack).all():
            return False
    return True

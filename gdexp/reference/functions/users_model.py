"""Calling a user's `loss` and `gradient`, and checking that the two agree."""

from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, Indices
from gdexp.engine.models import Model
from gdexp.errors import GdexpError
from gdexp.text import number, point

_KINK_WIDTH = 1e-8  # of θⱼ's size. Half of the digits are left for a difference this wide.
_MOST_CHECKED = 100  # components of a gradient
# A start is often special, as 0 is, so a second point is checked, this share of θⱼ's size away.
_BESIDE_START = 0.1
# The widths of a difference, as shares of θⱼ's size. Most gradients pass at the first. The second
# is for a noisy loss, and the third for one that bends sharply.
_USUAL_WIDTH, _WIDEST, _NARROWEST = 1e-5, 1e-3, 1e-7
_MISMATCH = 1e-4  # of a component. A smaller error is let through.
_LOSS_ROUNDING = 1e-14  # of the loss, which may be a long sum


class UsersModel(Model):
    def __init__(self, objective: Any, data: tuple[Array, ...]) -> None:
        """`data` is X and y, or empty for a function of θ alone."""
        self.objective, self.data = objective, data
        self._has_answered: set[str] = set()

    def _call(self, name: str, theta: Array, rows: Indices | None) -> Any:
        """Call a method on a copy of θ. An overflow means divergence, and is no fault."""
        data = self.data
        if data and rows is not None and (len(rows) != len(data[1]) or (np.diff(rows) != 1).any()):
            data = tuple(part[rows] for part in data)
        if not np.isfinite(theta).all():
            return np.inf
        try:
            answer = getattr(self.objective, name)(theta.copy(), *data)
        except OverflowError:
            return np.inf
        except (ValueError, ZeroDivisionError):
            if name not in self._has_answered:
                raise
            return np.nan  # It works elsewhere, so θ has left its domain, as for math.log(-1).
        self._has_answered.add(name)
        return answer

    def loss(self, theta: Array, rows: Indices | None = None) -> float:
        return float(np.asarray(self._call("loss", theta, rows)).item())

    def gradient(self, theta: Array, rows: Indices | None, scale: float, out: Array) -> None:
        gradient = np.ravel(self._call("gradient", theta, rows))
        if gradient.shape != out.shape and np.isfinite(gradient).all():
            raise GdexpError(
                f"{type(self.objective).__name__}.gradient returned {gradient.size} numbers for "
                f"{out.size} parameters. Return one for each."
            )
        out[:] = gradient
        if np.isnan(out).any() and np.isfinite(self.loss(theta, rows)):
            self._across_kink(theta, rows, out)

    def _across_kink(self, theta: Array, rows: Indices | None, out: Array) -> None:
        """At a kink, as that of ‖θ‖ at 0, a formula gives 0/0. Take the mean of both slopes."""
        for j in np.flatnonzero(np.isnan(out)):
            nudge = (np.arange(len(theta)) == j) * (width := _KINK_WIDTH * max(abs(theta[j]), 1.0))
            out[j] = (self.loss(theta + nudge, rows) - self.loss(theta - nudge, rows)) / 2 / width


@np.errstate(all="ignore")
def loss_calls_penalty(model: UsersModel, theta: Array) -> bool:
    """Whether `loss` calls the method `penalty`, as seen in one call on a copy of the objective."""
    watched, calls = copy(model.objective), []

    def penalty(*arguments: Any, **keywords: Any) -> Any:
        calls.append(True)
        return model.objective.penalty(*arguments, **keywords)

    with suppress(AttributeError):  # A class with slots cannot be watched.
        object.__setattr__(watched, "penalty", penalty)
        UsersModel(watched, model.data).loss(theta)
    return bool(calls)


def check_gradient(model: UsersModel, start: Array) -> None:
    """Refuse a gradient that disagrees with differences of the loss, at the start or beside it."""
    random, size = np.random.default_rng(0), len(start)
    beside = start + _BESIDE_START * np.maximum(np.abs(start), 1) * random.standard_normal(size)
    for theta in (start, beside):
        model.gradient(theta, None, 1.0, given := np.empty(size))
        loss = model.loss(theta)
        for j in np.sort(random.permutation(size)[:_MOST_CHECKED]):
            if (slope := _contradicting_slope(model, theta, loss, j, given[j])) is not None:
                raise GdexpError(
                    f"{type(model.objective).__name__}.gradient does not match its loss: at θ = "
                    f"{point(theta)}, component {j} is {number(given[j], 6)}, and differences "
                    f"of the loss give {number(slope, 6)}. Mend one of the two."
                )


def _contradicting_slope(
    model: UsersModel, theta: Array, loss: float, j: int, given: float
) -> float | None:
    """The measured ∂J/∂θⱼ, or None if at some width `given` lies between the two sides' slopes."""
    measured = {}
    for share in (_USUAL_WIDTH, _WIDEST, _NARROWEST):
        nudge = np.zeros(len(theta))
        nudge[j] = width = share * max(abs(theta[j]), 1.0)
        right, left = model.loss(theta + nudge), model.loss(theta - nudge)
        low, high = sorted([(right - loss) / width, (loss - left) / width])
        measured[share] = (low + high) / 2
        slack = _MISMATCH * abs(given) + _LOSS_ROUNDING * abs(loss) / width
        if share == _NARROWEST:
            # At an inflection both slopes lie to one side, but they close in as the width falls.
            slack += _NARROWEST / _USUAL_WIDTH * abs(measured[_USUAL_WIDTH] - given)
        if not (given < low - slack or given > high + slack):
            return None
    return float(measured[_USUAL_WIDTH])

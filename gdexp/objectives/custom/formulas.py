"""A user's loss of one row, in the form that kernels can call."""

from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, frozen, indices
from gdexp.engine.weights import Weights
from gdexp.jit import ScalarMethod, run_compiled, stack_array
from gdexp.objectives.custom import functions  # noqa: F401  It declares its functions to the compiler.
from gdexp.objectives.one_score import OneScore
from gdexp.objectives.row_loss import RowLoss, better_estimate

_ASIDE = 1e-5  # of a score's size, which is ten times the width of a difference


class Recoded:
    """Gives the user's methods their own numbers for the two classes, which gdexp calls 0 and 1."""

    def __init__(self, loss: Any, first_class: float) -> None:
        self.loss, self.is_signed = loss, first_class == -1

    def target(self, y: Any) -> Any:
        return 2 * y - 1 if self.is_signed else y

    def value(self, score: float, y: float) -> Any:
        return self.loss.value(score, self.target(y))

    def derivative(self, score: float, y: float) -> Any:
        return self.loss.derivative(score, self.target(y))

    def second_derivative(self, score: float, y: float) -> Any:
        return self.loss.second_derivative(score, self.target(y))


class Formulas:
    """It has the same type for every user's loss, so that they all share gdexp's cached kernels."""

    bregman_divergence: Any = RowLoss.bregman_divergence
    _by_differences: Any = RowLoss.second_derivative

    def __init__(self, recoded: Recoded, max_curvature: float) -> None:
        self.max_curvature, self.has_kink, self.is_squared_error = max_curvature, False, False
        self.has_second = hasattr(recoded.loss, "second_derivative")
        self.values = ScalarMethod(recoded, "value")
        self.derivatives = ScalarMethod(recoded, "derivative")
        self.second_derivatives = (
            ScalarMethod(recoded, "second_derivative") if self.has_second else self.derivatives
        )
        # The targets whose loss falls for ever as the score grows, and as it falls.
        self.falling_targets: tuple[Array, Array] = np.empty(0), np.empty(0)

    @property
    def methods(self) -> dict[str, ScalarMethod]:
        """Those that the user wrote, by name."""
        second = {"second_derivative": self.second_derivatives} if self.has_second else {}
        return {"value": self.values, "derivative": self.derivatives, **second}

    def value(self, score: float, y: float) -> float:
        return self.values.at(score, y)

    def derivative(self, score: float, y: float) -> float:
        return self.derivatives.at(score, y)

    def second_derivative(self, score: float, y: float) -> float:
        if self.has_second:
            return self.second_derivatives.at(score, y)
        if not self.has_kink:
            return float(self._by_differences(score, y))
        # A difference across a kink is huge, and would make every step tiny. One side is clear.
        aside = _ASIDE * (abs(score) + min(abs(y), 1.0)) or _ASIDE
        left, right = self._by_differences(score - aside, y), self._by_differences(score + aside, y)
        return float(left if abs(left) < abs(right) else right)

    def falling_side(self, y: Array) -> Array:
        upwards, downwards = self.falling_targets
        return np.asarray(np.isin(y, upwards) * 1.0 - np.isin(y, downwards))


class InBlocks(OneScore):
    """Calls the user's code once for many rows, so that its loop can run on SIMD units."""

    formulas: Formulas

    def sum_losses(self, scores: Array, y: Array, weights: Weights, rows: int) -> float:
        total, values = 0.0, stack_array()
        for start in range(0, rows, len(values)):
            count = min(len(values), rows - start)
            self.formulas.values.fill(scores[start:], y[start:], values, count)
            for i in indices(count):
                total += weights.of_row(np.uint64(start) + np.uint64(i)) * values[i]
        return total

    def fill_slopes(self, scores: Array, y: Array, rows: int) -> None:
        # The user's loop would leave the SIMD units if it wrote to the array that it reads.
        slopes = stack_array()
        for start in range(0, rows, len(slopes)):
            block, count = scores[start:], min(len(slopes), rows - start)
            self.formulas.derivatives.fill(block, y[start:], slopes, count)
            for i in indices(count):
                block[i] = slopes[i]

    def bregman_divergence(
        self, scores: Array, slopes: Array, y: Array, weights: Weights, shifts: Array, room: Array
    ) -> float:
        """It is the sum of what `RowLoss.bregman_divergence` gives for each row."""
        here, there, moved, rows = room[0], room[1], room[2], len(y)
        for i in indices(rows):
            moved[i] = scores[0, i] + shifts[0, i]
        self.formulas.values.fill(scores[0], y, here, rows)
        self.formulas.values.fill(moved, y, there, rows)
        self.fill_slopes(moved, y, rows)
        total = 0.0
        for i in indices(rows):
            score, slope, shift = scores[0, i], slopes[0, i], shifts[0, i]
            plain, trapezoid = there[i] - here[i] - slope * shift, shift * (moved[i] - slope) / 2
            total += weights.of_row(i) * better_estimate(
                plain, trapezoid, abs(here[i]) + abs(slope * score)
            )
        return total


def _fill(method: ScalarMethod, scores: Array, y: Array, out: Array) -> None:
    method.fill(scores, y, out, len(out))


def evaluate(method: ScalarMethod, scores: Any, y: Any) -> Array:
    """A method at many scores and targets, which are broadcast against each other."""
    scores, y = np.broadcast_arrays(scores, y)
    out = np.empty(scores.shape)
    run_compiled(_fill, method, frozen(scores.ravel()), frozen(y.ravel()), out.reshape(-1))
    return out

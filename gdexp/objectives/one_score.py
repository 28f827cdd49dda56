"""A loss of one score, in the form that the engine takes."""

from typing import Protocol

import numpy as np

from gdexp.engine.arrays import Array, Place, frozen, indices
from gdexp.engine.loss import Loss, RowHessians
from gdexp.engine.weights import Weights
from gdexp.jit import run_compiled


class _Formulas(Protocol):
    """What this file needs of a `RowLoss`."""

    max_curvature: float
    is_squared_error: bool

    def value(self, score: float, y: float) -> float: ...
    def derivative(self, score: float, y: float) -> float: ...
    def second_derivative(self, score: float, y: float) -> float: ...
    def bregman_divergence(self, score: float, slope: float, shift: float, y: float) -> float: ...
    def falling_side(self, y: Array) -> Array: ...


def _second_derivatives(formulas: _Formulas, scores: Array, y: Array, out: Array) -> None:
    for row in indices(len(y)):
        out[row] = formulas.second_derivative(scores[row], y[row])


class OneScore(Loss):
    """See `engine.loss.Loss` for what each method means."""

    def __init__(self, formulas: _Formulas) -> None:
        self.formulas, self.max_curvature = formulas, formulas.max_curvature
        self.is_squared_error = formulas.is_squared_error

    def outputs(self) -> int:
        return 1

    def value(self, scores: Array, at: Place, y: float) -> float:
        return self.formulas.value(float(scores[at]), y)

    def to_slopes(self, scores: Array, at: Place, y: float) -> None:
        scores[at] = self.formulas.derivative(float(scores[at]), y)

    def logsumexp_of_others(self, scores: Array, row: Place, output: int) -> float:
        return 0.0

    def slope(self, margin: float, output: int, y: float) -> float:
        return self.formulas.derivative(margin, y)

    def bregman_divergence(
        self, scores: Array, slopes: Array, y: Array, weights: Weights, shifts: Array, room: Array
    ) -> float:
        total = 0.0
        for row in indices(len(y)):
            total += weights.of_row(row) * self.formulas.bregman_divergence(
                scores[0, row], slopes[0, row], shifts[0, row], y[row]
            )
        return total

    def hessians(self, scores: Array, slopes: Array, y: Array) -> RowHessians:
        out = np.empty(len(y))
        run_compiled(_second_derivatives, self.formulas, frozen(scores[:, 0]), frozen(y), out)
        return RowHessians(out[:, None])

    def margins(self, scores: Array, y: Array) -> Array | None:
        if not (sides := self.formulas.falling_side(y)).any():
            return None
        # A row whose loss has a minimum loses by going far either way.
        margins = np.zeros((len(y), 2))
        margins[:, 1] = np.where(sides == 0, -np.abs(scores[:, 0]), sides * scores[:, 0])
        return margins

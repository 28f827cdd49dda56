import math
from dataclasses import dataclass

import numpy as np

from gdexp.engine.arrays import Array, Place, copy, indices
from gdexp.engine.loop import Stepper
from gdexp.engine.matrices import Matrix
from gdexp.engine.models import Linear
from gdexp.engine.objective import Objective
from gdexp.errors import Unsuited
from gdexp.methods.base import Iterative
from gdexp.methods.traits import Traits


@dataclass(frozen=True, kw_only=True)
class Coordinate(Iterative):
    """Cyclic coordinate descent: θⱼ ← prox(θⱼ − ∂ⱼJ / Lⱼ) for each j in turn, in one iteration.

    Lⱼ bounds the curvature along j, so least squares is minimized exactly along it. Friedman,
    Hastie, Höfling and Tibshirani (2007).
    """

    @property
    def traits(self) -> Traits:
        return Traits(is_proximal=True)

    def start(self, theta: Array, objective: Objective) -> Stepper:
        if not isinstance(model := objective.by_rows, Linear):
            raise Unsuited("Coordinate descent needs a built-in loss over rows. Use optimizer=cg.")
        return Sweeps(model, *objective.problem.columns)


class Sweeps(Stepper):
    """A parameter at 0 is passed over while the scores have not moved far enough to lift it.

    That leaves every step as it was. Johnson and Guestrin (2017).
    """

    def __init__(self, model: Linear, columns: Matrix, curvatures: Array) -> None:
        self.model, self.columns, self.curvatures = model, columns, curvatures
        loss, rows = model.row_loss, len(model.y)
        # θᵀx of every row. Less the target, that is also the slope of a squared error.
        self.scores = -model.y if loss.is_squared_error() else np.zeros(rows * loss.outputs())
        self.slopes = self.scores if loss.is_squared_error() else np.zeros(rows)
        self.by_output, self.rivals = self.scores.reshape(-1, rows), np.zeros(rows)
        self.earlier = self.scores.copy()  # as this sweep found them
        self.travel = 0.0  # of the scores, from sweep to sweep
        self.wakes = np.zeros(len(curvatures) * loss.outputs())  # at this travel
        self.norms = np.sqrt(curvatures * rows / model.total / loss.max_curvature)  # at least ‖xⱼ‖

    def step(self, theta: Array, objective: Objective) -> None:
        model = self.model
        if objective.work == 0:
            for output in range(model.row_loss.outputs()):
                for j in range(model.x.width):
                    if theta[model.offset(output) + np.uint64(j)]:
                        self._shift(output, j, theta[model.offset(output) + np.uint64(j)])
        self.sweep(theta)
        objective.full_pass()

    def sweep(self, theta: Array) -> None:
        model, loss, penalty = self.model, self.model.row_loss, self.model.penalty
        weight, outputs = model.total / len(model.y), loss.outputs()
        self.travel += self._distance()
        copy(self.earlier, self.scores)
        away, shifted = 0.0, 0  # a bound on their distance, and the entries since it was exact
        for output in range(outputs):
            for row in indices(0 if loss.is_squared_error() else len(model.y)):
                self.rivals[row] = loss.rivals(self.by_output, row, output)
                self._update_slope(output, row)
            for j in indices(model.x.width):
                column, curvature = np.uint64(j), self.curvatures[j]
                index = model.offset(output) + column
                if not curvature or self.travel + away < self.wakes[index]:
                    continue
                old = theta[index]
                slope = weight * self.columns.dot(j, self.slopes, np.uint64(0))
                slope += penalty.slope(column, old)
                theta[index] = penalty.prox(column, old - slope / curvature, 1 / curvature)
                if theta[index] != old:
                    self._shift(output, j, theta[index] - old)
                    away += abs(theta[index] - old) * self.norms[j]
                    shifted += self.columns.mean_entries
                    if shifted > 4 * len(self.scores):
                        away, shifted = self._distance(), 0
                elif old == 0:
                    slack = 0.999 * (penalty.kink(column) - abs(slope))
                    self.wakes[index] = self.travel - away + slack * self.norms[j] / curvature

    def _distance(self) -> float:
        total = 0.0
        for i in indices(len(self.scores)):
            total += (self.scores[i] - self.earlier[i]) ** 2
        return math.sqrt(total)

    def _shift(self, output: int, j: int, change: float) -> None:
        columns, scores = self.columns, self.by_output[output]
        for entry in columns.entries(j):
            scores[columns.column(entry)] += change * columns.value(j, entry)
            if not self.model.row_loss.is_squared_error():
                self._update_slope(output, columns.column(entry))

    def _update_slope(self, output: int, row: Place) -> None:
        lead = self.by_output[np.uint64(output), row] - self.rivals[row]
        self.slopes[row] = self.model.row_loss.slope(lead, output, float(self.model.y[row]))

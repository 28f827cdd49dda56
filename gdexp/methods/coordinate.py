from dataclasses import dataclass
from typing import Any

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.loop import Stepper
from gdexp.engine.matrices import Matrix
from gdexp.engine.models import Linear
from gdexp.engine.objective import Objective
from gdexp.errors import Unsuited
from gdexp.methods.base import (
    Iterative,
)


@dataclass(frozen=True, kw_only=True)
class Coordinate(Iterative):
    """Cyclic coordinate descent: θⱼ ← prox(θⱼ − ∂ⱼJ / Lⱼ) for each j in turn, in one iteration.

    Lⱼ bounds the curvature along j, so least squares is minimized exactly along it. Friedman,
    Hastie, Höfling and Tibshirani (2007).
    """

    proximal = True

    def start(self, theta: Array, objective: Objective) -> Stepper:
        if not isinstance(model := objective.by_rows, Linear):
            raise Unsuited("Coordinate descent needs a built-in loss over rows. Use optimizer=cg.")
        return Sweeps(model, *objective.problem.columns)


class Sweeps(Stepper):
    def __init__(self, model: Linear, columns: Matrix, curvatures: Array) -> None:
        self.model, self.columns, self.curvatures = model, columns, curvatures
        self.scores = np.zeros(len(model.y) * model.row_loss.outputs())  # θᵀx of every row

    def step(self, theta: Array, objective: Objective) -> None:
        model, outputs = self.model, self.model.row_loss.outputs()
        if objective.work == 0:
            for output in range(outputs):
                for j in range(model.x.width):
                    self.shift(output, j, theta[model.offset(output) + np.uint64(j)])
        self.sweep(theta)
        objective.whole_pass()

    def sweep(self, theta: Array) -> None:
        model = self.model
        for output in range(model.row_loss.outputs()):
            for j in range(model.x.width):
                curvature = self.curvatures[j]
                if curvature:
                    column = np.uint64(j)
                    old = theta[model.offset(output) + column]
                    slope = self.partial(output, j) + model.penalty.slope(column, old)
                    new = model.penalty.prox(column, old - slope / curvature, 1 / curvature)
                    theta[model.offset(output) + column] = new
                    self.shift(output, j, new - old)

    def partial(self, output: int, j: int) -> float:
        loss, y, columns, total = self.model.row_loss, self.model.y, self.columns, 0.0
        for entry in columns.entries(j):
            row = columns.column(entry)
            at: Any = row * np.uint64(loss.outputs())
            total += columns.value(j, entry) * loss.slope(self.scores, at, output, y[row])
        return total * self.model.total / len(y)

    def shift(self, output: int, j: int, change: float) -> None:
        columns, outputs = self.columns, np.uint64(self.model.row_loss.outputs())
        if change:
            for entry in columns.entries(j):
                at = columns.column(entry) * outputs + np.uint64(output)
                self.scores[at] += change * columns.value(j, entry)

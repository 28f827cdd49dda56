from dataclasses import dataclass

import numpy as np

from gdexp.engine.arrays import Array, Indices, indices, zeros
from gdexp.engine.loop import Stepper
from gdexp.engine.models import ROWS_AHEAD, Linear
from gdexp.engine.objective import Objective
from gdexp.errors import Unsuited
from gdexp.jit import prefetch
from gdexp.methods.schedule import Schedule
from gdexp.methods.variance_reduction import BatchStepper, VarianceReduced, expected_smoothness


@dataclass(frozen=True, kw_only=True)
class SAGA(VarianceReduced):
    """θ ← prox(θ − η·(g − s + s̄)). Defazio, Bach and Lacoste-Julien (2014).

    It stores the latest gradient of every row. g is the mean gradient of a batch of rows, s is the
    mean of their stored gradients, and s̄ is the mean of all stored gradients.

    On sparse rows a step touches only the batch's own columns. To keep it unbiased, s̄ and the
    penalty are weighted by how rare each column is: Leblond, Pedregosa and Lacoste-Julien (2017).
    """

    def start(self, theta: Array, objective: Objective) -> Stepper:
        if not isinstance(model := objective.by_rows, Linear):
            raise Unsuited("SAGA needs a loss of one row. Use optimizer=svrg.")
        arguments = self.schedule_for(theta, objective), len(theta), model
        if not model.penalty.is_separable:
            return _AllParameters(*arguments)
        return _OneRow(*arguments) if objective.batch == 1 else _Batch(*arguments)

    def default_lr(self, theta: Array, objective: Objective) -> float:
        return 1 / (3 * expected_smoothness(objective))


class _Stepper(BatchStepper):
    """`gradient` holds s̄. A row's gradient is a slope times the row, so only slopes are stored."""

    def __init__(self, schedule: Schedule, size: int, model: Linear) -> None:
        super().__init__(schedule, size)
        self.linear, self.stored = model, np.zeros((len(model.y), model.row_loss.outputs()))

    def store(self, objective: Objective, row: int, output: int, slope: float) -> float:
        """Store a row's new slope, and return by how much it has changed, on the scale of J."""
        row = objective.table_row(row)
        change: float = self.linear.loss_factor * (slope - self.stored[row, output])
        self.stored[row, output] = slope
        return change


class _OneRow(_Stepper):
    """The default case makes a single pass over the row's entries."""

    def step(self, theta: Array, objective: Objective) -> None:
        model, x, mean = self.linear, self.linear.x, self.gradient
        rate, row, share = self.rate(objective), objective.next_batch()[0], 1 / len(self.stored)
        prefetch(self.stored, objective.coming_table_row() * self.stored.shape[1])
        slopes = model.slopes(theta, row)
        for output in range(model.row_loss.outputs()):
            slope_change = self.store(objective, row, output, slopes[output])
            for entry in x.entries(row):
                column, change = x.column(entry), slope_change * x.value(row, entry)
                j, weight = model.offset(output) + column, x.inverse_frequency(column)
                shared = mean[j] + model.penalty.slope(column, theta[j])
                moved = theta[j] - rate * (change + weight * shared)
                theta[j] = model.penalty.prox(column, moved, rate * weight)
                mean[j] += share * change


class _Batch(_Stepper):
    """Takes all of a batch's gradients at the same θ, and then moves the batch's columns."""

    def __init__(self, schedule: Schedule, size: int, model: Linear) -> None:
        super().__init__(schedule, size, model)
        self.changes = zeros(size)  # of the batch's gradients, summed; 0 between steps

    def step(self, theta: Array, objective: Objective) -> None:
        model, rows = self.linear, objective.next_batch()
        rate = self.batch_rate(objective, len(rows))
        self.store_batch(theta, rows, objective)
        for j in model.x.support(rows, model.row_loss.outputs()):
            weight = model.inverse_frequency(j)
            moved = theta[j] - rate * self.estimate(theta, j, len(rows), weight)
            theta[j] = model.penalty.prox(model.column_of(j), moved, rate * weight)

    def store_batch(self, theta: Array, rows: Indices, objective: Objective) -> None:
        model = self.linear
        for i in range(len(rows)):
            if i + ROWS_AHEAD < len(rows):
                model.fetch(rows[i + ROWS_AHEAD])
            slopes = model.slopes(theta, rows[i])
            for output in range(model.row_loss.outputs()):
                slope_change = self.store(objective, rows[i], output, slopes[output])
                model.x.add(rows[i], slope_change, self.changes, model.offset(output))

    def estimate(self, theta: Array, j: int, rows: int, weight: float) -> float:
        """Return the estimate of ∂J/∂θⱼ, and move the batch's change at j into s̄."""
        model, change = self.linear, float(self.changes[j])
        shared: float = self.gradient[j] + model.penalty.slope(model.column_of(j), theta[j])
        self.gradient[j] += change * (1 / len(self.stored))
        self.changes[j] = 0.0
        return change * (1 / rows) + weight * shared


class _AllParameters(_Batch):
    """For a proximal step that couples the parameters, so that all of them must move at once."""

    def step(self, theta: Array, objective: Objective) -> None:
        rows = objective.next_batch()
        rate = self.batch_rate(objective, len(rows))
        self.store_batch(theta, rows, objective)
        for j in indices(len(theta)):
            theta[j] -= rate * self.estimate(theta, j, len(rows), 1.0)
        self.linear.prox(theta, rate)

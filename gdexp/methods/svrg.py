from dataclasses import dataclass
from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, Indices, copy, indices
from gdexp.engine.loop import Stepper
from gdexp.engine.models import Linear
from gdexp.engine.objective import Objective
from gdexp.methods.schedule import Schedule
from gdexp.methods.variance_reduction import BatchStepper, VarianceReduced, expected_smoothness

_EPOCHS_PER_PASS = 3  # one for ∇J at the anchor, and two for the gradients at θ and at the anchor


@dataclass(frozen=True, kw_only=True)
class SVRG(VarianceReduced):
    """θ ← prox(θ − η·(g(θ) − g(a) + ∇J(a))), where g is the mean gradient of a batch of rows.

    The anchor a is θ as it was at the start of the pass. Johnson and Zhang (2013), with the
    proximal step of Xiao and Zhang (2014). On sparse rows, a step is weighted as SAGA's is.
    """

    def start(self, theta: Array, objective: Objective) -> Stepper:
        arguments = self.schedule_for(theta, objective, _EPOCHS_PER_PASS), len(theta)
        if not objective.problem.needs_prox:
            return _Stepper(*arguments)
        if isinstance(model := objective.model, Linear) and model.penalty.is_separable:
            return _SeparableProx(*arguments)
        return _AllParameters(*arguments)

    def default_lr(self, theta: Array, objective: Objective) -> float:
        return 1 / (2 * expected_smoothness(objective))


class _Stepper(BatchStepper):
    def __init__(self, schedule: Schedule, size: int) -> None:
        super().__init__(schedule, size)
        self.anchor = np.zeros(size)
        self.full, self.at_anchor = np.zeros(size), np.zeros(size)  # ∇J(a) and g(a)
        self.rows_left = 0  # in this pass

    def step(self, theta: Array, objective: Objective) -> None:
        model, rows = objective.model, self.next_batch(theta, objective)
        rate = self.batch_rate(objective, len(rows))
        model.sparse_gradient(self.anchor, rows, 1.0, self.at_anchor)
        for j in model.sparse_gradient(theta, rows, 1.0, self.gradient):
            weight = model.inverse_frequency(j)
            correction = weight * self.full[j] - self.at_anchor[j]
            moved = theta[j] - rate * (self.gradient[j] + correction)
            theta[j] = self.prox_at(model, j, moved, rate * weight)

    def next_batch(self, theta: Array, objective: Objective) -> Indices:
        """The rows of this step. A new pass first moves the anchor to θ."""
        if not self.rows_left:
            copy(self.anchor, theta)
            objective.whole_table.gradient(theta, objective.full_pass(), 1.0, self.full)
            self.rows_left = objective.n_samples
        rows = objective.next_batch()
        self.rows_left -= len(rows)
        objective.work += len(rows)  # Each row is used twice, but sampled only once.
        return rows

    def prox_at(self, model: Any, j: int, value: float, step: float) -> float:
        """The proximal step of parameter j, which a smooth objective does not have."""
        return value


class _SeparableProx(_Stepper):
    def prox_at(self, model: Linear, j: int, value: float, step: float) -> float:
        return model.penalty.prox(model.column_of(j), value, step)


class _AllParameters(_Stepper):
    """For a proximal step that couples the parameters, so that all of them must move at once."""

    def step(self, theta: Array, objective: Objective) -> None:
        model, rows = objective.model, self.next_batch(theta, objective)
        rate = self.batch_rate(objective, len(rows))
        model.gradient(self.anchor, rows, 1.0, self.at_anchor)
        model.gradient(theta, rows, 1.0, self.gradient)
        for j in indices(len(theta)):
            theta[j] -= rate * (self.gradient[j] - self.at_anchor[j] + self.full[j])
        model.prox(theta, rate)

from dataclasses import dataclass

import numpy as np

from gdexp.engine.arrays import Array, copy
from gdexp.engine.loop import Stepper
from gdexp.engine.objective import Objective
from gdexp.methods.learning_rate import GradientStepper, VarianceReduced
from gdexp.methods.schedule import Schedule


@dataclass(frozen=True, kw_only=True)
class SVRG(VarianceReduced):
    """θ ← θ − η·(gᵢ(θ) − gᵢ(a) + ∇J(a)), for one row i. Johnson and Zhang (2013).

    The anchor a is θ as it was at the start of the pass, so a pass costs three epochs.
    """

    def start(self, theta: Array, objective: Objective) -> Stepper:
        return _Stepper(self.schedule_for(theta, objective, epochs_per_pass=3), len(theta))

    def default_lr(self, theta: Array, objective: Objective) -> float:
        return 1 / (2 * objective.L_max)


class _Stepper(GradientStepper):
    def __init__(self, schedule: Schedule, size: int) -> None:
        super().__init__(schedule, size)
        self.anchor, self.full, self.at_anchor = (np.zeros(size) for _ in range(3))
        self.left = 0  # steps until the next anchor

    def step(self, theta: Array, objective: Objective) -> None:
        rate, model = self.rate(objective), objective.model
        if not self.left:
            copy(self.anchor, theta)
            model.gradient(theta, objective.full_pass(), 1.0, self.full)
            self.left = objective.n_samples
        self.left -= 1
        rows = objective.next_batch()
        objective.work += 1  # The row is used twice.
        model.sparse_gradient(self.anchor, rows, 1.0, self.at_anchor)
        for j in model.sparse_gradient(theta, rows, 1.0, self.gradient):
            correction = model.weight(j) * self.full[j] - self.at_anchor[j]
            theta[j] -= rate * (self.gradient[j] + correction)

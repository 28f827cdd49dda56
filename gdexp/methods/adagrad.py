import math
from dataclasses import dataclass

import numpy as np

from gdexp.engine.arrays import Array, indices
from gdexp.engine.loop import Stepper
from gdexp.engine.objective import Objective
from gdexp.methods.default_rates import safe_length
from gdexp.methods.learning_rate import GradientStepper, Sampling
from gdexp.methods.schedule import Schedule
from gdexp.methods.traits import Traits
from gdexp.settings import Positive


@dataclass(frozen=True, kw_only=True)
class AdaGrad(Sampling):
    """s ← s + g², then θ ← θ − η·g / (√s + ε). Duchi, Hazan and Singer (2011)."""

    eps: Positive = 1e-8

    @property
    def traits(self) -> Traits:
        return super().traits._replace(is_adaptive=True)

    def start(self, theta: Array, objective: Objective) -> Stepper:
        return Rescaling(self.schedule_for(theta, objective), len(theta), 1.0, 1.0, self.eps)

    def default_lr(self, theta: Array, objective: Objective) -> float:
        """s only grows, so an η that is too large is soon damped and a small one never helped."""
        return 2 * safe_length(theta, objective, objective.L)


class Rescaling(GradientStepper):
    """The step of AdaGrad and RMSProp, which differ only in s ← `kept`·s + `added`·g²."""

    def __init__(
        self, schedule: Schedule, size: int, kept: float, added: float, eps: float
    ) -> None:
        super().__init__(schedule, size)
        self.kept, self.added, self.eps, self.square = kept, added, eps, np.zeros(size)

    def step(self, theta: Array, objective: Objective) -> None:
        rate, gradient, square = self.rate(objective), self.gradient, self.square
        objective.batch_gradient(theta, gradient)
        for j in indices(len(theta)):
            square[j] = self.kept * square[j] + self.added * gradient[j] * gradient[j]
            theta[j] -= rate * gradient[j] / (math.sqrt(square[j]) + self.eps)

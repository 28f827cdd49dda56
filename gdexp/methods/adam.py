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
from gdexp.settings import Positive, Share

_NEGLIGIBLE = 1e-30  # A power of β stops shrinking here, since subnormal numbers are slow.


@dataclass(frozen=True, kw_only=True)
class Adam(Sampling):
    """θ ← θ − η·m̂ / (√v̂ + ε), with running means m of g and v of g². Kingma and Ba (2015)."""

    beta1: Share = 0.9
    beta2: Share = 0.999
    eps: Positive = 1e-8

    @property
    def traits(self) -> Traits:
        return Traits(is_adaptive=True, needs_decay=True)

    def start(self, theta: Array, objective: Objective) -> Stepper:
        return _Stepper(self, self.schedule_for(theta, objective), len(theta))

    def default_lr(self, theta: Array, objective: Objective) -> float:
        return safe_length(theta, objective, objective.L_batch)


class _Stepper(GradientStepper):
    def __init__(self, settings: Adam, schedule: Schedule, size: int) -> None:
        super().__init__(schedule, size)
        self.beta1, self.beta2, self.eps = settings.beta1, settings.beta2, settings.eps
        self.mean, self.square = np.zeros(size), np.zeros(size)
        self.power1 = self.power2 = 1.0  # β₁ᵗ and β₂ᵗ, for the bias corrections

    def step(self, theta: Array, objective: Objective) -> None:
        gradient, mean, square = self.gradient, self.mean, self.square
        objective.batch_gradient(theta, gradient)
        self.power1 = max(self.power1 * self.beta1, _NEGLIGIBLE)
        self.power2 = max(self.power2 * self.beta2, _NEGLIGIBLE)
        # These hold the bias corrections, m̂ = m / (1 − β₁ᵗ) and v̂ = v / (1 − β₂ᵗ).
        length, unbias = self.rate(objective) / (1 - self.power1), 1 / (1 - self.power2)
        for j in indices(len(theta)):
            mean[j] = self.beta1 * mean[j] + (1 - self.beta1) * gradient[j]
            square[j] = self.beta2 * square[j] + (1 - self.beta2) * gradient[j] * gradient[j]
            theta[j] -= length * mean[j] / (math.sqrt(square[j] * unbias) + self.eps)

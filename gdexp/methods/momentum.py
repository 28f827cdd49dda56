import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, indices
from gdexp.engine.loop import Stepper
from gdexp.engine.objective import Objective
from gdexp.methods.default_rates import extreme_curvatures, safe_with_momentum
from gdexp.methods.learning_rate import GradientStepper, OptimalRate, Sampling
from gdexp.methods.schedule import Schedule
from gdexp.methods.traits import Traits
from gdexp.settings import Share


@dataclass(frozen=True, kw_only=True)
class Momentum(Sampling):
    """The heavy ball: v ← β·v − η·g, then θ ← θ + v. Polyak (1964)."""

    lr: OptimalRate = "auto"  # type: ignore[assignment]
    beta: Share = 0.9

    @property
    def traits(self) -> Traits:
        return super().traits._replace(has_effective_rate=True)

    def start(self, theta: Array, objective: Objective) -> Stepper:
        beta = self.beta
        if self.lr == "optimal":
            high, low = map(math.sqrt, extreme_curvatures(objective))
            beta = ((high - low) / (high + low)) ** 2
        return HeavyBall(self.schedule_for(theta, objective), len(theta), beta)

    def default_lr(self, theta: Array, objective: Objective) -> float:
        if self.lr == "optimal":
            return 4 / sum(map(math.sqrt, extreme_curvatures(objective))) ** 2
        return safe_with_momentum(self.beta, objective)

    def stability(self, stepper: "HeavyBall") -> float:
        return 2 * (1 + stepper.beta)

    def in_force(self) -> dict[str, Any]:
        used = super().in_force()
        if self.lr == "optimal":
            del used["beta"]
        return used


class HeavyBall(GradientStepper):
    def __init__(self, schedule: Schedule, size: int, beta: float) -> None:
        super().__init__(schedule, size)
        self.beta, self.velocity = beta, np.zeros(size)

    def step(self, theta: Array, objective: Objective) -> None:
        objective.batch_gradient(theta, self.gradient)
        self.move(theta, self.rate(objective))

    def move(self, theta: Array, rate: float) -> None:
        """Add `gradient` to the velocity, and the velocity to θ."""
        for j in indices(len(theta)):
            self.velocity[j] = self.beta * self.velocity[j] - rate * self.gradient[j]
            theta[j] += self.velocity[j]

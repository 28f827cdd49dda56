from dataclasses import dataclass
from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, combine
from gdexp.engine.loop import Stepper
from gdexp.engine.objective import Objective
from gdexp.methods.default_rates import safe_with_momentum
from gdexp.methods.learning_rate import Sampling
from gdexp.methods.momentum import HeavyBall
from gdexp.methods.schedule import Schedule
from gdexp.methods.traits import Traits
from gdexp.settings import Share


@dataclass(frozen=True, kw_only=True)
class Nesterov(Sampling):
    """The heavy ball with g taken at θ + β·v. Nesterov (1983), as in Sutskever et al. (2013)."""

    beta: Share = 0.9

    @property
    def traits(self) -> Traits:
        return super().traits._replace(has_effective_rate=True)

    def start(self, theta: Array, objective: Objective) -> Stepper:
        return _Stepper(self.schedule_for(theta, objective), len(theta), self.beta)

    def default_lr(self, theta: Array, objective: Objective) -> float:
        return safe_with_momentum(self.beta, objective)

    def stability(self, stepper: Any) -> float:
        return 2 * (1 + self.beta) / (1 + 2 * self.beta)


class _Stepper(HeavyBall):
    def __init__(self, schedule: Schedule, size: int, beta: float) -> None:
        super().__init__(schedule, size, beta)
        self.ahead = np.zeros(size)

    def step(self, theta: Array, objective: Objective) -> None:
        combine(self.ahead, 1.0, theta, self.beta, self.velocity)
        objective.batch_gradient(self.ahead, self.gradient)
        self.move(theta, self.rate(objective))

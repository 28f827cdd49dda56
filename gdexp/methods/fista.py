import math
from dataclasses import dataclass
from typing import Any

from gdexp.engine.arrays import Array, combine, indices
from gdexp.engine.loop import Stepper
from gdexp.engine.objective import Objective
from gdexp.methods.base import Limit
from gdexp.methods.learning_rate import Descent, GradientStepper
from gdexp.methods.schedule import Schedule
from gdexp.methods.traits import Traits
from gdexp.settings import Flag


@dataclass(frozen=True, kw_only=True)
class FISTA(Descent):
    """θ′ = prox(z − η·∇J(z)), t′ = (1 + √(1 + 4t²))/2, z ← θ′ + (t − 1)/t′ · (θ′ − θ).

    Beck and Teboulle (2009). With `restart`, t goes back to 1 whenever the momentum points uphill:
    O'Donoghue and Candès (2015).
    """

    restart: Flag = False

    @property
    def traits(self) -> Traits:
        return Traits(is_proximal=True, is_accelerated=True)

    def start(self, theta: Array, objective: Objective) -> Stepper:
        return _Stepper(self.schedule_for(theta, objective), theta, self.restart)

    def limit(self, stepper: Any, objective: Objective) -> Limit | None:
        """As β tends to 1, Nesterov's limit on a quadratic falls to 4/3L. Elsewhere 1/L holds."""
        if objective.problem.quadratic:
            return Limit(4 / 3 / objective.L, sharp=False)
        return Limit(1 / objective.L, sharp=False) if objective.problem.curvature_is_bound else None


class _Stepper(GradientStepper):
    def __init__(self, schedule: Schedule, theta: Array, restart: bool) -> None:
        super().__init__(schedule, len(theta))
        self.restart, self.ahead, self.t = restart, theta.copy(), 1.0

    def step(self, theta: Array, objective: Objective) -> None:
        rate, ahead, new = self.rate(objective), self.ahead, self.gradient
        objective.full_batch.gradient(ahead, objective.full_pass(), 1.0, new)
        combine(new, 1.0, ahead, -rate, new)
        objective.full_batch.prox(new, rate)
        uphill = 0.0  # the product of the gradient step's reverse with the move of θ
        for j in indices(len(theta)):
            uphill += (ahead[j] - new[j]) * (new[j] - theta[j])
        t = 1.0 if self.restart and uphill > 0 else self.t
        self.t = (1 + math.sqrt(1 + 4 * t * t)) / 2
        for j in indices(len(theta)):
            ahead[j] = new[j] + (t - 1) / self.t * (new[j] - theta[j])
            theta[j] = new[j]

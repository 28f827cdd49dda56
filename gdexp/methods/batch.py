from dataclasses import dataclass
from typing import Any

from gdexp.engine.arrays import Array, combine
from gdexp.engine.loop import Stepper
from gdexp.engine.objective import Objective
from gdexp.methods.default_rates import extreme_curvatures
from gdexp.methods.learning_rate import Descent, GradientStepper, OptimalRate
from gdexp.methods.traits import Traits


@dataclass(frozen=True, kw_only=True)
class Batch(Descent):
    """Gradient descent on all rows at once: θ ← θ − η·∇J. Cauchy (1847)."""

    lr: OptimalRate = "auto"  # type: ignore[assignment]

    @property
    def traits(self) -> Traits:
        return Traits(is_gradient_step=True, has_effective_rate=True, is_proximal=True)

    def start(self, theta: Array, objective: Objective) -> Stepper:
        return _Stepper(self.schedule_for(theta, objective), len(theta))

    def default_lr(self, theta: Array, objective: Objective) -> float:
        return 2 / sum(extreme_curvatures(objective)) if self.lr == "optimal" else 1 / objective.L

    def stability(self, stepper: Any) -> float:
        return 2.0


class _Stepper(GradientStepper):
    def step(self, theta: Array, objective: Objective) -> None:
        rate = self.rate(objective)
        objective.full_batch.gradient(theta, objective.full_pass(), 1.0, self.gradient)
        combine(theta, 1.0, theta, -rate, self.gradient)
        objective.full_batch.prox(theta, rate)

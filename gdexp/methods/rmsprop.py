import math
from dataclasses import dataclass

from gdexp.engine.arrays import Array
from gdexp.engine.loop import Stepper
from gdexp.engine.objective import Objective
from gdexp.methods.adagrad import Rescaling
from gdexp.methods.default_rates import safe_length
from gdexp.methods.learning_rate import Sampling
from gdexp.methods.traits import Traits
from gdexp.settings import Positive, Share


@dataclass(frozen=True, kw_only=True)
class RMSProp(Sampling):
    """s ← ρ·s + (1 − ρ)·g², then θ ← θ − η·g / (√s + ε). Tieleman and Hinton (2012)."""

    rho: Share = 0.99
    eps: Positive = 1e-8

    @property
    def traits(self) -> Traits:
        return Traits(is_adaptive=True, needs_decay=True)

    def start(self, theta: Array, objective: Objective) -> Stepper:
        schedule = self.schedule_for(theta, objective)
        return Rescaling(schedule, len(theta), self.rho, 1 - self.rho, self.eps)

    def default_lr(self, theta: Array, objective: Objective) -> float:
        """s starts at 0, which makes the first step η / √(1 − ρ) long, so η is cut by that much."""
        return safe_length(theta, objective, objective.L_batch) * math.sqrt(1 - self.rho)

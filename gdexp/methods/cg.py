import math
from dataclasses import dataclass

from gdexp.engine.arrays import Array, combine, dot
from gdexp.engine.loop import Stepper
from gdexp.engine.objective import Objective
from gdexp.methods.base import Iterative
from gdexp.methods.search import Searching
from gdexp.methods.traits import Traits


@dataclass(frozen=True, kw_only=True)
class CG(Iterative):
    """Conjugate gradients: d ← −g + β·d with β = max(0, gᵀ(g − g′) / ‖g′‖²), then the best step.

    On a quadratic this is Hestenes and Stiefel (1952), and elsewhere Polak and Ribière (1969).
    """

    @property
    def traits(self) -> Traits:
        return Traits(is_superlinear=True)

    def start(self, theta: Array, objective: Objective) -> Stepper:
        return (_Exact if objective.problem.quadratic else _Stepper)(len(theta), flatness=0.1)


class _Stepper(Searching):
    def choose(self, theta: Array, objective: Objective) -> float:
        gradient, previous, direction = self.gradient, self.previous, self.direction
        square, last_fall = dot(gradient, gradient), self.length * dot(previous, direction)
        beta = (square - dot(gradient, previous)) / dot(previous, previous) if self.length else 0.0
        if not (beta > 0 and beta * dot(gradient, direction) < square):
            beta = 0.0
        combine(direction, -1.0, gradient, beta, direction)
        if not (self.length and square):
            return 1 / self.first_slope
        return last_fall / dot(gradient, direction)


class _Exact(_Stepper):
    def move(self, theta: Array, objective: Objective, length: float) -> bool:
        """The gradient is linear along the line, so one long trial gives all of it."""
        gradient, direction, change = self.gradient, self.direction, self.trial_gradient
        if dot(gradient, gradient) <= (1e-15 * self.first_slope) ** 2:
            return False
        far = math.sqrt(max(dot(theta, theta), 1.0) / dot(direction, direction))
        combine(self.trial, 1.0, theta, far, direction)
        objective.full_batch.gradient(self.trial, objective.full_pass(), 1.0, change)
        combine(change, 1 / far, change, -1 / far, gradient)
        curvature = dot(direction, change)
        if not curvature > 0:
            return False
        length = -dot(gradient, direction) / curvature
        combine(self.trial, 1.0, theta, length, direction)
        combine(change, 1.0, gradient, length, change)
        return self.accept(theta, length, math.nan)

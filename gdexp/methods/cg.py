import math
from dataclasses import dataclass

from gdexp.engine.arrays import Array, combine, dot
from gdexp.engine.loop import Stepper
from gdexp.engine.objective import Objective
from gdexp.methods.base import Iterative
from gdexp.methods.search import Searching
from gdexp.methods.traits import Traits

_FLATNESS = 0.1  # Conjugacy needs a nearly exact search: Nocedal and Wright (2006), section 5.2.
_ROUNDED_GRADIENT = 1e-15  # A gradient that has shrunk to this share of the first is all rounding.


@dataclass(frozen=True, kw_only=True)
class CG(Iterative):
    """Conjugate gradients: d ← −g + β·d with β = max(0, gᵀ(g − g′) / ‖g′‖²), then the best step.

    On a quadratic this is Hestenes and Stiefel (1952), and elsewhere Polak and Ribière (1969).
    """

    @property
    def traits(self) -> Traits:
        return Traits(is_superlinear=True)

    def start(self, theta: Array, objective: Objective) -> Stepper:
        return (_Exact if objective.problem.quadratic else _Stepper)(len(theta), flatness=_FLATNESS)


class _Stepper(Searching):
    def choose(self, theta: Array, objective: Objective) -> float:
        gradient, previous, direction = self.gradient, self.previous, self.direction
        square, last_change = dot(gradient, gradient), self.length * dot(previous, direction)
        beta = (square - dot(gradient, previous)) / dot(previous, previous) if self.length else 0.0
        # Start again from −g if β is negative, or if the new direction would not lead downhill.
        if not (beta > 0 and beta * dot(gradient, direction) < square):
            beta = 0.0
        combine(direction, -1.0, gradient, beta, direction)
        if not (self.length and square):
            return 1 / self.first_slope
        # First try the length that would change J as much as the last step did, to first order.
        return last_change / dot(gradient, direction)


class _Exact(_Stepper):
    """On a quadratic, the best step along a direction needs no search."""

    def move(self, theta: Array, objective: Objective, length: float) -> bool:
        """∇J is linear along the line, so one trial gives H·d. A far one has the least rounding."""
        gradient, direction, change = self.gradient, self.direction, self.trial_gradient
        if dot(gradient, gradient) <= (_ROUNDED_GRADIENT * self.first_slope) ** 2:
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

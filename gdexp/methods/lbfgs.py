from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from gdexp.engine.arrays import Array, combine, dot
from gdexp.engine.loop import Stepper
from gdexp.engine.objective import Objective
from gdexp.methods.base import Iterative
from gdexp.methods.search import Searching
from gdexp.methods.traits import Traits

_FLATNESS = 0.9  # A loose search accepts most first trials: Nocedal and Wright (2006), section 3.1.


@dataclass(frozen=True, kw_only=True)
class LBFGS(Iterative):
    """d = −H·g, with the inverse Hessian H built from the last `memory` steps, then a Wolfe search.

    Liu and Nocedal (1989).
    """

    memory: Annotated[int, Field(ge=1, le=1000), "a whole number from 1 to 1000"] = 10

    @property
    def traits(self) -> Traits:
        return Traits(is_superlinear=True)

    def start(self, theta: Array, objective: Objective) -> Stepper:
        return _Stepper(len(theta), self.memory)


class _Stepper(Searching):
    def __init__(self, size: int, memory: int) -> None:
        super().__init__(size, flatness=_FLATNESS)
        # The latest changes s of θ and y of the gradient. A new pair overwrites the oldest.
        self.s, self.y = np.zeros((memory, size)), np.zeros((memory, size))
        self.sy, self.alpha, self.pairs = np.zeros(memory), np.zeros(memory), 0

    def choose(self, theta: Array, objective: Objective) -> float:
        """Store the last step if J curved upwards along it, and run the two-loop recursion."""
        s, y, sy, alpha, direction = self.s, self.y, self.sy, self.alpha, self.direction
        curvature = self.length * (dot(self.gradient, direction) - dot(self.previous, direction))
        if curvature > 0:
            k = self.pairs % len(s)
            combine(s[k], self.length, direction, 0.0, direction)
            combine(y[k], 1.0, self.gradient, -1.0, self.previous)
            sy[k], self.pairs = curvature, self.pairs + 1
        combine(direction, -1.0, self.gradient, 0.0, self.gradient)
        if not self.pairs:
            return self.length or 1 / self.first_slope
        oldest, newest = max(self.pairs - len(s), 0), (self.pairs - 1) % len(s)
        for pair in range(self.pairs - 1, oldest - 1, -1):
            k = pair % len(s)
            alpha[k] = dot(s[k], direction) / sy[k]
            combine(direction, 1.0, direction, -alpha[k], y[k])
        combine(direction, sy[newest] / dot(y[newest], y[newest]), direction, 0.0, direction)
        for pair in range(oldest, self.pairs):
            k = pair % len(s)
            combine(direction, 1.0, direction, alpha[k] - dot(y[k], direction) / sy[k], s[k])
        return 1.0

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from gdexp.engine.arrays import Array, combine
from gdexp.engine.loop import Stepper
from gdexp.engine.objective import Objective
from gdexp.methods.base import Iterative
from gdexp.methods.search import Searching


@dataclass(frozen=True, kw_only=True)
class LineSearch(Iterative):
    """θ ← θ − t·∇J, with t cut by `shrink` until J falls by `sufficient`·t·‖∇J‖². Armijo (1966).

    The first trial is a step of length 1, and each later one has twice the last t.
    """

    shrink: Annotated[float, Field(gt=0, le=0.9), "a number above 0, and at most 0.9"] = 0.5
    sufficient: Annotated[float, Field(gt=0, le=0.5), "a number above 0, and at most 0.5"] = 0.3

    def start(self, theta: Array, objective: Objective) -> Stepper:
        return _Stepper(len(theta), self.sufficient, shrink=self.shrink)


class _Stepper(Searching):
    def choose(self, theta: Array, objective: Objective) -> float:
        combine(self.direction, -1.0, self.gradient, 0.0, self.gradient)
        return 2 * self.length if self.length else 1 / self.first_slope

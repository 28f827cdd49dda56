from dataclasses import dataclass
from typing import Any

from gdexp.engine.arrays import Array, combine
from gdexp.engine.loop import Stepper
from gdexp.engine.models import Linear
from gdexp.engine.objective import Objective
from gdexp.methods.learning_rate import BatchSize, GradientStepper, Sampling
from gdexp.methods.traits import Traits
from gdexp.settings import Flag


@dataclass(frozen=True, kw_only=True)
class SGD(Sampling):
    """Stochastic gradient descent: θ ← θ − η·g, with g from a few rows. Robbins and Monro (1951).

    With `average`, θ is the mean of those iterates. Polyak and Juditsky (1992).
    """

    batch_size: BatchSize = 1
    average: Flag = False

    @property
    def traits(self) -> Traits:
        return Traits(
            is_gradient_step=True,
            has_effective_rate=True,
            needs_decay=self.batch_size is not None and not self.average,
            averages=self.average,
            has_sparse_steps=not self.average,
        )

    def start(self, theta: Array, objective: Objective) -> Stepper:
        is_one_row = objective.batch == 1 and isinstance(objective.model, Linear)
        kind = _RowStepper if is_one_row else _Stepper
        stepper = kind(self.schedule_for(theta, objective), len(theta))
        return _Averaging(stepper, theta) if self.average else stepper

    def stability(self, stepper: Any) -> float:
        return 2.0


class _Stepper(GradientStepper):
    def step(self, theta: Array, objective: Objective) -> None:
        rate = self.rate(objective)
        for j in objective.sparse_gradient(theta, self.gradient):
            theta[j] -= rate * self.gradient[j]


class _RowStepper(_Stepper):
    """A step on one row of a linear model adds its gradient straight to θ, without storing it."""

    def step(self, theta: Array, objective: Any) -> None:
        rate, row = self.rate(objective) * objective.share(1), objective.next_batch()[0]
        objective.model.row_gradient(theta, row, -rate, True, theta)


class _Averaging(Stepper):
    """Takes the steps on an `iterate` of its own, and keeps their running mean in θ."""

    def __init__(self, inner: _Stepper, theta: Array) -> None:
        self.inner, self.schedule, self.iterate = inner, inner.schedule, theta.copy()

    def step(self, theta: Array, objective: Objective) -> None:
        self.inner.step(self.iterate, objective)
        share = 1 / (objective.iterations + 1)
        combine(theta, 1 - share, theta, share, self.iterate)

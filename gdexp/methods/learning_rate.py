"""The settings of the methods that have a learning rate η."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from gdexp.engine.arrays import Array, zeros
from gdexp.engine.loop import ROW_ROUNDING, Stepper
from gdexp.engine.objective import Objective
from gdexp.engine.snapshots import ENDLESS
from gdexp.errors import Unsuited
from gdexp.methods.base import Iterative, Limit, Updates
from gdexp.methods.schedule import SHAPES, Schedule, ScheduleName
from gdexp.methods.traits import Traits
from gdexp.settings import Count, Flag, Positive
from gdexp.text import count

Rate = Annotated[Positive | Literal["auto", "tune"], "a number above 0, auto or tune"]
OptimalRate = Annotated[Rate | Literal["optimal"], "a number above 0, auto, tune or optimal"]
BatchSize = Annotated[Count | None, "a whole number of rows, or null for all of them"]

SCHEDULE_KEYS = "schedule", "decay", "warmup"


@dataclass(frozen=True, kw_only=True)
class Scheduled(Iterative):
    """A method whose learning rate can follow a `Schedule`: a built-in one, or a plug-in."""

    unstored: ClassVar = {"warmup": 0}

    schedule: ScheduleName = "auto"
    decay: Positive = 0.1
    warmup: Updates = 0

    @property
    def takes_schedule(self) -> bool:
        return True

    @property
    def rate_schedule(self) -> str:
        """The name of the schedule, with `auto` resolved."""
        return "constant" if self.schedule == "auto" else self.schedule

    def schedule_from(self, lr: float, steps_per_pass: float, total: int) -> Schedule:
        """The schedule of a run whose caps allow `total` updates."""
        if self.warmup >= total > 0:
            raise Unsuited(
                f"optimizer.warmup={self.warmup} would last the whole run, which its cap limits to "
                f"{count(total, 'update')}. Lower optimizer.warmup, or raise optimizer.max_iter or "
                "optimizer.max_epochs."
            )
        name = self.rate_schedule
        return Schedule(name, lr, self.decay, self.warmup, steps_per_pass, max(total, 1))

    def in_force(self) -> dict[str, Any]:
        used = super().in_force() | {"schedule": self.rate_schedule}
        if not SHAPES[self.rate_schedule].uses_decay:
            del used["decay"]
        return self._without_unstored(used)  # `auto` may have turned out to be such a value.


class GradientStepper(Stepper):
    """A stepper with a schedule for η, and an array to hold a gradient."""

    def __init__(self, schedule: Schedule, size: int) -> None:
        self.schedule, self.gradient = schedule, zeros(size)

    def rate(self, objective: Objective) -> float:
        """The learning rate of the update that is being made."""
        return self.schedule.at(objective.iterations)


@dataclass(frozen=True, kw_only=True)
class Descent(Scheduled):
    """A built-in method that steps along gradients at a rate η."""

    lr: Rate = "auto"

    def default_lr(self, theta: Array, objective: Objective) -> float:
        return 1 / objective.L_batch

    def stability(self, stepper: Any) -> float | None:
        """On a quadratic, a full batch converges if and only if η·L is below this number."""
        return None

    def limit(self, stepper: Any, objective: Objective) -> Limit | None:
        problem, bound = objective.problem, self.stability(stepper)
        sharp = problem.quadratic and not objective.is_sampling
        # Gradient steps are stable under any bound on the curvature; the rest need a quadratic.
        known = bound and (sharp or (self.traits.is_gradient_step and problem.curvature_is_bound))
        return Limit(bound / objective.L_batch, sharp) if bound and known else None

    @property
    def rate_schedule(self) -> str:
        """An automatic η decays where the method would not settle otherwise."""
        decays = self.schedule == self.lr == "auto" and self.traits.needs_decay
        return "cosine" if decays else super().rate_schedule

    def schedule_for(
        self, theta: Array, objective: Objective, epochs_per_pass: int = 1
    ) -> Schedule:
        """The schedule of a run from θ. A pass over the rows costs `epochs_per_pass` of work."""
        lr = self.default_lr(theta, objective) if isinstance(self.lr, str) else self.lr
        rows, batch = objective.n_samples, objective.batch
        steps_per_pass, (max_steps, max_epochs) = math.ceil(rows / batch), self.caps()
        total = ENDLESS if max_steps is None else max_steps
        if max_epochs:
            passes, fraction = divmod(max_epochs / epochs_per_pass, 1)
            last_pass = math.ceil(fraction * rows / batch - ROW_ROUNDING)
            total = min(total, int(passes) * steps_per_pass + last_pass)
        return self.schedule_from(lr, steps_per_pass, total)

    def in_force(self) -> dict[str, Any]:
        used = super().in_force()
        if not self.rows_per_step:
            used.pop("shuffle", None)
        return used


@dataclass(frozen=True, kw_only=True)
class Sampling(Descent):
    """A method that can take its gradient from a few rows at a time."""

    batch_size: BatchSize = None
    shuffle: Flag = True

    @property
    def rows_per_step(self) -> int | None:
        return self.batch_size

    @property
    def traits(self) -> Traits:
        return Traits(needs_decay=self.batch_size is not None)

    @property
    def shuffles(self) -> bool:
        return self.shuffle and self.batch_size is not None

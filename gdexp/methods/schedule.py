"""Learning rate schedules: η as a pure function of the number of updates made so far."""

import math
from typing import Annotated, Literal, NamedTuple

ScheduleName = Annotated[
    Literal["auto", "constant", "inverse_time", "inverse_sqrt", "linear", "cosine"],
    "auto, constant, inverse_time, inverse_sqrt, linear or cosine",
]


class Shape(NamedTuple):
    """What is known about the way in which η falls once any warm-up is over."""

    uses_decay: bool = False  # It falls for ever, at a pace that `decay` sets.
    ends_at_zero: bool = False  # It reaches 0 at the cap, so the cap sets its pace.


SHAPES = {
    "constant": Shape(),
    "inverse_time": Shape(uses_decay=True),
    "inverse_sqrt": Shape(uses_decay=True),
    "linear": Shape(ends_at_zero=True),
    "cosine": Shape(ends_at_zero=True),
}
# Compiled code tells the shapes apart by number, so that one kernel serves them all.
_CONSTANT, _INVERSE_TIME, _INVERSE_SQRT, _LINEAR, _COSINE = range(len(SHAPES))


class Schedule:
    """The learning rate of each update, from the peak rate η = `lr`.

    A warm-up of W updates comes first, and its update k = 1, …, W has the rate η·k / W. After it,
    with t more updates made, T allowed, and p = t / `steps_per_pass` passes over the rows:

        constant      η
        inverse_time  η / (1 + decay·p)
        inverse_sqrt  η / √(1 + decay·p)
        linear        η·(1 − t / T)
        cosine        η·(1 + cos(π·t / T)) / 2

    `total` is the number of updates that the caps allow, W + T.
    """

    def __init__(
        self, name: str, lr: float, decay: float, warmup: int, steps_per_pass: float, total: int
    ) -> None:
        self.name, self.kind = name, list(SHAPES).index(name)
        self.lr, self.decay, self.warmup = float(lr), decay, warmup
        self.steps_per_pass, self.total = float(steps_per_pass), total

    def at(self, step: float) -> float:
        """The rate of the update that follows `step` earlier ones."""
        if step < self.warmup:
            return self.lr * min(step + 1, self.warmup) / self.warmup
        if self.kind == _CONSTANT:
            return self.lr
        done, allowed = step - self.warmup, self.total - self.warmup
        if self.kind == _INVERSE_TIME:
            return self.lr / (1 + self.decay * done / self.steps_per_pass)
        if self.kind == _INVERSE_SQRT:
            return self.lr / math.sqrt(1 + self.decay * done / self.steps_per_pass)
        if self.kind == _LINEAR:
            return self.lr * (1 - done / allowed)
        return self.lr * (1 + math.cos(math.pi * done / allowed)) / 2

    @property
    def decays(self) -> bool:
        """Whether the rate falls towards 0 after the warm-up."""
        return self.ends_at_zero or SHAPES[self.name].uses_decay

    @property
    def ends_at_zero(self) -> bool:
        """Whether the rate reaches 0 at the cap, so that raising the cap changes every step."""
        return SHAPES[self.name].ends_at_zero

    @property
    def is_constant(self) -> bool:
        """Whether every update has the same rate, as the exact theory of descent assumes."""
        return not (self.decays or self.warmup)

    def progress(self, step: int) -> float:
        """The share of the allowed updates after the warm-up that `step` updates have used."""
        return max(step - self.warmup, 0) / max(self.total - self.warmup, 1)

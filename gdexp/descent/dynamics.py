"""How a method moves on one problem. The verdict knows a method only through this record."""

from dataclasses import dataclass
from enum import Enum, auto

from gdexp.engine.loop import Stepper
from gdexp.engine.objective import Objective
from gdexp.methods.base import Iterative, Limit
from gdexp.methods.traits import Traits

_LIMIT_ROUNDING = 1e-12  # An η that differs from the limit by this share of it is on the limit.


class Stability(Enum):
    """What theory says about a run's learning rate."""

    STABLE = auto()  # η is below the limit, so steps with exact gradients settle.
    MARGINAL = auto()  # η is on a sharp limit, so θ swings for ever.
    UNSTABLE = auto()  # η is above a sharp limit, so the error grows without bound.
    UNKNOWN = auto()


def given_lr(optimizer: Iterative, stepper: Stepper) -> float | None:
    """The peak rate of a method's schedule, or the number in a plug-in's field `lr`."""
    holder = getattr(stepper, "schedule", None) or getattr(optimizer, "method", None)
    lr = getattr(holder, "lr", None)
    return float(lr) if isinstance(lr, int | float) else None


@dataclass(frozen=True)
class Dynamics:
    """A built-in method declares these facts. `probing.py` measures them for a plug-in."""

    traits: Traits
    # The peak learning rate η. For a plug-in without a field `lr`, it is the measured step size.
    lr: float | None = None
    decays: bool = False  # whether a schedule takes η towards 0
    beta: float = 0.0  # the momentum β
    # Under a constant gradient g of J, a step tends to this rate times g. With momentum it is
    # η / (1 − β). It is None for a method whose steps are not proportional to g.
    effective_rate: float | None = None
    limit: Limit | None = None  # the stability limit of η

    @staticmethod
    def declared(optimizer: Iterative, stepper: Stepper, objective: Objective) -> "Dynamics":
        """Collect what a method says of itself. A plug-in says no more than its `lr`."""
        schedule, traits = getattr(stepper, "schedule", None), optimizer.traits
        lr = given_lr(optimizer, stepper)
        beta, effective_rate = float(getattr(stepper, "beta", 0.0)), None
        if lr and traits.has_effective_rate:
            # Under `reduction=sum`, a batch's gradient is only its share of J's. A method with
            # variance reduction scales it up to the whole.
            share = 1 if traits.is_variance_reduced else objective.share(objective.batch)
            effective_rate = lr * share / (1 - beta)
        decays = bool(schedule and schedule.decays)
        limit = optimizer.limit(stepper, objective)
        return Dynamics(traits, lr, decays, beta, effective_rate, limit)

    @property
    def stability(self) -> Stability:
        if not (self.limit and self.lr):
            return Stability.UNKNOWN
        excess = self.lr / self.limit.lr - 1
        if excess < -_LIMIT_ROUNDING:
            return Stability.STABLE
        if self.decays or not self.limit.sharp:  # A decaying η may get below the limit in time.
            return Stability.UNKNOWN
        return Stability.UNSTABLE if excess > _LIMIT_ROUNDING else Stability.MARGINAL

    @property
    def has_fixed_step_size(self) -> bool:
        """Whether η sets the size of its steps. Other methods choose it from what they have met."""
        return self.traits.has_effective_rate or self.traits.is_adaptive

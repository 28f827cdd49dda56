"""The settings that every method has.

A method is a frozen dataclass of settings. For each run, its `start` makes a `Stepper`, which holds
the state and takes the steps. Methods with a learning rate build on `learning_rate.py`.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import Field

from gdexp.engine.arrays import Array
from gdexp.engine.loop import Caps, Stepper
from gdexp.engine.objective import Objective
from gdexp.engine.problem import Problem
from gdexp.methods.traits import Traits
from gdexp.settings import Finite, NonNegative, Positive, Settings

Updates = Annotated[int, Field(ge=0, le=10**15), "a whole number of updates, from 0 to 1e15"]

_FULL_BATCH_ITERATIONS = 100_000  # the default cap of a method that does not sample
_SAMPLING_EPOCHS = 100.0
_DISTANCE_TOLERANCE = 1e-8  # the default `tol` of the step and gradient rules
_LOSS_TOLERANCE = 1e-14  # Near the optimum, the gap shrinks as the square of the distance.


class Limit(NamedTuple):
    """The stability limit of a method's learning rate on one problem."""

    lr: float  # Every η below this is stable.
    sharp: bool  # whether every constant η above it is unstable, too


@dataclass(frozen=True, kw_only=True)
class Optimizer(Settings):
    group = "optimizer"

    @property
    def class_name(self) -> str:
        return type(self).__name__


@dataclass(frozen=True, kw_only=True)
class Iterative(Optimizer):
    """A method that takes steps. Its keys say where a run starts and when it ends."""

    sampling_epochs: ClassVar[float] = _SAMPLING_EPOCHS  # the default cap when it samples rows
    # Whether its steps spend their time on J and ∇J. If not, other runs would only wait for it.
    joins_lockstep: ClassVar[bool] = True

    tol: Annotated[NonNegative | Literal["auto"], "a number, 0 or more, or auto"] = "auto"
    stop: Annotated[Literal["step", "loss", "gradient", "gap"], "step, loss, gradient or gap"] = (
        "step"
    )
    max_iter: Annotated[Updates | Literal["auto"], "a whole number from 0 to 1e15, or auto"] = (
        "auto"
    )
    max_epochs: Annotated[Positive | Literal["auto"], "a number above 0, or auto"] = "auto"
    init: Annotated[
        Literal["auto", "random"] | Finite | list[Finite] | list[list[Finite]],
        "auto, random or a list of numbers",
    ] = "auto"

    def start(self, theta: Array, objective: Objective) -> Stepper:
        """Make the stepper for a run from θ, or raise `Unsuited` if the problem does not suit."""
        raise NotImplementedError

    @property
    def traits(self) -> Traits:
        return Traits()

    def limit(self, stepper: Any, objective: Objective) -> Limit | None:
        """The stability limit of η, where theory gives one."""
        return None

    def default_lr(self, theta: Array, objective: Objective) -> float:
        """The η that `lr=auto` stands for, and that `lr=tune` starts its search from."""
        return 1 / objective.L

    @property
    def is_tuned(self) -> bool:
        return getattr(self, "lr", None) == "tune"

    @property
    def takes_schedule(self) -> bool:
        """Whether it accepts the keys `schedule`, `decay` and `warmup`."""
        return False

    def at_rate(self, lr: float) -> "Iterative":
        """The same method with this learning rate."""
        return replace(self, lr=lr)  # type: ignore[call-arg]

    @property
    def rows_per_step(self) -> int | None:
        """How many rows one update samples, or None if it uses all of them."""
        return None

    @property
    def shuffles(self) -> bool:
        """Whether it takes the rows in a random order."""
        return self.rows_per_step is not None

    def row_order(self, problem: Problem, seed: int) -> str | None:
        """A name that is equal for runs which gain by going through a large table together."""
        if not self.joins_lockstep:
            return None
        if min(self.rows_per_step or problem.count, problem.count) == problem.count:
            return "all at once" if problem.takes_large_passes else None
        return f"shuffled by seed {seed}" if self.shuffles else "as they stand"

    @property
    def uses_seed(self) -> bool:
        return self.init == "random" or self.shuffles

    @property
    def tolerance(self) -> float:
        """`tol` as a number."""
        if self.tol != "auto":
            return self.tol
        return _LOSS_TOLERANCE if self.stop in ("loss", "gap") else _DISTANCE_TOLERANCE

    def caps(self, has_sampled: bool = False) -> Caps:
        """`max_iter` and `max_epochs` as numbers. Only a run shows if a plug-in `has_sampled`."""
        samples = has_sampled or self.rows_per_step is not None
        return caps_of(self.max_iter, self.max_epochs, samples, self.sampling_epochs)

    def in_force(self) -> dict[str, Any]:
        caps = zip(("max_iter", "max_epochs"), self.caps(), strict=True)
        settled = {key: cap for key, cap in caps if cap is not None}
        return super().in_force() | {"tol": self.tolerance} | settled


def caps_of(
    max_iter: int | Literal["auto"],
    max_epochs: float | Literal["auto"],
    samples: bool,
    sampling_epochs: float = _SAMPLING_EPOCHS,
) -> Caps:
    """The caps as they were typed, with a number or None in place of `auto`."""
    steps, epochs = (None, sampling_epochs) if samples else (_FULL_BATCH_ITERATIONS, None)
    return Caps(
        steps if max_iter == "auto" else max_iter, epochs if max_epochs == "auto" else max_epochs
    )

"""Settings of the optimizers. Their update rules are in `core.rules`."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from gdexp.settings.base import Count, Finite, Flag, NonNegative, Positive, Settings, Share

Rate = Annotated[Positive | Literal["auto"], "a number above 0, or auto"]
TunedRate = Annotated[Rate | Literal["optimal"], "a number above 0, auto or optimal"]
BatchSize = Annotated[Count | None, "a whole number of rows, or null for all of them"]


@dataclass(frozen=True, kw_only=True)
class Analytic(Settings):
    """The closed form of least squares."""

    group = "optimizer"


@dataclass(frozen=True, kw_only=True)
class Iterative(Settings):
    """Where a descent starts and when it ends."""

    group = "optimizer"

    tol: Annotated[NonNegative | Literal["auto"], "a number, 0 or more, or auto"] = "auto"
    stop: Annotated[Literal["step", "loss", "gradient", "gap"], "step, loss, gradient or gap"] = (
        "step"
    )
    max_iter: Annotated[Count | Literal["auto"], "a whole number from 1 to 1e15, or auto"] = "auto"
    max_epochs: Annotated[Positive | Literal["auto"], "a number above 0, or auto"] = "auto"
    init: Annotated[
        Literal["auto", "random"] | Finite | list[Finite], "auto, random or a list of numbers"
    ] = "auto"

    @property
    def rows_per_step(self) -> int | None:
        """How many rows one update samples; None for all of them."""
        return None

    @property
    def tolerance(self) -> float:
        if self.tol != "auto":
            return self.tol
        # Losses are quadratic in the distance to the optimum, so they need a tighter bound.
        return 1e-14 if self.stop in ("loss", "gap") else 1e-8

    @property
    def iteration_cap(self) -> int | None:
        if self.max_iter != "auto":
            return self.max_iter
        return None if self.rows_per_step else 100_000

    @property
    def epoch_cap(self) -> float | None:
        if self.max_epochs != "auto":
            return self.max_epochs
        return 100.0 if self.rows_per_step else None

    @property
    def uses_seed(self) -> bool:
        return self.init == "random"

    def in_force(self) -> dict[str, Any]:
        return super().in_force() | {
            "tol": self.tolerance,
            "max_iter": self.iteration_cap or "auto",
            "max_epochs": self.epoch_cap or "auto",
        }


@dataclass(frozen=True, kw_only=True)
class Descent(Iterative):
    """A method that steps along gradients at a rate η."""

    adaptive: ClassVar[bool] = False

    lr: TunedRate = "auto"
    schedule: Annotated[
        Literal["auto", "constant", "inverse_time", "cosine"],
        "auto, constant, inverse_time or cosine",
    ] = "auto"
    decay: Positive = 0.1

    @property
    def shuffles(self) -> bool:
        return False

    @property
    def rate_schedule(self) -> str:
        if self.schedule != "auto":
            return self.schedule
        # Sampling noise and Adam's normalised steps die down only if η does.
        restless = self.rows_per_step or self.adaptive
        return "cosine" if self.lr == "auto" and restless else "constant"

    @property
    def uses_seed(self) -> bool:
        return super().uses_seed or self.shuffles

    def in_force(self) -> dict[str, Any]:
        used = super().in_force() | {"schedule": self.rate_schedule}
        if self.rate_schedule != "inverse_time":
            del used["decay"]
        if not self.rows_per_step:
            used.pop("shuffle", None)
        return used


@dataclass(frozen=True, kw_only=True)
class Batch(Descent):
    """Gradient descent on all rows at once."""


@dataclass(frozen=True, kw_only=True)
class Sampling(Descent):
    """A method that can take its gradient from a few rows at a time."""

    batch_size: BatchSize = None
    shuffle: Flag = True

    @property
    def rows_per_step(self) -> int | None:
        return self.batch_size

    @property
    def shuffles(self) -> bool:
        return self.shuffle and self.batch_size is not None


@dataclass(frozen=True, kw_only=True)
class SGD(Sampling):
    """Stochastic gradient descent."""

    lr: Rate = "auto"
    batch_size: BatchSize = 1


@dataclass(frozen=True, kw_only=True)
class Momentum(Sampling):
    """Polyak's heavy ball."""

    beta: Share = 0.9

    def in_force(self) -> dict[str, Any]:
        used = super().in_force()
        if self.lr == "optimal":
            del used["beta"]
        return used


@dataclass(frozen=True, kw_only=True)
class Nesterov(Sampling):
    """Momentum that takes the gradient where the velocity is about to lead."""

    lr: Rate = "auto"
    beta: Share = 0.9


@dataclass(frozen=True, kw_only=True)
class Adam(Sampling):
    """Steps scaled by running moments of the gradient."""

    adaptive = True

    lr: Rate = "auto"
    beta1: Share = 0.9
    beta2: Share = 0.999
    eps: Positive = 1e-8


@dataclass(frozen=True, kw_only=True)
class Custom(Iterative):
    """A user's optimizer: a dataclass with `step(theta, objective)`, which returns the next θ."""

    method: Any

    def in_force(self) -> dict[str, Any]:
        used = super().in_force()
        del used["method"]
        return used


Optimizer = Analytic | Descent | Custom

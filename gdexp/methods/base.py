"""The keys that methods share. A method is these settings, and a `Stepper` for each run."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from gdexp.engine.arrays import Array, zeros
from gdexp.engine.loop import ENDLESS, Caps, Stepper
from gdexp.engine.objective import Objective
from gdexp.errors import Unsuited
from gdexp.methods.schedule import Schedule
from gdexp.methods.traits import Traits
from gdexp.settings import Count, Finite, Flag, NonNegative, Positive, Settings

Rate = Annotated[Positive | Literal["auto", "tune"], "a number above 0, auto or tune"]
OptimalRate = Annotated[Rate | Literal["optimal"], "a number above 0, auto, tune or optimal"]
BatchSize = Annotated[Count | None, "a whole number of rows, or null for all of them"]


class Limit(NamedTuple):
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
    """Where a descent starts and when it ends."""

    sampling_epochs: ClassVar[float] = 100.0  # the default cap when sampling

    tol: Annotated[NonNegative | Literal["auto"], "a number, 0 or more, or auto"] = "auto"
    stop: Annotated[Literal["step", "loss", "gradient", "gap"], "step, loss, gradient or gap"] = (
        "step"
    )
    max_iter: Annotated[
        Annotated[int, Field(ge=0, le=10**15)] | Literal["auto"],
        "a whole number from 0 to 1e15, or auto",
    ] = "auto"
    max_epochs: Annotated[Positive | Literal["auto"], "a number above 0, or auto"] = "auto"
    init: Annotated[
        Literal["auto", "random"] | Finite | list[Finite] | list[list[Finite]],
        "auto, random or a list of numbers",
    ] = "auto"

    def start(self, theta: Array, objective: Objective) -> Stepper:
        """The method's state at θ. It raises `Unsuited` for a problem that it cannot take."""
        raise NotImplementedError

    @property
    def traits(self) -> Traits:
        return Traits()

    def limit(self, stepper: Any, objective: Objective) -> Limit | None:
        return None

    def default_lr(self, theta: Array, objective: Objective) -> float:
        return 1 / objective.L

    @property
    def is_tuned(self) -> bool:
        return getattr(self, "lr", None) == "tune"

    def at_rate(self, lr: float) -> "Iterative":
        return replace(self, lr=lr)  # type: ignore[call-arg]

    def for_trial(self, lr: float, seed: int) -> "Iterative":
        return self.at_rate(lr)

    @property
    def rows_per_step(self) -> int | None:
        """How many rows one update samples; None for all of them."""
        return None

    @property
    def shuffles(self) -> bool:
        return self.rows_per_step is not None

    @property
    def uses_seed(self) -> bool:
        return self.init == "random" or self.shuffles

    @property
    def tolerance(self) -> float:
        if self.tol != "auto":
            return self.tol
        # Losses are quadratic in the distance to the optimum, so they need a tighter bound.
        return 1e-14 if self.stop in ("loss", "gap") else 1e-8

    def caps(self, has_sampled: bool = False) -> Caps:
        samples = has_sampled or self.rows_per_step is not None
        steps, epochs = (None, self.sampling_epochs) if samples else (100_000, None)
        return Caps(
            steps if self.max_iter == "auto" else self.max_iter,
            epochs if self.max_epochs == "auto" else self.max_epochs,
        )

    def in_force(self) -> dict[str, Any]:
        caps = zip(("max_iter", "max_epochs"), self.caps(), strict=True)
        settled = {key: cap for key, cap in caps if cap is not None}
        return super().in_force() | {"tol": self.tolerance} | settled


class Scheduled(Stepper):
    """A stepper that has a rate η, and room for a gradient."""

    def __init__(self, schedule: Schedule, size: int) -> None:
        self.schedule, self.gradient = schedule, zeros(size)


@dataclass(frozen=True, kw_only=True)
class Descent(Iterative):
    """A method that steps along gradients at a rate η."""

    lr: Rate = "auto"
    schedule: Annotated[
        Literal["auto", "constant", "inverse_time", "cosine"],
        "auto, constant, inverse_time or cosine",
    ] = "auto"
    decay: Positive = 0.1

    def default_lr(self, theta: Array, objective: Objective) -> float:
        return 1 / objective.L_batch

    def stability(self, stepper: Any) -> float | None:
        """On a quadratic, a full batch converges if and only if η·L is below this."""
        return None

    def limit(self, stepper: Any, objective: Objective) -> Limit | None:
        problem, bound = objective.problem, self.stability(stepper)
        sharp = problem.quadratic and not objective.is_sampling
        # Plain steps are stable under any bound on the curvature; the rest need a quadratic.
        known = bound and (sharp or (self.traits.is_gradient_step and problem.curvature_is_bound))
        return Limit(bound / objective.L_batch, sharp) if bound and known else None

    @property
    def rate_schedule(self) -> str:
        if self.schedule != "auto":
            return self.schedule
        return "cosine" if self.lr == "auto" and self.traits.needs_decay else "constant"

    def schedule_for(
        self, theta: Array, objective: Objective, epochs_per_pass: int = 1
    ) -> Schedule:
        lr = self.default_lr(theta, objective) if isinstance(self.lr, str) else self.lr
        rows, batch = objective.n_samples, objective.batch
        per_pass, (total, epochs) = -(-rows // batch), self.caps()
        total = ENDLESS if total is None else total
        if epochs:
            whole, part = divmod(epochs / epochs_per_pass, 1)
            total = min(total, int(whole) * per_pass + math.ceil(part * rows / batch - 1e-9))
        return Schedule(self.rate_schedule, lr, self.decay, per_pass, max(total, 1))

    def in_force(self) -> dict[str, Any]:
        used = super().in_force() | {"schedule": self.rate_schedule}
        if self.rate_schedule != "inverse_time":
            del used["decay"]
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


@dataclass(frozen=True, kw_only=True)
class VarianceReduced(Descent):
    """A method that takes one row a step, yet converges at a constant η."""

    sampling_epochs = 100_000.0

    @property
    def rows_per_step(self) -> int:
        return 1

    @property
    def traits(self) -> Traits:
        return Traits(has_effective_rate=True, is_variance_reduced=True, has_sparse_steps=True)


def extreme_curvatures(objective: Objective) -> tuple[float, float]:
    """L and μ, for `lr=optimal`."""
    if objective.is_sampling or not objective.problem.quadratic or not objective.mu:
        raise Unsuited(
            "optimizer.lr=optimal is known only for full-batch least squares with a known μ. "
            "Use optimizer.lr=auto."
        )
    return objective.L, objective.mu


def safe_length(theta: Array, objective: Objective, curvature: float) -> float:
    """How far a safe plain step moves a typical parameter. An adaptive η is such a length."""
    slope = float(np.linalg.norm(objective.problem.gradients(theta[None])))
    return slope / math.sqrt(len(theta)) / curvature or 1e-3

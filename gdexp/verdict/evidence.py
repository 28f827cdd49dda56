"""The facts about a finished descent that its verdict and its metrics rest on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.loop import Stepper
from gdexp.engine.monitor import Trace
from gdexp.engine.problem import Problem
from gdexp.methods.base import Iterative, Limit
from gdexp.methods.schedule import Schedule
from gdexp.reference.theory import Forecast
from gdexp.text import count

NEAR = 1e-3  # the distance within which θ counts as the optimum


@dataclass
class Plan:
    """A method as it is set up for one run, and what theory says of it beforehand."""

    problem: Problem
    optimizer: Iterative
    start: Array
    stepper: Stepper
    limit: Limit | None

    @property
    def schedule(self) -> Schedule | None:
        return getattr(self.stepper, "schedule", None)

    @property
    def lr(self) -> float | None:
        """η at the start; a plug-in's too, if it has a number by that name."""
        lr = getattr(self.schedule or getattr(self.optimizer, "method", None), "lr", None)
        return float(lr) if isinstance(lr, int | float) else None

    @property
    def beta(self) -> float:
        return float(getattr(self.stepper, "beta", 0.0))

    @property
    def plain(self) -> bool:
        return getattr(self.optimizer, "plain", False)

    @property
    def decays(self) -> bool:
        return bool(self.schedule and self.schedule.name != "constant")

    @property
    def exact(self) -> bool:
        """Whether theory knows on which side of the limit every run ends."""
        return bool(self.limit and self.limit.sharp and not self.decays)

    @property
    def unstable(self) -> bool:
        return self.exact and self._margin > 1e-12

    @property
    def stable(self) -> bool:
        return self._margin < -1e-12

    @property
    def _margin(self) -> float:
        return self.lr / self.limit.lr - 1 if self.limit and self.lr else np.nan


@dataclass
class Evidence(Plan):
    """A finished descent."""

    trace: Trace

    @cached_property
    def distance(self) -> float | None:
        known = self.problem.optimum is not None
        return self.problem.distance(self.trace.theta, self.start) if known else None

    @cached_property
    def forecast(self) -> Forecast | None:
        """Theory's account of this run, where it has an exact one."""
        if not (self.exact and self.plain and self.lr) or getattr(self.optimizer, "average", False):
            return None
        error = self.problem.from_optimum(self.start)
        return Forecast.of(self.problem.curvature(self.start), error, self.lr)

    @cached_property
    def predicted_iterations(self) -> int | None:
        if not (self.forecast and self.stable):
            return None
        return self.forecast.iterations(self.optimizer.stop, self.optimizer.tolerance)

    @property
    def near(self) -> bool:
        if self.distance is None or self.distance > NEAR:
            return False
        # Seen from a far start, even another minimum looks near.
        theta, error = self.trace.theta, self.problem.from_optimum(self.trace.theta)
        return all(
            np.linalg.norm(error) < np.linalg.norm(theta - other)
            for other in self.problem.local_minima
        )

    @property
    def cap(self) -> tuple[str, str]:
        """The key of the cap that binds, and its size."""
        steps, epochs = self.optimizer.caps(self.trace.sampled)
        if steps is not None and steps == (
            self.schedule.total if self.schedule and steps else self.iterations
        ):
            return "optimizer.max_iter", count(steps, "iteration")
        return "optimizer.max_epochs", count(epochs or 0, "epoch")

    @property
    def iterations(self) -> int:
        return int(self.trace.steps[-1])

    @property
    def has_momentum(self) -> bool:
        return bool(self.schedule and not self.plain)

    def between(self, first: float, last: float) -> Array:
        """The curve over a share of the run; never empty."""
        low, high = np.searchsorted(self.trace.steps, np.array([first, last]) * self.iterations)
        return self.trace.gaps[low : high + 1]

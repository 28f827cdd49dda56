"""The facts about a finished descent that its verdict and its metrics rest on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gdexp.core.compute import Array
from gdexp.core.method import Method
from gdexp.core.monitor import Trace
from gdexp.core.problem import Problem
from gdexp.core.rules import Plain
from gdexp.core.theory import Forecast
from gdexp.settings.optimizers import Iterative
from gdexp.text import count

NEAR = 1e-3  # the distance within which θ counts as the optimum


@dataclass
class Evidence:
    """A finished descent. `method` is None for a user's optimizer."""

    problem: Problem
    optimizer: Iterative
    method: Method | None
    start: Array
    trace: Trace

    @cached_property
    def distance(self) -> float | None:
        known = self.problem.optimum is not None
        return self.problem.distance(self.trace.theta, self.start) if known else None

    @cached_property
    def forecast(self) -> Forecast | None:
        """Theory's account of this run, where it has an exact one."""
        problem, method = self.problem, self.method
        if not (method and method.sharp and method.constant and isinstance(method.rule, Plain)):
            return None
        error = problem.from_optimum(self.start)
        return Forecast.of(problem.curvature(self.start), error, method.pace.lr)

    @cached_property
    def predicted_iterations(self) -> int | None:
        if not (self.forecast and self.method and self.method.stable):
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
        cap = self.optimizer.iteration_cap
        if cap and cap == (self.method.pace.total if self.method else self.iterations):
            return "optimizer.max_iter", count(cap, "iteration")
        return "optimizer.max_epochs", count(self.optimizer.epoch_cap or 0, "epoch")

    @property
    def iterations(self) -> int:
        return int(self.trace.steps[-1])

    @property
    def has_momentum(self) -> bool:
        return bool(self.method and not isinstance(self.method.rule, Plain))

    def between(self, first: float, last: float) -> Array:
        """The curve over a share of the run; never empty."""
        low, high = np.searchsorted(self.trace.steps, np.array([first, last]) * self.iterations)
        return self.trace.excess[low : high + 1]

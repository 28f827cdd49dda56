"""Running a user's optimizer, and counting what it asks of the objective."""

import copy
import time
from collections.abc import Generator

import numpy as np

from gdexp.core.compute import Array
from gdexp.core.loop import Stretch
from gdexp.core.problem import Problem
from gdexp.errors import GdexpError
from gdexp.settings.optimizers import Custom

_MOST_REFUSALS = 100


class Objective:
    """What a user's optimizer sees. Each call costs it one epoch."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.evaluations = 0

    def loss(self, theta: Array) -> float:
        self.evaluations += 1
        return self._problem.optimal_loss + float(self._problem.excess(self._stack(theta))[0])

    def gradient(self, theta: Array) -> Array:
        self.evaluations += 1
        return np.asarray(self._problem.gradients(self._stack(theta))[0])

    def _stack(self, theta: Array) -> Array:
        if np.size(theta) != self._problem.size:
            raise GdexpError(
                f"The optimizer gave a θ of {np.size(theta)} numbers for {self._problem.size} "
                "parameters. Its step must return the next θ."
            )
        return np.array(theta, dtype=float).reshape(1, -1)


def descend_custom(
    problem: Problem, optimizer: Custom, start: Array
) -> Generator[Stretch, None, None]:
    """One update at a time, so that the method is never called past the end of its run."""
    method, objective, theta = copy.deepcopy(optimizer.method), Objective(problem), start
    problem.gradients(start[None])  # Compiles before the clock starts.
    budget = optimizer.epoch_cap or np.inf
    for step in range(1, (optimizer.iteration_cap or 0) + 1):
        began = time.perf_counter()
        # A refused trial is no update: a step of length 0 would end the run by its stop rule.
        charges = []
        for _ in range(_MOST_REFUSALS):
            proposal = method.step(theta.copy(), objective)
            if proposal is None:
                raise GdexpError(f"{type(method).__name__}.step must return the next θ.")
            moved = objective._stack(proposal)
            charges.append(objective.evaluations)
            if (moved[0] != theta).any():
                break
            if objective.evaluations >= budget:
                return
        else:
            objective.evaluations = charges[0]  # It has come to rest; asking again was our idea.
        theta, seconds = moved[0], time.perf_counter() - began
        yield Stretch(np.array([step]), moved, np.array([float(objective.evaluations)]), seconds)
        if objective.evaluations >= budget:
            return

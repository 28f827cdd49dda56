"""What kind of place a point is, where nothing but values and gradients are known."""

from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.problem import Problem
from gdexp.methods.lbfgs import LBFGS

NEAR = 1e-3  # the distance within which θ counts as the optimum
_MOST_CURVED = 200  # parameters for which the Hessian is worth its differences


class Ground(StrEnum):
    MINIMUM = "a minimum"
    SADDLE = "a saddle"
    MAXIMUM = "a maximum"
    INFLECTION = "an inflection"
    PLATEAU = "a plateau"
    SLOPE = "a slope"


class Bottom(NamedTuple):
    """Where a careful descent ends."""

    theta: Array
    loss: float
    at_rest: bool
    endless: bool  # whether it fell for as far as it was followed


class Site(NamedTuple):
    ground: Ground
    bottom: Bottom  # the lowest place that was reached from there
    exit: Array | None = None  # a start from which descent leaves a level place


class _Probe:
    """Stands in for an `Objective`, in coordinates z with θ = z·basis."""

    def __init__(self, problem: Problem, basis: Array | None) -> None:
        self.model, self.rows, self.work = problem.model(False), problem.all_rows, 0
        self.basis = basis

    def theta(self, z: Array) -> Array:
        return z if self.basis is None else z @ self.basis

    def evaluate(self, z: Array, gradient: Array) -> float:
        self.work += 1
        loss = self.model.loss_and_gradient(self.theta(z), self.rows, gradient)
        gradient[:] = gradient if self.basis is None else self.basis @ gradient
        return loss


def settle(problem: Problem, theta: Array, reach: float, steps: int = 300) -> Bottom:
    """Descend by L-BFGS, whose first trial is only `reach` long, until rounding stops it."""
    probe: Any = _Probe(problem, problem.even_basis)
    z = theta.copy() if probe.basis is None else np.linalg.solve(probe.basis.T, theta)
    stepper: Any = LBFGS(memory=30).start(z, probe)
    first = _Probe(problem, probe.basis).evaluate(z, stepper.gradient)
    stepper.length = reach / (np.linalg.norm(stepper.gradient) or 1.0)
    far, deep, still = 1e12 * max(float(np.linalg.norm(z)), 1.0), -1e30 * (abs(first) + 1), 0
    for _ in range(steps):
        before, height = z.copy(), stepper.height
        stepper.step(z, probe)
        if not np.linalg.norm(z) < far or stepper.height < deep:
            return Bottom(probe.theta(z), stepper.height, False, stepper.height < first)
        short = np.linalg.norm(z - before) <= 1e-10 * max(float(np.linalg.norm(z)), reach)
        still = still + 1 if short and height - stepper.height <= 1e-15 * abs(first - height) else 0
        if stepper.at_rest or still == 3:
            return Bottom(probe.theta(z), stepper.height, True, False)
    return Bottom(probe.theta(z), stepper.height, False, False)


def examine(problem: Problem, theta: Array, start: Array) -> Site:
    """Descend from θ. Where that goes nowhere, do so again from a little way off."""
    scale = float(max(np.linalg.norm(theta), np.linalg.norm(theta - start))) or 1.0
    radius = NEAR * min(scale, max(float(np.linalg.norm(theta)), 1.0))
    bottom = settle(problem, theta, radius / 10)
    leaves = np.linalg.norm(bottom.theta - theta) > NEAR * scale
    centre = theta if leaves else bottom.theta

    directions = np.random.default_rng(0).standard_normal((2, len(theta)))
    values, level = np.zeros(1), not leaves
    if len(theta) <= _MOST_CURVED:
        values, vectors = np.linalg.eigh(np.nan_to_num(problem.hessian(centre)))
        directions[0], slopes = vectors[:, 0], problem.gradients(centre[None])[0] @ vectors
        # Descent can slip off a level place, where Newton's step is short all the same.
        level = level or (not bottom.endless and bool(np.linalg.norm(slopes / values) <= radius))
    if not level:
        return Site(Ground.SLOPE, bottom)

    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    nudged = centre + 2 * radius * np.vstack([directions, -directions])
    here, initial, *around = problem.gap(np.vstack([centre, start, nudged]))
    least = here + problem.optimal_loss
    slack = 1e-9 * max(initial - here, 0) + 1e-13 * abs(least) + 1e-300
    for point in nudged[np.isfinite(around)]:
        lower = settle(problem, point, radius / 10)
        if lower.endless or lower.loss < least - slack:
            bent = 1e-4 * max(
                np.abs(values).max(), np.abs(np.array(around) - here).max() / radius**2
            )
            ground = Ground.INFLECTION if values[0] >= -bent else Ground.SADDLE
            ground = Ground.MAXIMUM if max(around) < here else ground
            return Site(ground, lower, centre + (point - centre) * 0.05 * scale / radius)
    rises = values[-1] > 0 or any(height > here for height in around)
    return Site(Ground.SLOPE if leaves else Ground.MINIMUM if rises else Ground.PLATEAU, bottom)

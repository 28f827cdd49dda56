"""Exploring J where nothing but its values and gradients are known.

No rule here depends on J's scale or offset: a height is only ever compared with another height,
or with the rounding that is measured beside it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gdexp.engine.arrays import EPS, Array
from gdexp.engine.problem import Problem
from gdexp.methods.lbfgs import LBFGS

# An exploration gets this many operations, which take about a second, within these evaluations.
_OPERATIONS, _LEAST_EVALUATIONS, _MOST_EVALUATIONS = 3e9, 4000, 30_000
_MEMORY = 30  # pairs for L-BFGS, each of which costs about four operations for each parameter
_CRAWL = 100  # evaluations for each entry of the Hessian. A descent that needs more is crawling.
_MOST_IN_A_BOX = 400  # evaluations. A box needs only to be compared with its centre.
_FIRST_ANGLE = 1e-3  # A descent within a box starts with a step of this share of its radii.
_BOX_PRECISION = 1e-6  # of its height above or below the centre. A smaller fall changes no answer.
# A step is idle if it moves θ by less than the first share of its size, and lowers J by less than
# the second share of the fall so far. A few idle steps in a row end a descent.
_IDLE_MOVE, _IDLE_FALL, _IDLE_STEPS, _IDLE_STEPS_IN_A_BOX = 1e-10, 1e-15, 3, 2
_LOWEST_LOSS, _LARGEST_ENTRY = -1e250, 1e60  # Beyond these, products in a descent would overflow.
_NOISE_MARGIN = 16  # A search among many values finds errors well beyond those of a few samples.
# Shares of θ by which it is moved to measure J's rounding. Where terms cancel, J moves in stairs,
# and the smallest nudge may not reach the next one.
_NUDGES = 8 * EPS, 8e3 * EPS, 8e6 * EPS
_FAR = 1e12  # times θ's length at the start, which is then all but lost in rounding


class Sample(NamedTuple):
    """A point in the coordinates of a `Surface`, and J there."""

    z: Array
    loss: float


class End(NamedTuple):
    """Where one descent ended, and whether it had come to rest there."""

    sample: Sample
    at_rest: bool


class Surface:
    """J in coordinates z, with θ = z·`basis`. That is the problem's whitened one by default."""

    def __init__(self, problem: Problem, basis: Array | None = None) -> None:
        self.model, self.rows = problem.model(by_rows=False), problem.all_rows
        self.basis = problem.whitened_basis if basis is None else basis
        affordable = _OPERATIONS / (problem.gap_cost + 4 * _MEMORY * problem.size)
        self.evaluations_left = np.clip(affordable, _LEAST_EVALUATIONS, _MOST_EVALUATIONS)
        self.gradient_calls = problem.gradient_calls
        self.directions = random_directions(problem.size)

    @property
    def is_exhausted(self) -> bool:
        return bool(self.evaluations_left <= 0)

    def theta(self, z: Array) -> Array:
        return z if self.basis is None else z @ self.basis

    def locate(self, theta: Array) -> Sample:
        z = theta if self.basis is None else np.linalg.solve(self.basis.T, theta)
        return self.at(np.asarray(z, float))

    def at(self, z: Array) -> Sample:
        """Where J is not defined, it counts as infinitely high."""
        self.evaluations_left -= 1
        loss = self.model.loss(np.array(self.theta(z)), self.rows)
        return Sample(z, np.inf if np.isnan(loss) else loss)

    def loss_and_gradient(self, z: Array) -> tuple[float, Array]:
        self.evaluations_left -= self.gradient_calls
        gradient = np.empty(len(z))
        loss = self.model.loss_and_gradient(np.array(self.theta(z)), self.rows, gradient)
        return loss, gradient if self.basis is None else self.basis @ gradient

    def changes(self, sample: Sample, moves: Array) -> Array:
        """By how much each of these moves raises J."""
        return np.array([self.at(sample.z + move).loss - sample.loss for move in moves])

    def rounding(self, sample: Sample, uncertainty: Array | float = 0.0) -> float:
        """How far off J may be where z is known to a few roundings plus this `uncertainty`."""
        return measured_rounding(lambda z: self.at(z).loss, *sample, uncertainty, self.directions)

    def descend(self, sample: Sample, first_length: float) -> End:
        """Descend until at rest, or until it crawls. The first trial is `first_length` long."""
        evaluations = min(_CRAWL * len(sample.z) ** 2, self.evaluations_left / self.gradient_calls)
        return _descend(self.loss_and_gradient, sample.z, first_length, evaluations)

    def lowest_in_box(self, centre: Array, radii: Array, level: float, rounding: float) -> Sample:
        """The lowest point of a box that a short descent from the best of a few points finds.

        It ends once its steps no longer matter for a comparison with `level`.
        """
        if not radii.any():
            return self.at(centre)

        # Searching over angles, whose sines lie between −1 and 1, keeps the descent in the box.
        def inside(angles: Array) -> Array:
            return centre + radii * np.sin(angles)

        def by_angle(angles: Array) -> tuple[float, Array]:
            loss, gradient = self.loss_and_gradient(inside(angles))
            return loss, gradient * radii * np.cos(angles)

        # The first is just off the centre, where a symmetric J would have no slope.
        starts = [_FIRST_ANGLE * self.directions[0], *self.directions]
        start = min(starts, key=lambda angles: self.at(inside(angles)).loss)
        end, _ = _descend(
            by_angle,
            start,
            _FIRST_ANGLE,
            _MOST_IN_A_BOX,
            lambda loss: max(_BOX_PRECISION * abs(loss - level), rounding / _NOISE_MARGIN),
        )
        return min(self.at(centre), self.at(inside(end.z)), key=lambda sample: sample.loss)


def random_directions(size: int) -> Array:
    """Three fixed directions with entries between −1 and 1, and then their opposites."""
    directions = np.random.default_rng(0).uniform(-1, 1, (3, size))
    return np.vstack([directions, -directions])


def measured_rounding(
    loss_at: Callable[[Array], float],
    theta: Array,
    loss: float,
    uncertainty: Array | float = 0.0,
    directions: Array | None = None,
) -> float:
    """How far off `loss` may be, if θ is known to a few roundings plus this `uncertainty`."""
    directions = random_directions(len(theta)) if directions is None else directions
    for nudge in _NUDGES:
        moves = directions * (nudge * np.abs(theta) + uncertainty)
        changes = np.abs([loss_at(theta + move) - loss for move in moves])
        if noise := float(changes[np.isfinite(changes)].max(initial=0)):
            break
    return _NOISE_MARGIN * (noise + EPS * abs(loss)) + np.finfo(float).tiny


def is_far_below(sample: Sample, origin: Sample) -> bool:
    """Whether J has fallen all the way from `origin` to a θ of another order of size."""
    is_far = not np.linalg.norm(sample.z) < _FAR * max(float(np.linalg.norm(origin.z)), 1.0)
    return is_far and sample.loss < origin.loss


def is_out_of_reach(sample: Sample) -> bool:
    """Whether a descent has gone as far as floating point can follow it."""
    return sample.loss < _LOWEST_LOSS or not np.abs(sample.z).max() < _LARGEST_ENTRY


def has_run_off(sample: Sample, origin: Sample) -> bool:
    return is_out_of_reach(sample) or is_far_below(sample, origin)


class _CountedFunction:
    """Stands in for the `Objective` that a method takes."""

    def __init__(self, function: Callable[[Array], tuple[float, Array]]) -> None:
        self.function, self.work = function, 0

    def evaluate(self, z: Array, gradient: Array) -> float:
        self.work += 1
        loss, gradient[:] = self.function(z)
        return loss


def _descend(
    function: Callable[[Array], tuple[float, Array]],
    z: Array,
    first_length: float,
    evaluations: float,
    least_fall: Callable[[float], float] | None = None,
) -> End:
    """Run L-BFGS until it comes to rest, runs off, or has used up the evaluations.

    At a given loss, a step that falls by less than `least_fall` counts as idle.
    """
    loss, gradient = function(z)
    origin, z, idle_steps = Sample(z, loss), z.copy(), 0
    steepness = float(np.abs(gradient).max())
    if not 0 < steepness < np.inf:
        return End(origin, True)

    def scaled(z: Array) -> tuple[float, Array]:
        """J with a slope of 1 at the start, so that no product of slopes overflows."""
        loss, gradient = function(z)
        return loss / steepness, gradient / steepness

    counted: Any = _CountedFunction(scaled)
    stepper: Any = LBFGS(memory=_MEMORY).start(z, counted)
    stepper.length, stepper.loss = first_length, loss / steepness
    while counted.work < evaluations:
        if has_run_off(Sample(z, stepper.loss * steepness), origin):
            break
        before, height = z.copy(), stepper.loss
        stepper.step(z, counted)
        is_short = (np.abs(z - before) <= _IDLE_MOVE * np.maximum(np.abs(z), first_length)).all()
        is_level = height - stepper.loss <= _IDLE_FALL * abs(loss / steepness - height)
        fall, now = (height - stepper.loss) * steepness, stepper.loss * steepness
        is_idle = fall <= least_fall(now) if least_fall else is_short and is_level
        idle_steps = idle_steps + 1 if is_idle else 0
        if stepper.at_rest or idle_steps == (_IDLE_STEPS_IN_A_BOX if least_fall else _IDLE_STEPS):
            return End(Sample(z, function(z)[0]), True)
    return End(Sample(z, function(z)[0]), False)

"""Measuring the dynamics of a plug-in, by giving copies of it made-up gradients.

Each probe asks one question, and none of them reads the data:

- Are its steps a fixed linear function of the gradients, as those of gradient descent and momentum
  are? Then its momentum, its effective rate and its stability limit follow.
- On a tilted plane, does it take the same steps however steep the plane is? Then it is adaptive.
- Does it ask for gradients well ahead of the θ that it reports? Then it reports an average.
- Does it call `objective.prox`? Then it is proximal.
- Do its steps come to ignore the differences among the rows? Then it reduces the variance.

A plug-in need not expect such gradients. If it raises an error, or goes on asking for more, the
probe learns nothing.
"""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from gdexp.descent.dynamics import Dynamics
from gdexp.descent.plan import Plan
from gdexp.descent.random_state import global_random_state_kept
from gdexp.engine.arrays import Array, Indices
from gdexp.engine.loop import Stepper
from gdexp.engine.models import Model
from gdexp.engine.monitor import Trace
from gdexp.engine.objective import Objective
from gdexp.methods.base import Limit
from gdexp.methods.outside import Outside
from gdexp.methods.traits import Traits

_QUERIES_PER_STEP = 20  # A probe ends once it has had more than this, as from an endless search.

# The probe for linear steps.
_RANDOM_GRADIENTS = 4  # They test the recurrence that a single impulse has suggested.
_TINY_GRADIENT = 1e-12  # Beside it, anything else that moves θ shows, such as added noise.
_HUGE_GRADIENT = 1e60  # Beside it, whatever state a run has left behind does not show.
_LINEAR_TOLERANCE = 1e-9  # the relative error that is put down to rounding

# The probes on a plane.
_PLANE_STEPS = 16  # By then an average trails the iterates by nearly half of the way.
_STEEPER = 1e6  # times the slope, for the second look at an adaptive method
_SLIGHT_BEND = 1e-3  # That plane bends, and loses this share of its slope over the path.
_SAME_PATH = 0.05  # the relative difference up to which two paths count as the same
# The iterates get twice as far as their plain mean, and 1.5 times as far as a mean with linear
# weights. Nesterov's look ahead gets less than 1.15 times as far as θ.
_AHEAD_OF_AVERAGE = 1.2
_BATCHES_PER_PASS = 8  # The plane has few rows, so that a method soon remembers all of them.
_MEMORY_STEPS = 120  # Random draws miss one of 8 rows in so many steps once in a million times.
_ROW_SPREAD = 10  # Each row's slope differs from the mean slope by about this many times its size.


def measured_dynamics(plan: Plan, trace: Trace) -> Dynamics:
    """The dynamics of a plug-in whose run has ended with this trace."""
    dynamics = plan.dynamics
    if isinstance(plan.stepper, Outside):  # It has a stop rule, which made-up gradients would meet.
        traits = Traits(is_proximal=plan.stepper.is_proximal, needs_decay=trace.sampled)
        return replace(dynamics, traits=traits)
    with np.errstate(all="ignore"), global_random_state_kept():
        with suppress(Exception):
            dynamics = _with_linear_steps(plan, trace)
        is_linear, traits = dynamics.traits.has_effective_rate, dynamics.traits
        with suppress(Exception):
            plane = _on_a_plane(plan, _PLANE_STEPS)
            traits = traits._replace(is_proximal=plane.model.has_served_prox)
            traits = traits._replace(averages=_averages(plane))
            traits = traits._replace(is_adaptive=not is_linear and _is_adaptive(plan, plane))
        if trace.sampled and not (is_linear or traits.averages):
            with suppress(Exception):
                traits = traits._replace(is_variance_reduced=_is_variance_reduced(plan))
    is_noisy = trace.sampled and not (traits.averages or traits.is_variance_reduced)
    return replace(dynamics, traits=traits._replace(needs_decay=is_noisy or traits.is_adaptive))


class _Probe(Objective):
    """The objective that a plug-in sees during a probe. Its answers come from a made-up model."""

    def __init__(self, plan: Plan, model: "_MadeUp", most_rows: int | None = None) -> None:
        super().__init__(plan.problem, plan.start, 0, 1, True, most_rows)
        self.full_batch = self.by_rows = model

    def hessian(self, theta: Array) -> Array:
        raise NotImplementedError("Made-up gradients have no Hessian.")

    def path(self, stepper: Stepper, start: Array, steps: int) -> Array:
        """θ after each step. Nothing is counted, so a schedule stays at its first rate."""
        theta, path = start.copy(), np.empty((steps, len(start)))
        for after in path:
            self.work = 0
            stepper.step(theta, self)
            after[:] = theta
        return path


class _MadeUp(Model):
    """Made-up values and gradients for so many steps, with a record of what was asked."""

    def __init__(
        self,
        loss: Callable[[Array], float],
        gradient: Callable[[Array, Indices], Array],
        steps: int,
    ) -> None:
        self._loss, self._gradient, self._queries_left = loss, gradient, _QUERIES_PER_STEP * steps
        self.points: list[Array] = []  # where gradients were asked for
        self.batch_sizes: list[int] = []  # and of how many rows
        self.has_served_prox = False

    def loss(self, theta: Array, rows: Indices) -> float:
        self._count_query()
        return self._loss(theta)

    def gradient(self, theta: Array, rows: Indices, scale: float, out: Array) -> None:
        self._count_query()
        out[:] = self._gradient(theta, rows)
        self.points.append(theta.copy())
        self.batch_sizes.append(len(rows))

    def prox(self, theta: Array, step: float) -> None:
        self.has_served_prox = True

    def _count_query(self) -> None:
        self._queries_left -= 1
        if self._queries_left < 0:
            raise TimeoutError


class _Recurrence(NamedTuple):
    """Δₖ = β·Δₖ₋₁ − a·gₖ + b·gₖ₋₁, where Δₖ leads from the point of gradient gₖ to the next one.

    Gradient descent has a = η and β = b = 0. The heavy ball adds β, and Nesterov's method has
    a = η(1 + β) and b = ηβ.
    """

    beta: float
    a: float
    b: float


def _with_linear_steps(plan: Plan, trace: Trace) -> Dynamics:
    """Add what follows if the plug-in obeys the same recurrence before its run and after it."""
    declared, problem = plan.dynamics, plan.problem
    found = _recurrence(plan, None, np.zeros(problem.size), _TINY_GRADIENT)
    later = found and _recurrence(plan, deepcopy(plan.stepper), trace.theta, _HUGE_GRADIENT)
    if not (found and later and np.allclose(found, later, rtol=1e3 * _LINEAR_TOLERANCE, atol=0)):
        return declared
    # A warm-up starts at a share of the peak rate, and the probes have seen only that.
    to_peak = plan.schedule.lr / plan.schedule.at(0) if plan.schedule else 1.0
    beta, a, b = found.beta, to_peak * found.a, to_peak * found.b
    lr, is_gradient_step, limit = declared.lr or a - b, beta == b == 0, None
    if not trace.sampled and (
        problem.quadratic or (is_gradient_step and problem.curvature_is_bound)
    ):
        # Along a curvature λ, the error obeys z² − (1 + β − aλ)·z + β − bλ = 0. As λ grows, a root
        # first leaves the unit circle at z = −1, where (a + b)·λ = 2(1 + β).
        limit = Limit(lr / (a + b) * 2 * (1 + beta) / plan.objective.L, sharp=problem.quadratic)
    traits = declared.traits._replace(is_gradient_step=is_gradient_step, has_effective_rate=True)
    return Dynamics(traits, lr, declared.decays, beta, (a - b) / (1 - beta), limit)


def _recurrence(
    plan: Plan, stepper: Stepper | None, start: Array, size: float
) -> _Recurrence | None:
    """The recurrence that a stepper, or else a new one, obeys for gradients of this size.

    One gradient followed by zeros gives its coefficients, and random gradients then test it. The
    loss always rises for a new stepper and always falls for the other, so that a method which
    watches the loss gives itself away.
    """
    gradients = size * np.random.default_rng(0).standard_normal((4 + _RANDOM_GRADIENTS, len(start)))
    gradients[1:3] = 0
    losses = count(0.0, -size if stepper else size)
    model: _MadeUp = _MadeUp(
        lambda theta: next(losses),
        lambda theta, rows: gradients[len(model.points)],
        len(gradients),
    )
    probe = _Probe(plan, model)
    probe.path(stepper or plan.optimizer.start(start, probe), start, len(gradients))
    if len(model.points) != len(gradients):
        return None
    moves, given = np.diff(model.points, axis=0), gradients[:-1]
    first, second, third = map(float, moves[:3] @ given[0] / (given[0] @ given[0]))
    a, negligible = -first, _LINEAR_TOLERANCE * abs(first)
    beta = third / second if min(abs(second), abs(third)) > negligible else 0.0
    b = second + beta * a if abs(second + beta * a) > negligible else 0.0
    errors = moves[1:] - (beta * moves[:-1] - a * given[1:] + b * given[:-1])
    fits = np.abs(errors).max() <= _LINEAR_TOLERANCE * np.abs(moves).max()
    return _Recurrence(beta, a, b) if fits and 0 <= beta < 1 and 0 <= b < a else None


class _PlaneRun(NamedTuple):
    path: Array  # θ after each step from 0
    model: _MadeUp


def _on_a_plane(
    plan: Plan,
    steps: int,
    slope: float = 1.0,
    curvature: float = 0.0,
    rows: int = _BATCHES_PER_PASS,
    spread: float = 0.0,
) -> _PlaneRun:
    """Run a new stepper on J = slope·Σθ + curvature·‖θ‖²/2, with rows that differ by `spread`."""
    rows = min(rows, plan.objective.n_samples)
    deviations = spread * np.random.default_rng(0).standard_normal(rows)
    deviations -= deviations.mean()
    model = _MadeUp(
        lambda theta: float(slope * theta.sum() + curvature * theta @ theta / 2),
        lambda theta, chosen: slope + deviations[chosen].mean() + curvature * theta,
        steps,
    )
    probe, start = _Probe(plan, model, rows), np.zeros(plan.problem.size)
    return _PlaneRun(probe.path(plan.optimizer.start(start, probe), start, steps), model)


def _averages(plane: _PlaneRun) -> bool:
    asked, reported = plane.model.points[-1].sum(), plane.path[-1].sum()
    return bool(asked < _AHEAD_OF_AVERAGE * reported < 0)


def _is_adaptive(plan: Plan, plane: _PlaneRun) -> bool:
    """The steeper plane is slightly bent, so that a method which learns the curvature leaps."""
    curvature = _SLIGHT_BEND * _STEEPER / np.abs(plane.path).max()
    steeper = _on_a_plane(plan, _PLANE_STEPS, _STEEPER, curvature)
    return _are_alike(plane.path, steeper.path)


def _is_variance_reduced(plan: Plan) -> bool:
    """Whether its late steps are the same on rows that differ as on rows that are all alike."""
    batch = int(np.median(_on_a_plane(plan, _PLANE_STEPS).model.batch_sizes))
    alike, differing = (
        _on_a_plane(plan, _MEMORY_STEPS, rows=_BATCHES_PER_PASS * batch, spread=spread).path
        for spread in (0.0, _ROW_SPREAD * batch**0.5)
    )
    last_pass = slice(-_BATCHES_PER_PASS, None)
    return _are_alike(np.diff(alike, axis=0)[last_pass], np.diff(differing, axis=0)[last_pass])


def _are_alike(one: Array, other: Array) -> bool:
    return bool(np.abs(one - other).max() < _SAME_PATH * np.abs(one).max())

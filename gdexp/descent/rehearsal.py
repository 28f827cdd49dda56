"""Checking a user's compiled steps against the interpreter, on a copy, before they are trusted.

Both take each step from the same state, so that rounding cannot build up between them. Where they
still differ, both repeat the step from states that differ only by rounding. If either one's results
scatter as widely, the method is merely sensitive, as it is at a tie between two branches.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gdexp.descent.random_state import global_random_state_kept
from gdexp.engine.arrays import Array, Indices
from gdexp.engine.loop import SETTLING_STEPS, advance, kernel_for
from gdexp.engine.models import Model
from gdexp.engine.objective import Objective
from gdexp.engine.problem import Problem
from gdexp.engine.snapshots import ENDLESS, Snapshots, Spacing
from gdexp.errors import GdexpError
from gdexp.jit import is_object
from gdexp.methods.custom import Custom
from gdexp.text import number
from gdexp.timing import Stopwatch, thread_clock

_STEPS = 30  # A plug-in's types settle within ten steps, so twenty or more are compared.
_MOST_ROWS = 500  # A step may loop over all the rows, which the interpreter does slowly.
_SECONDS = 1.0  # The check gives up after this long.
_TOLERANCE = 1e-6  # A value may differ by this share, which allows for single precision.
_NUDGE = 1000  # A state is moved by so many roundings, as a sum in another order may be.
_NUDGED_PAIRS = 8  # At even odds, a tie falls the same way in all 32 tries once in 4 billion.
_MARGIN = 10  # A difference counts only if it is this many times the scatter.


def check_compiled_steps(problem: Problem, optimizer: Custom, start: Array, seed: int) -> None:
    """Raise an error if compiling changes a step. Runs that differ in η or seed share a check."""
    method = optimizer.method
    options = getattr(method, "__dict__", {}) | {"lr": None, "seed": None}
    name = repr((type(method), options))

    def rehearse() -> GdexpError | None:
        with Stopwatch(thread_clock) as watch, global_random_state_kept():
            return _first_fault(problem, optimizer, start, seed, watch)

    if fault := problem.remembered(name, rehearse):
        raise fault


class _HurriedObjective(Objective):
    """Ends a step that takes the interpreter too long, such as a search that finds no descent."""

    watch: Stopwatch

    def full_pass(self) -> Indices:
        self.charge(self.n_samples)
        return self.all_rows

    def charge(self, rows: int) -> None:
        if self.watch.so_far > _SECONDS:
            raise TimeoutError
        super().charge(rows)


@dataclass
class _State:
    """All that a step reads and changes."""

    stepper: Any
    objective: Objective
    theta: Array

    def copy(self) -> "_State":
        data = (part for part in vars(self.objective).values() if isinstance(part, Problem | Model))
        return deepcopy(self, {id(part): part for part in data})

    def arguments(self) -> tuple[Any, Objective, Array, Snapshots]:
        """The arguments with which the loop takes exactly one step."""
        done = self.objective.iterations
        log = Snapshots(len(self.theta), done, Spacing(np.array([done + 1, ENDLESS])))
        log.last_step, log.last_work = done + 1, self.objective.work + 1
        return self.stepper, self.objective, self.theta, log

    def stepped(self, kernel: Callable[..., object]) -> "_State":
        after = self.copy()
        kernel(*after.arguments())
        return after

    def interpreted(self, watch: Stopwatch) -> "_State":
        def hurried(stepper: Any, objective: Any, *rest: Any) -> None:
            objective.__class__, objective.watch = _HurriedObjective, watch
            advance(stepper, objective, *rest)
            objective.__class__ = Objective
            del objective.watch

        return self.stepped(hurried)

    def nudged(self, seed: int, sign: int) -> "_State":
        other, noise = self.copy(), np.random.default_rng(seed)
        for values in other.numbers().values():
            if values.dtype.kind == "f" and values.flags.writeable:
                size = np.abs(values)
                if values is other.theta:  # Its zeros move too, so that every gradient does.
                    size += size.max() or 1.0
                rounding = np.finfo(values.dtype).eps * np.nan_to_num(size, posinf=0)
                values += sign * _NUDGE * rounding * noise.standard_normal(values.shape)
        return other

    def numbers(self) -> dict[str, Any]:
        """All that a step can change, by the names that the user knows. Arrays are not copied."""
        objective = self.objective
        return {
            **dict(_numbers("self", self.stepper.users_method, (objective,))),
            "θ": self.theta,
            "the count of rows": np.array(objective.work),
            **dict(_numbers("objective.rng", objective.rng, ())),
        }


def _numbers(name: str, value: Any, path: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(value, np.random.Generator):
        yield f"the next draw of {name}", np.array(deepcopy(value).integers(1000, size=4))
    elif isinstance(value, int | float | complex | np.generic | np.ndarray):
        if np.asarray(value).dtype.kind in "biufc":
            yield name, np.asarray(value)
    elif isinstance(value, tuple):
        for i, item in enumerate(value):
            yield from _numbers(f"{name}[{i}]", item, path)
    elif is_object(value) and not any(value is earlier for earlier in path):
        for key, inner in vars(value).items():
            yield from _numbers(f"{name}.{key}", inner, (*path, value))


def _first_fault(
    problem: Problem, optimizer: Custom, start: Array, seed: int, watch: Stopwatch
) -> GdexpError | None:
    """Find the first step that compiling changes.

    Where the method itself fails, the check ends: the run will say so, if it gets that far.
    """
    objective = Objective(problem, start, seed, 1, optimizer.shuffles, _MOST_ROWS)
    # Under the step rule, the stepper says when it has come to rest.
    resting = optimizer if optimizer.stop == "step" else replace(optimizer, stop="step", tol="auto")
    try:
        state = _State(resting.start(start, objective), objective, start.copy())
    except Exception:
        return None
    kernel = None
    for step in range(_STEPS):
        at_rest = state.stepper.may_have_stopped and not state.stepper.refused
        try:
            kernel = kernel or kernel_for(*state.arguments(), at_rest or step >= SETTLING_STEPS)
        except GdexpError as refusal:
            return refusal
        if at_rest or watch.so_far > _SECONDS:
            return None
        try:
            after = state.interpreted(watch)
            fault = kernel and _difference(state, after, kernel)
        except Exception:
            return None
        if fault:
            return GdexpError(
                f"Compiling changes step {step + 1} of {optimizer.class_name}: {fault}. Write that "
                "part in another way, or remove @gdexp.compiled."
            )
        state = after
    return None


def _difference(before: _State, interpreted: _State, kernel: Callable[..., bool]) -> str | None:
    """The first value that differs by more than rounding can explain."""
    expected, found = interpreted.numbers(), before.stepped(kernel).numbers()
    distances = {name: _distance(values, found[name]) for name, values in expected.items()}
    suspects = {
        name: distance
        for name, distance in distances.items()
        if distance
        > _TOLERANCE * np.abs(expected[name][np.isfinite(expected[name])]).max(initial=0)
    }
    for attempt in range(2 * _NUDGED_PAIRS):
        if not suspects:
            return None
        with suppress(Exception), Stopwatch(thread_clock) as watch:
            nudged = before.nudged(attempt // 2, (-1) ** attempt)
            for usual, other in (
                (expected, nudged.interpreted(watch).numbers()),
                (found, nudged.stepped(kernel).numbers()),
            ):
                suspects = {
                    name: distance
                    for name, distance in suspects.items()
                    if distance > _MARGIN * _distance(usual[name], other[name])
                }
    for name, distance in suspects.items():
        size = f" by {number(distance, 2)}" if distance < np.inf else ""
        return f"{name} differs{size} from what the interpreter gives"
    return None


def _distance(a: Any, b: Any) -> float:
    """The greatest difference. It is infinite if only one has a NaN there, or another shape."""
    if a.shape != b.shape:
        return np.inf
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    differences = np.where(same, 0, np.abs(a * 1.0 - b * 1.0))
    return float(np.where(np.isnan(differences), np.inf, differences).max(initial=0))

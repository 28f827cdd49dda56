"""Scoring a descent as it goes: the stop rule, divergence, milestones and the curve."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from gdexp.core.compute import Array, Indices
from gdexp.core.loop import Stretch, merged
from gdexp.core.problem import Problem
from gdexp.settings.optimizers import Iterative

log = logging.getLogger("gdexp")

EVERY_STEP = 10_000  # A curve holds every step up to here, and then one in each 1%.
EVERY_EPOCH = 1_000
MILESTONES = {"99": 1e-2, "99.99": 1e-4, "99.9999": 1e-6}  # percent closed → share left
_SCORING_BUDGET = 10**8  # rough operations for the dense start of a sampled curve


@dataclass(frozen=True)
class Trace:
    """What a descent did, in the optimizer's coordinates."""

    ending: Literal["rule", "cap", "blowup"]
    theta: Array
    steps: Indices
    epochs: Array
    excess: Array
    path: Array  # θ at each point, with one or two parameters; else without columns
    milestones: dict[str, float]  # epochs to close each share of the initial gap
    seconds: float


def curve_grid(problem: Problem, per_epoch: int, total: int) -> Indices:
    """The steps that a curve keeps."""
    dense = EVERY_STEP
    if per_epoch > 1:  # Scoring one step can cost as much as a whole epoch of them.
        dense = max(20, min(dense, _SCORING_BUDGET // problem.scoring_cost))
    return _grid(dense, per_epoch, total)


@lru_cache(16)
def _grid(dense: int, per_epoch: int, total: int) -> Indices:
    ratio = 1.01 if dense >= 1000 else 1.1
    sparse = dense * ratio ** np.arange(1, np.log(max(total / dense, 1)) / np.log(ratio))
    epoch_ends = np.arange(1, min(EVERY_EPOCH, total // per_epoch) + 1) * per_epoch
    return merged(
        np.arange(1, min(dense, total) + 1), sparse.astype(np.int64), epoch_ends, np.array([total])
    )


def watch(
    problem: Problem,
    optimizer: Iterative,
    start: Array,
    stretches: Iterable[Stretch],
    grid: Indices,
    per_epoch: int,
    rise: float,
) -> Trace:
    """Follow stretches until the rule is met, they end, or the loss has grown `rise`-fold."""
    initial = float(problem.excess(start[None])[0])
    ceiling = min(rise * (abs(initial) + abs(problem.optimal_loss) or 1.0), 1e250)
    ceiling = min(ceiling, 1e300 / problem.loss_scale)
    drawn = problem.size if problem.size <= 2 else 0
    last = np.zeros(1, np.int64), np.zeros(1), np.array([initial]), start[None, :drawn]
    points = [last]
    milestones = _Milestones(problem, start, initial, for_good=per_epoch == 1)
    rule = _StopRule(problem, optimizer, start, initial)
    theta, seconds = start, 0.0
    ending: Literal["rule", "cap", "blowup"] = "cap"

    for steps, thetas, epochs, took in stretches:
        excess = problem.excess(thetas)
        end = len(steps)
        if not (tame := np.abs(excess) <= ceiling).all():
            end, ending = int(tame.argmin()), "blowup"
            end += bool(abs(excess[end]) * problem.loss_scale < 1e300)
        tested = np.flatnonzero((steps[:end] % per_epoch == 0) & tame[:end])
        if (met := rule.first_met(thetas[tested], excess[tested])) is not None:
            end, ending = int(tested[met]) + 1, "rule"
        if end:
            done = last[0][0]
            seconds += took * (steps[end - 1] - done) / (steps[-1] - done)
            columns = steps[:end], epochs[:end], excess[:end], thetas[:end, :drawn]
            if (kept := grid[np.searchsorted(grid, steps[:end])] == steps[:end]).any():
                points.append(tuple(column[kept] for column in columns))
            last = tuple(column[-1:] for column in columns)  # type: ignore[assignment]
            theta = thetas[end - 1]
            milestones.update(epochs[:end], excess[:end])
        if ending != "cap":
            break
        log.debug(
            "iteration %d, loss %.4g",
            steps[-1],
            (problem.optimal_loss + excess[-1]) * problem.loss_scale,
        )

    if last[0][0] != points[-1][0][-1]:
        points.append(last)
    steps, epochs, excess, path = (np.concatenate(column) for column in zip(*points, strict=True))
    return Trace(
        ending, theta.copy(), steps, epochs, excess, path, milestones.epochs, float(seconds)
    )


class _Milestones:
    """The epochs that it took to close each share of the initial gap.

    A swing through the optimum closes nothing, so a full batch must get there `for_good`.
    Sampling noise never lets a gap stay anywhere, so there the first time counts.
    """

    def __init__(self, problem: Problem, start: Array, initial: float, for_good: bool) -> None:
        known = problem.optimum is not None
        there = known and problem.distance(start, start) == 0
        self.epochs = dict.fromkeys(MILESTONES if there else (), 0.0)
        self._levels = {
            name: share * initial for name, share in MILESTONES.items() if known and not there
        }
        self._for_good = for_good

    def update(self, epochs: Array, excess: Array) -> None:
        for name, level in self._levels.items():
            below = excess <= level
            if self._for_good and not below.all():
                self.epochs.pop(name, None)
                below[: len(below) - below[::-1].argmin()] = False
            if name not in self.epochs and below.any():
                self.epochs[name] = float(epochs[below.argmax()])


class _StopRule:
    """Compares each epoch's end with the one before. For a full batch, a step is an epoch."""

    def __init__(self, problem: Problem, optimizer: Iterative, start: Array, excess: float) -> None:
        self.problem, self.stop, self.tol = problem, optimizer.stop, optimizer.tolerance
        self.theta, self.excess = start[None], np.array([excess])

    def first_met(self, thetas: Array, excess: Array) -> int | None:
        if not len(thetas) or not self.tol:
            return None
        match self.stop:
            case "step":
                measure = _lengths(thetas - np.concatenate([self.theta, thetas[:-1]]))
            case "loss":
                measure = np.abs(excess - np.concatenate([self.excess, excess[:-1]]))
            case "gradient":
                measure = _lengths(self.problem.gradients(thetas))
            case "gap":
                measure = excess
        self.theta, self.excess = thetas[-1:], excess[-1:]
        met = measure < self.tol
        return int(met.argmax()) if met.any() else None


def _lengths(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))

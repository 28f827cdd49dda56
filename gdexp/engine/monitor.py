"""Scoring a descent as it goes: the stop rule, divergence, milestones and the curve."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gdexp.engine.arrays import Array, Indices
from gdexp.engine.loop import Chunk
from gdexp.engine.problem import Problem

log = logging.getLogger("gdexp")

MILESTONES = {"99": 1e-2, "99.99": 1e-4, "99.9999": 1e-6}  # percent closed → share left
Ending = Literal["rule", "cap", "blowup"]


@dataclass(frozen=True)
class Trace:
    """What a descent did, in the optimizer's coordinates."""

    ending: Ending
    theta: Array
    steps: Indices
    epochs: Array
    seconds: Array
    gaps: Array
    path: Array  # θ at each point, with one or two parameters; else without columns
    milestones: dict[str, float]  # epochs to close each share of the initial gap
    sampled: bool


def measure(
    stop: str, moves: Callable[[], Array], slopes: Callable[[], Array], falls: Array, gaps: Array
) -> Array:
    """What a stop rule compares with `tol`, for some steps. Costly vectors are asked for."""
    if stop in ("loss", "gap"):
        return np.abs(falls) if stop == "loss" else gaps
    vectors = moves() if stop == "step" else slopes()
    return np.asarray(np.sqrt(np.einsum("...j,...j->...", vectors, vectors)))


def watch(
    problem: Problem, start: Array, chunks: Iterable[Chunk], stop: str, tol: float, rise: float
) -> Trace:
    """Follow chunks until the rule is met, they end, or the loss has grown `rise`-fold."""
    initial = float(problem.gap(start[None])[0])
    ceiling = min(rise * (abs(initial) + abs(problem.optimal_loss) or 1.0), 1e250)
    ceiling = min(ceiling, 1e300 / problem.loss_scale)
    drawn = problem.size if problem.size <= 2 else 0
    zero = np.zeros(1)
    last: list[Any] = [zero.astype(np.int64), zero, zero, np.array([initial]), start[None, :drawn]]
    points = [last]
    milestones = _Milestones(problem, start, initial)
    rule = _StopRule(problem, stop, tol, start, initial)
    theta, sampled = start, False
    ending: Ending = "cap"

    for chunk in chunks:
        gaps, end, sampled = problem.gap(chunk.thetas), len(chunk.steps), chunk.sampled
        if not (tame := np.abs(gaps) <= ceiling).all():
            end, ending = int(tame.argmin()), "blowup"
            end += bool(abs(gaps[end]) * problem.loss_scale < 1e300)
        tested = np.flatnonzero(chunk.tested[:end] & tame[:end])
        if (met := rule.first_met(chunk.thetas[tested], gaps[tested])) is not None:
            end, ending = int(tested[met]) + 1, "rule"
        if end:
            columns = chunk.steps, chunk.epochs, chunk.seconds, gaps, chunk.thetas[:, :drawn]
            if (kept := np.flatnonzero(chunk.kept[:end])).size:
                points.append([column[kept] for column in columns])
            last, theta = [column[end - 1 : end] for column in columns], chunk.thetas[end - 1]
            milestones.update(chunk.epochs[:end], gaps[:end], for_good=not sampled)
        if ending != "cap":
            break
        loss = (problem.optimal_loss + gaps[-1]) * problem.loss_scale
        log.debug("iteration %d, loss %.4g", chunk.steps[-1], loss)

    if last[0][0] != points[-1][0][-1]:
        points.append(last)
    steps, epochs, seconds, gaps, path = map(np.concatenate, zip(*points, strict=True))
    return Trace(
        ending, theta.copy(), steps, epochs, seconds, gaps, path, milestones.epochs, sampled
    )


class _Milestones:
    """The epochs that it took to close each share of the initial gap."""

    def __init__(self, problem: Problem, start: Array, initial: float) -> None:
        known = problem.optimum is not None
        there = known and problem.distance(start, start) == 0
        self.epochs = dict.fromkeys(MILESTONES if there else (), 0.0)
        self._levels = {
            name: share * initial for name, share in MILESTONES.items() if known and not there
        }

    def update(self, epochs: Array, gaps: Array, for_good: bool) -> None:
        for name, level in self._levels.items():
            below = gaps <= level
            if for_good and not below.all():
                self.epochs.pop(name, None)
                below[: len(below) - below[::-1].argmin()] = False
            if name not in self.epochs and below.any():
                self.epochs[name] = float(epochs[below.argmax()])


class _StopRule:
    """Compares each tested snapshot with the one before."""

    def __init__(self, problem: Problem, stop: str, tol: float, start: Array, gap: float) -> None:
        self.problem, self.stop, self.tol = problem, stop, tol
        self.theta, self.gap = start[None], np.array([gap])

    def first_met(self, thetas: Array, gaps: Array) -> int | None:
        if not len(thetas) or not self.tol:
            return None
        sizes = measure(
            self.stop,
            lambda: thetas - np.concatenate([self.theta, thetas[:-1]]),
            lambda: self.problem.gradients(thetas),
            gaps - np.concatenate([self.gap, gaps[:-1]]),
            gaps,
        )
        self.theta, self.gap = thetas[-1:], gaps[-1:]
        met = sizes < self.tol
        return int(met.argmax()) if met.any() else None

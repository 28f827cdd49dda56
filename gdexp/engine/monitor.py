"""Scoring a descent as it goes: the stop rule, divergence, milestones and the curve."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gdexp.engine.arrays import Array, Indices
from gdexp.engine.loop import Chunk
from gdexp.engine.problem import Problem
from gdexp.settings import LEVELS

log = logging.getLogger("gdexp")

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
    milestones: dict[float, float]  # the epochs since which the gap has stayed below each level
    sampled: bool
    recent: Array  # θ at the last three snapshots that were tested
    measure: float  # what the stop rule last compared with the tolerance
    relief: float  # the problem's `relief` at the start, against which rises are measured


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
    relief = problem.relief(start)
    ceiling = min(rise * relief, 1e250, 1e300 / problem.loss_scale)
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
        if not (tame := np.abs(gaps - initial) <= ceiling).all():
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
            milestones.update(chunk.epochs[:end], gaps[:end])
        if ending != "cap":
            break
        loss = (problem.optimal_loss + gaps[-1]) * problem.loss_scale
        log.debug("iteration %d, loss %.4g", chunk.steps[-1], loss)

    if last[0][0] != points[-1][0][-1]:
        points.append(last)
    steps, epochs, seconds, gaps, path = map(np.concatenate, zip(*points, strict=True))
    facts = milestones.epochs, sampled, rule.recent, rule.measure, relief
    return Trace(ending, theta.copy(), steps, epochs, seconds, gaps, path, *facts)


class _Milestones:
    """The epochs from which each share of the initial gap has stayed closed."""

    def __init__(self, problem: Problem, start: Array, initial: float) -> None:
        known = problem.optimum is not None
        there = known and problem.distance(start, start) == 0
        self.epochs = dict.fromkeys(LEVELS if there else (), 0.0)
        self._levels = {share: share * initial for share in LEVELS if known and not there}

    def update(self, epochs: Array, gaps: Array) -> None:
        for name, level in self._levels.items():
            below = gaps <= level
            if not below.all():
                self.epochs.pop(name, None)
                below[: len(below) - below[::-1].argmin()] = False
            if name not in self.epochs and below.any():
                self.epochs[name] = float(epochs[below.argmax()])


class _StopRule:
    """Compares each tested snapshot with the one before."""

    def __init__(self, problem: Problem, stop: str, tol: float, start: Array, gap: float) -> None:
        self.problem, self.stop, self.tol = problem, stop, tol
        self.recent, self.gap, self.measure = start[None], np.array([gap]), 0.0

    def first_met(self, thetas: Array, gaps: Array) -> int | None:
        if not len(thetas):
            return None
        sizes = measure(
            self.stop if self.tol else "gap",
            lambda: thetas - np.concatenate([self.recent[-1:], thetas[:-1]]),
            lambda: self.problem.slopes(thetas),
            gaps - np.concatenate([self.gap, gaps[:-1]]),
            gaps,
        )
        met = sizes < (self.tol or -np.inf)
        last = int(met.argmax()) if met.any() else len(sizes) - 1
        self.recent = np.concatenate([self.recent, thetas[max(last - 2, 0) : last + 1]])[-3:]
        self.gap, self.measure = gaps[-1:], float(sizes[last])
        return last if met[last] else None

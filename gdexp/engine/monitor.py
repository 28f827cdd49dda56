"""Scoring a descent as it goes: the stop rule, divergence, the levels of accuracy and the curve."""

import logging
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from gdexp.engine.arrays import Array, Indices, Mask
from gdexp.engine.lockstep import in_lockstep
from gdexp.engine.loop import Chunk
from gdexp.engine.milestones import Milestone, Milestones, Segment
from gdexp.engine.problem import Problem
from gdexp.errors import Unsuited

log = logging.getLogger("gdexp")

# A descent ends when it meets its stop rule, reaches a cap, or its loss blows up.
Ending = Literal["rule", "cap", "blowup"]

_LARGEST_LOSS = 1e300  # in the user's units. A curve ends before anything larger.
_LARGEST_RISE = 1e250  # in the optimizer's units, which leaves room to compute with it
_MOST_DRAWN = 2  # parameters. The path of more than this cannot be drawn, so it is not kept.
_RECENT = 3  # values of θ are enough to compare the last two steps.


@dataclass(frozen=True)
class Trace:
    """What a descent did, in the optimizer's coordinates."""

    ending: Ending
    theta: Array  # the last
    # The next five have an entry for each point of the curve.
    steps: Indices
    epochs: Array
    seconds: Array
    gaps: Array  # J − J*, or J itself where θ* is unknown
    path: Array  # θ itself. It has no columns where there are more than two parameters.
    milestones: dict[float, Milestone]  # since when the gap has stayed below each level
    sampled: bool  # whether any step used only some of the rows
    recent: Array  # θ at the last three places where the stop rule was tested
    late_mean: Array  # the mean of θ over snapshots from the last quarter of a sampled run
    measure: float  # what the stop rule last compared with the tolerance
    typical_change: float  # of J around the start, against which rises are measured
    by_own_rule: bool = False  # whether the rule that ended it was an outside solver's own


class _Points(NamedTuple):
    """A segment of the curve."""

    steps: Indices
    epochs: Array
    seconds: Array
    gaps: Array
    path: Array

    def at(self, chosen: Indices | slice) -> "_Points":
        return _Points._make(column[chosen] for column in self)


def measure(
    stop: str, moves: Callable[[], Array], slopes: Callable[[], Array], falls: Array, gaps: Array
) -> Array:
    """What a stop rule compares with `tol`, for each of some steps.

    The changes of θ and the gradients are costly, so they come as functions.
    """
    if stop in ("loss", "gap"):
        return np.abs(falls) if stop == "loss" else gaps
    vectors = moves() if stop == "step" else slopes()
    return np.asarray(np.sqrt(np.einsum("...j,...j->...", vectors, vectors)))


class Rules(NamedTuple):
    """When a run ends, short of its caps."""

    stop: str
    tol: float
    rise: float  # how many times its typical change the loss may grow
    descends: bool = False  # whether theory proves that no step raises J


def watch(problem: Problem, start: Array, chunks: Iterable[Chunk], rules: Rules) -> Trace:
    """Score the chunks until the stop rule is met, they end, or the loss blows up."""
    first_gap, typical_change = problem.first_gap(start), problem.typical_change(start)
    largest = min(_LARGEST_RISE, _LARGEST_LOSS / problem.loss_scale)
    most_change = min(rules.rise * typical_change, largest)
    drawn, zero = problem.size if problem.size <= _MOST_DRAWN else 0, np.zeros(1)
    last = _Points(np.zeros(1, np.int64), zero, zero, np.array([first_gap]), start[None, :drawn])
    curve, theta, sampled = [last], start, False
    milestones, latest = Milestones(problem, start, first_gap), deque[Segment](maxlen=2)
    rule = _StopRule(problem, rules.stop, rules.tol, start, first_gap)
    ending: Ending = "cap"

    with in_lockstep():
        for chunk in chunks:
            gaps, is_scored, kept = _scored(problem, chunk, rules, milestones)
            end, sampled = len(gaps), chunk.sampled
            is_bounded = ~is_scored | (np.abs(gaps - first_gap) <= most_change)
            if not is_bounded.all():
                end, ending = _end_of_blowup(problem, chunk, gaps, is_scored, is_bounded), "blowup"
            tested = np.flatnonzero(chunk.tested[:end] & is_bounded[:end])
            if (met := rule.first_met(chunk.thetas[tested], gaps[tested])) is not None:
                end, ending = int(tested[met]) + 1, "rule"
                if not is_scored[end - 1]:
                    gaps[end - 1 : end] = problem.gap(chunk.thetas[end - 1 : end])
            if end:
                path = chunk.thetas[:, :drawn]
                points = _Points(chunk.steps, chunk.epochs, chunk.seconds, gaps, path)
                if (shown := np.flatnonzero(kept[:end])).size:
                    curve.append(points.at(shown))
                last, theta = points.at(np.array([end - 1])), chunk.thetas[end - 1]
                columns = chunk.steps, chunk.epochs, chunk.seconds, gaps, chunk.thetas
                milestones.update(segment := Segment._make(column[:end] for column in columns))
                if sampled:
                    latest.append(segment)
            if ending != "cap":
                break
            loss = (problem.optimal_loss + gaps[-1]) * problem.loss_scale
            log.debug("iteration %d, loss %.4g", chunk.steps[-1], loss)
        reached = milestones.find(problem.gap)

    if last.steps[0] != curve[-1].steps[-1]:
        curve.append(last)
    steps, epochs, seconds, gaps, path = map(np.concatenate, zip(*curve, strict=True))
    late = [part.thetas[np.searchsorted(part.steps, 0.75 * steps[-1]) :] for part in latest]
    late_mean = np.vstack([theta, *late]).mean(axis=0)
    facts = reached, sampled, rule.recent, late_mean, rule.measure, typical_change
    return Trace(ending, theta.copy(), steps, epochs, seconds, gaps, path, *facts)


def _scored(
    problem: Problem, chunk: Chunk, rules: Rules, milestones: Milestones
) -> tuple[Array, Mask, Mask]:
    """The chunk's gaps, which of them are known and not just NaN, and which the curve keeps."""
    needs_tested = not rules.descends or (rules.tol > 0 and rules.stop in ("loss", "gap"))
    is_scored, kept = chunk.kept | (chunk.tested & needs_tested), chunk.kept.copy()
    is_scored[-1] = True
    if is_scored.all():
        return problem.gap(chunk.thetas), is_scored, kept
    gaps = np.full(len(is_scored), np.nan)
    gaps[is_scored] = problem.gap(chunk.thetas[is_scored])
    is_thinned = chunk.sampled and problem.has_costly_gap
    if is_thinned and (more := milestones.doubtful(chunk.epochs, gaps, is_scored)).size:
        gaps[more], is_scored[more], kept[more] = problem.gap(chunk.thetas[more]), True, True
    return gaps, is_scored, kept


def _end_of_blowup(
    problem: Problem, chunk: Chunk, gaps: Array, is_scored: Mask, is_bounded: Mask
) -> int:
    """How many of a chunk's snapshots count. The one that blew up does, if it can be shown."""
    first = int(is_bounded.argmin())
    if np.isfinite(theta := chunk.thetas[first]).all() and not problem.is_feasible(theta[None])[0]:
        raise Unsuited(
            "This method stepped out of the objective's bounds. End each of its steps with "
            "objective.prox(theta, lr), or use optimizer=fista."
        )
    if abs(gaps[first]) * problem.loss_scale < _LARGEST_LOSS:
        return first + 1
    return int(np.flatnonzero(is_scored[:first]).max(initial=-1)) + 1


class _StopRule:
    """Compares each snapshot at which the rule is tested with the one before."""

    def __init__(self, problem: Problem, stop: str, tol: float, start: Array, gap: float) -> None:
        self.problem, self.stop, self.tol = problem, stop, tol
        self.recent, self.gap, self.measure = start[None], np.array([gap]), 0.0

    def first_met(self, thetas: Array, gaps: Array) -> int | None:
        """The index of the first of these snapshots that meets the rule."""
        if not len(thetas):
            return None
        sizes = measure(
            self.stop if self.tol else "gap",  # Without a tolerance, the cheapest measure will do.
            lambda: thetas - np.concatenate([self.recent[-1:], thetas[:-1]]),
            lambda: self.problem.shortest_subgradients(thetas),
            gaps - np.concatenate([self.gap, gaps[:-1]]),
            gaps,
        )
        met = sizes < (self.tol or -np.inf)
        last = int(met.argmax()) if met.any() else len(sizes) - 1
        self.recent = np.concatenate([self.recent, thetas[: last + 1][-_RECENT:]])[-_RECENT:]
        self.gap, self.measure = gaps[-1:], float(sizes[last])
        return last if met[last] else None

"""The point since which a run's gap has stayed below each level of accuracy.

Not every snapshot is scored. So the snapshots between the last point above a level and the next
point are set aside, and a search among them finds the crossing once the run is over.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import EPS, Array, Indices, Mask
from gdexp.engine.problem import Problem
from gdexp.engine.snapshots import COARSE_RATIO
from gdexp.settings import LEVELS

# Noise may lift a gap by this factor between two points. On one parameter, where it is at its
# worst, a gap exceeds three times the larger of two others in one case out of eight.
_NOISY_RISE = 3
_GUESSES = 8  # After so many interpolations, the search halves its interval.


class Milestone(NamedTuple):
    """What a run had taken when it reached a level."""

    steps: int
    epochs: float
    seconds: float


class Segment(NamedTuple):
    """Snapshots in order. The gap of one that has not been scored is NaN."""

    steps: Indices
    epochs: Array
    seconds: Array
    gaps: Array
    thetas: Array

    def copied(self, first: int, stop: int) -> "Segment":
        return Segment._make(column[first:stop].copy() for column in self)


class Milestones:
    def __init__(self, problem: Problem, start: Array, first_gap: float) -> None:
        has_optimum = problem.optimum is not None
        self._starts_there = has_optimum and problem.distance(start, start) == 0
        levels = LEVELS if has_optimum and not self._starts_there else ()
        self._gaps = {level: level * first_gap for level in levels}
        # The latest snapshot, and for each level that is held, those from its last point above on.
        zero = np.zeros(1)
        self._latest = Segment(np.zeros(1, int), zero, zero, np.array([first_gap]), start[None])
        self._crossings: dict[float, Segment] = {}

    def doubtful(self, epochs: Array, gaps: Array, is_scored: Mask) -> Indices:
        """The snapshots to score as well, since the points around them are not far below a level.

        They bring that part of a sampled curve back to the spacing of one that costs less.
        """
        scored = np.flatnonzero(is_scored)
        around, chosen = np.append(self._latest.gaps, gaps[scored]), []
        higher, bounds = np.maximum(around[1:], around[:-1]), np.append(-1, scored)
        levels = np.array(list(self._gaps.values()))[:, None]
        for i in np.flatnonzero(((levels / _NOISY_RISE < higher) & (higher <= levels)).any(axis=0)):
            low, high = epochs[bounds[i]] if i else self._latest.epochs[0], epochs[bounds[i + 1]]
            count = round(np.log(high / low) / np.log(COARSE_RATIO)) if low else 0
            chosen += [*np.searchsorted(epochs, np.geomspace(low or 1, high, count + 1)[1:-1])]
        return np.setdiff1d(np.array(chosen, np.int64), scored)

    def update(self, snapshots: Segment) -> None:
        """Take in the next snapshots, of which the last has been scored."""
        scored = np.flatnonzero(~np.isnan(snapshots.gaps))
        for level, gap in self._gaps.items():
            above = scored[snapshots.gaps[scored] > gap]
            if above.size and above[-1] == scored[-1]:
                self._crossings.pop(level, None)
            elif above.size:
                below = scored[scored > above[-1]][0]
                self._crossings[level] = snapshots.copied(above[-1], below + 1)
            elif level not in self._crossings:
                parts = zip(self._latest, snapshots.copied(0, scored[0] + 1), strict=True)
                self._crossings[level] = Segment._make(map(np.concatenate, parts))
        self._latest = snapshots.copied(scored[-1], scored[-1] + 1)

    def find(self, score: Callable[[Array], Array]) -> dict[float, Milestone]:
        """Where each level that is held was reached. The searches share each call of `score`."""
        if self._starts_there:
            return dict.fromkeys(LEVELS, Milestone(0, 0.0, 0.0))
        searches = {
            level: _Search(part, self._gaps[level]) for level, part in self._crossings.items()
        }
        while going := [search for search in searches.values() if search.high > search.low + 1]:
            places = [search.next_place() for search in going]
            thetas = [
                search.part.thetas[place] for search, place in zip(going, places, strict=True)
            ]
            for search, place, gap in zip(going, places, score(np.array(thetas)), strict=True):
                search.narrow(place, gap)
        return {level: searches[level].milestone for level in LEVELS if level in searches}


class _Search:
    """Closes in on a crossing, by false position on the logarithm of the gap.

    The snapshot at `low` is above `gap`, and that at `high` is not.
    """

    def __init__(self, part: Segment, gap: float) -> None:
        self.part, self.gap, self.tries = part, gap, 0
        self.low, self.high = 0, len(part.gaps) - 1
        # How much each end pulls the next guess away from itself. Anderson and Björck (1973).
        self._pull, self._moved = [self._excess(self.low), self._excess(self.high)], -1

    def _excess(self, place: int) -> float:
        """By what factor a snapshot's gap is above the level, as a logarithm."""
        return float(np.log(max(self.part.gaps[place] / self.gap, EPS)))

    def next_place(self) -> int:
        self.tries += 1
        if self.tries > _GUESSES:
            return (self.low + self.high) // 2
        low, high = self.part.epochs[[self.low, self.high]]
        guess = low + (high - low) * self._pull[0] / (self._pull[0] - self._pull[1] or 1.0)
        return int(np.clip(np.searchsorted(self.part.epochs, guess), self.low + 1, self.high - 1))

    def narrow(self, place: int, gap: float) -> None:
        self.part.gaps[place] = gap
        side, excess = int(gap <= self.gap), self._excess(place)
        if self._moved in (side, -1):  # The other end is stuck, so it must count for less.
            gain = 1 - excess / (self._pull[side] or 1.0)
            self._pull[1 - side] *= gain if gain > 0 else 0.5
        self._pull[side], self._moved = excess, side
        self.low, self.high = (self.low, place) if side else (place, self.high)

    @property
    def milestone(self) -> Milestone:
        """The first step below the gap, which may lie between the two snapshots."""
        part, ends = self.part, [self.low, self.high]
        steps, surplus = max(part.steps[self.high] - part.steps[self.low], 1), 0
        if steps > 1:
            above, below = self._excess(self.low), self._excess(self.high)
            surplus = min(int(steps * below / (below - above or -1.0)), steps - 1)
        epochs, seconds = (
            float(high - (high - low) * surplus / steps)
            for low, high in (part.epochs[ends], part.seconds[ends])
        )
        return Milestone(int(part.steps[self.high] - surplus), epochs, seconds)

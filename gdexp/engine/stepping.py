"""Calling a run's steps for one chunk, and timing them: alone, or in turns with other runs.

Runs that sample a large table in one order take turns over *stretches* of it that fit the cache.
One of them, the leader, is a stretch ahead and waits for main memory, as each would do alone. The
others find its rows in the cache. The lead goes round, so each run learns how much longer a row
takes from memory, and that wait is added to its time for the rows on which it followed.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from statistics import median

from gdexp.engine.lockstep import has_company, request
from gdexp.engine.objective import Objective
from gdexp.engine.snapshots import ENDLESS, Snapshots
from gdexp.engine.threads import cores, in_parallel, stop_if_cancelled
from gdexp.timing import Clock, Stopwatch

# Rough operations in one call of the steps, which keeps Ctrl-C from waiting longer than some
# hundredths of a second.
_MOST_OPERATIONS = 50_000_000
_STRETCH_OPERATIONS = 2**19  # Its rows take up to 4 MB.
_STRETCHES_IN_THE_LEAD = 4  # A change of the leader leaves a core idle for a moment.
_TIMINGS = 16  # The median over this many stretches tells what a row takes.


class Stepping:
    """Takes the steps of one run, and adds up their time."""

    def __init__(self, objective: Objective, clock: Clock) -> None:
        self.objective, self.watch = objective, Stopwatch(clock)
        self.failure: Exception | None = None
        # Seconds for each row in the latest stretches, and the rows that are yet to be charged.
        self.leading, self.following = deque[float](maxlen=_TIMINGS), deque[float](maxlen=_TIMINGS)
        self.followed_rows = 0

    def run_chunk(self, steps: Callable[[], bool], snapshots: Snapshots, samples: bool) -> None:
        """`steps` goes on until the pause that `snapshots` names, and says if the chunk is over."""
        self._steps, self._snapshots, self.is_done = steps, snapshots, False
        while not self.is_done:
            if samples and has_company():
                request(_take_turns, self)
            else:
                self.finish_chunk()

    def finish_chunk(self) -> None:
        problem, objective = self.objective.problem, self.objective
        rows = int(_MOST_OPERATIONS // problem.row_cost(objective.is_sampling)) + 1
        while not self.is_done:
            stop_if_cancelled()
            self._go(objective.work + rows, ENDLESS)

    def go_through(self, sampled_rows: int, leads: bool) -> None:
        """Step until so many rows have been sampled, and note how long they took."""
        rows, seconds = self.objective.sampled_rows, self.watch.seconds
        if self.is_done or rows >= sampled_rows:
            return
        self._go(ENDLESS, sampled_rows)
        if rows := self.objective.sampled_rows - rows:
            (self.leading if leads else self.following).append(
                (self.watch.seconds - seconds) / rows
            )
            self.followed_rows += 0 if leads else rows

    def _go(self, work: int, sampled_rows: int) -> None:
        self._snapshots.pause_work, self._snapshots.pause_rows = work, sampled_rows
        try:
            with self.watch:
                self.is_done = self._steps()
        except Exception as error:
            self.failure, self.is_done = error, True

    @property
    def memory_wait(self) -> float | None:
        """How much longer a row takes from main memory than from the cache, if that is known."""
        if not (self.leading and self.following):
            return None
        return max(median(self.leading) - median(self.following), 0.0)


def _take_turns(runs: list[Stepping]) -> list[None]:
    """Take the runs up to the nearest end of a chunk."""
    if len(runs) <= cores():  # Each has a core of its own, so turns would only make them wait.
        return in_parallel(Stepping.finish_chunk, runs)
    stretch = int(_STRETCH_OPERATIONS // runs[0].objective.problem.row_cost(True)) + 1
    goal = ENDLESS
    while behind := [run for run in runs if not run.is_done and run.objective.sampled_rows < goal]:
        stop_if_cancelled()
        index = min(run.objective.sampled_rows for run in behind) // stretch + 1
        turn = index // _STRETCHES_IN_THE_LEAD % len(behind)
        order, end = behind[turn:] + behind[:turn], min(index * stretch, goal)
        in_parallel(partial(_take_turn, order[0], end, min(end + stretch, goal)), order)
        goal = min((run.objective.sampled_rows for run in runs if run.is_done), default=ENDLESS)

    known = [wait for run in runs if (wait := run.memory_wait) is not None]
    for run in runs:  # One that has not led yet is taken to wait as long as the others.
        wait = median(known or [0.0]) if run.memory_wait is None else run.memory_wait
        run.watch.seconds += wait * run.followed_rows
        run.followed_rows = 0
    return [None] * len(runs)


def _take_turn(leader: Stepping, end: int, next_end: int, run: Stepping) -> None:
    run.go_through(end, leads=False)
    if run is leader:
        run.go_through(next_end, leads=True)

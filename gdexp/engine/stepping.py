"""Calling a run's steps for one chunk, and timing them.

On a large table, shuffled rows come slowly from all over main memory. So where several runs share
their order, the coming rows are packed side by side, a *stretch* at a time, and all the runs step
through the same pack.

A run's time must stay what it would take alone. So now and then one of them takes a stretch from
the table itself, before that has been packed, and learns how much longer a row takes from there.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count
from operator import call
from statistics import median

from gdexp.engine.lockstep import request
from gdexp.engine.objective import Objective
from gdexp.engine.packing import Pack, Packer
from gdexp.engine.snapshots import ENDLESS, Snapshots
from gdexp.engine.threads import in_parallel, stop_if_cancelled
from gdexp.grouping import grouped
from gdexp.timing import Clock, Stopwatch

# Rough operations in one call of the steps, which keeps Ctrl-C from waiting longer than some
# hundredths of a second.
_MOST_OPERATIONS = 50_000_000
_LEAST_COMPANY = 6  # Packing takes longer than one run's steps, and saves each about half of them.
_STRETCHES_BETWEEN_TIMINGS = 4
_FEWEST_TIMINGS, _TIMINGS = 5, 16  # The median over so many stretches tells what a row takes.


class ChunkRunner:
    """Takes the steps of one run, and adds up the time that they would take it alone."""

    def __init__(self, objective: Objective, clock: Clock, packer: Packer | None) -> None:
        self.objective, self.stopwatch, self.packer = objective, Stopwatch(clock), packer
        self.failure: Exception | None = None
        # The seconds for a row in the latest stretches that came from the table, and from packs.
        self.from_table = deque[float](maxlen=_TIMINGS)
        self.from_packs = deque[float](maxlen=_TIMINGS)
        self.uncharged_rows = 0  # They came from packs, and their wait is yet to be added.
        self._reads_packs = False
        self.timings = 0  # how many stretches have come from the table

    def run_chunk(self, steps: Callable[[], bool], snapshots: Snapshots, samples: bool) -> None:
        """`steps` goes on until the pause that `snapshots` names, and says if the chunk is over."""
        self._steps, self._snapshots, self.is_done = steps, snapshots, False
        if not samples:  # Each of its passes over the rows makes a request of its own.
            self.finish_chunk()
        while not self.is_done:
            request(_step_together, self)

    def finish_chunk(self) -> None:
        problem, objective = self.objective.problem, self.objective
        rows = int(_MOST_OPERATIONS // problem.row_cost(objective.is_sampling)) + 1
        if self._reads_packs:
            objective.read_from_table()
            self._reads_packs = False
        while not self.is_done:
            stop_if_cancelled()
            self._go(objective.work + rows, ENDLESS)

    def go_through(self, pack: Pack, then_unpacked: Pack | None = None) -> None:
        """Take the steps that begin in a pack's stretch, and perhaps in one that is not filled."""
        self._reads_packs = True
        if self._is_before_end_of(pack):
            self.objective.read_from(pack, is_filled=True)
            self.uncharged_rows += self._time_stretch(pack, self.from_packs)
        if then_unpacked and self._is_before_end_of(then_unpacked):
            self.objective.read_from(then_unpacked, is_filled=False)
            self._time_stretch(then_unpacked, self.from_table)
            self.timings += 1

    def _is_before_end_of(self, pack: Pack) -> bool:
        return not self.is_done and self.objective.sampled_rows < pack.stretch.stop

    def _time_stretch(self, pack: Pack, timings: deque[float]) -> int:
        """Step to the stretch's end, note the time for each row, and return how many there were."""
        rows, seconds = self.objective.sampled_rows, self.stopwatch.seconds
        self._go(ENDLESS, pack.stretch.stop)
        rows = self.objective.sampled_rows - rows
        timings.append((self.stopwatch.seconds - seconds) / max(rows, 1))
        return rows

    def _go(self, work: int, sampled_rows: int) -> None:
        self._snapshots.pause_work, self._snapshots.pause_rows = work, sampled_rows
        try:
            with self.stopwatch:
                self.is_done = self._steps()
        except Exception as error:
            self.failure, self.is_done = error, True

    @property
    def memory_wait(self) -> float:
        """How much longer a row takes from the table than from a pack."""
        return median(self.from_table) - median(self.from_packs or self.from_table)


def _step_together(runs: list[ChunkRunner]) -> list[None]:
    """Take sampling runs on, so that at least one of them ends its chunk."""
    for alike in grouped(runs, lambda run: run.packer and run.packer.order):
        if alike[0].packer and len(alike) >= _LEAST_COMPANY:
            _step_through_packs(alike)
            _charge_waits(alike)
        else:
            in_parallel(ChunkRunner.finish_chunk, alike)
    return [None] * len(runs)


def _step_through_packs(runs: list[ChunkRunner]) -> None:
    """Go up to the nearest end of a chunk. The packer for the largest batch serves them all."""
    packer = max((run.packer for run in runs if run.packer), key=lambda packer: packer.batch)
    for run in runs:  # They keep to it, so that only one packer takes memory.
        run.packer = packer
    coming = packer.pack_at(min(run.objective.sampled_rows for run in runs))
    in_parallel(call, coming.fillers)
    for turn in count():
        stop_if_cancelled()
        pack, coming = coming, packer.pack_at(coming.stretch.stop)
        if turn % _STRETCHES_BETWEEN_TIMINGS:
            in_parallel(call, [*(partial(run.go_through, pack) for run in runs), *coming.fillers])
        else:
            timed, *others = sorted(runs, key=lambda run: run.timings)
            ahead = partial(timed.go_through, pack, coming)
            in_parallel(call, [ahead, *(partial(run.go_through, pack) for run in others)])
            in_parallel(call, coming.fillers)
        if any(run.is_done and run.objective.sampled_rows <= pack.stretch.stop for run in runs):
            return


def _charge_waits(runs: list[ChunkRunner]) -> None:
    """A run that has hardly been timed on the table is taken to wait as long as the others."""
    usual = median([run.memory_wait for run in runs if run.from_table] or [0.0])
    for run in runs:
        wait = run.memory_wait if len(run.from_table) >= _FEWEST_TIMINGS else usual
        run.stopwatch.seconds += max(wait, 0.0) * run.uncharged_rows
        run.uncharged_rows = 0

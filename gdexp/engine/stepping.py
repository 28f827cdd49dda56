"""Calling a run's steps for one chunk, and timing them.

On a large table, shuffled rows come slowly from all over main memory. So the coming rows are first
packed side by side, a *stretch* at a time, while the steps go through the stretch before. That
gives a lone run a use for a second core, and the runs of a sweep all step through the same pack.
"""

from collections.abc import Callable
from functools import partial
from operator import call

from gdexp.engine.lockstep import request
from gdexp.engine.objective import Objective
from gdexp.engine.packing import Pack, Packer
from gdexp.engine.snapshots import ENDLESS, Snapshots
from gdexp.engine.threads import cores, in_parallel, stop_if_cancelled
from gdexp.grouping import grouped
from gdexp.timing import Clock, Stopwatch

# Rough operations in one call of the steps, which keeps Ctrl-C from waiting longer than some
# hundredths of a second.
_MOST_OPERATIONS = 50_000_000


class Stepping:
    """Takes the steps of one run, and adds up the time that they would take it alone."""

    def __init__(self, objective: Objective, clock: Clock, packer: Packer | None) -> None:
        self.objective, self.watch, self.packer = objective, Stopwatch(clock), packer
        self.failure: Exception | None = None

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
        while not self.is_done:
            stop_if_cancelled()
            self._go(objective.work + rows, ENDLESS)

    def go_through(self, pack: Pack) -> None:
        """Take the steps that begin in a pack's stretch."""
        rows, before = self.objective.sampled_rows, self.watch.seconds
        if self.is_done or rows >= pack.stretch.stop:
            return
        self.objective.read_from(pack)
        self._go(ENDLESS, pack.stretch.stop)
        # Alone, it would have to pack these rows itself, with the help of the other cores.
        own, share = self.watch.seconds - before, (self.objective.sampled_rows - rows) / len(pack.y)
        self.watch.seconds = before + max(own, (own + share * pack.seconds) / cores())

    def _go(self, work: int, sampled_rows: int) -> None:
        self._snapshots.pause_work, self._snapshots.pause_rows = work, sampled_rows
        try:
            with self.watch:
                self.is_done = self._steps()
        except Exception as error:
            self.failure, self.is_done = error, True


def _step_together(runs: list[Stepping]) -> list[None]:
    """Take sampling runs on, so that at least one of them ends its chunk."""
    for alike in grouped(runs, lambda run: run.packer and run.packer.order):
        if alike[0].packer:
            _step_through_packs(alike)
        else:
            in_parallel(Stepping.finish_chunk, alike)
    return [None] * len(runs)


def _step_through_packs(runs: list[Stepping]) -> None:
    """Go up to the nearest end of a chunk. The packer for the largest batch serves them all."""
    packer = max((run.packer for run in runs if run.packer), key=lambda packer: packer.batch)
    coming, goal = packer.pack_at(min(run.objective.sampled_rows for run in runs)), ENDLESS
    in_parallel(call, coming.fillers)
    while coming.stretch.start < goal:
        stop_if_cancelled()
        pack, coming = coming, packer.pack_at(coming.stretch.stop)
        in_parallel(call, [*(partial(run.go_through, pack) for run in runs), *coming.fillers])
        goal = min((run.objective.sampled_rows for run in runs if run.is_done), default=ENDLESS)

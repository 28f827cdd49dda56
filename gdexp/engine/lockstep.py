"""Taking several runs through a large table together, so that its rows are read once for all.

A method is written for one run, and stays so. Each run has a thread, in which its descent goes on
as if it were alone. When it needs the rows, it makes a `request` and waits. Once all the runs wait,
the last to arrive serves their requests in one pass, on all cores.

Whatever serves a request must give each run the bits that it would get alone.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from threading import Lock, local
from typing import Any, TypeVar

from gdexp.engine.problem import Problem
from gdexp.engine.threads import cancellation, cores, stop_if_cancelled, thread_pool
from gdexp.grouping import grouped

Task = TypeVar("Task")
Value = TypeVar("Value")

_MOST_RUNS = 32  # Beyond this many, reading the rows is too small a part of the work to matter.
# The runs that go together may hold this many numbers, or this share of the table's if it is more.
_LEAST_ROOM, _ROOM_SHARE = 2**24, 0.75
_SNAPSHOT_NUMBERS = 2**19  # A run holds about so many in snapshots of a short θ,
_VECTORS = 64  # and this many vectors of θ's size, in its state and in snapshots of a long one.
_BRIEF_SECONDS = 0.01  # A run that ends within this time has no other started beside it.
_this_thread = local()


def together(
    problem: Problem, tasks: Sequence[Callable[[], Value]], workers: int | None = None
) -> list[Value]:
    """Carry out tasks that each run a descent on the problem, and return their results in order.

    On a large table, the first descent of each task goes in step with those of the others. That
    pays if they all take full batches, or all sample rows in one order. Otherwise the tasks are
    just spread over `workers` threads, or over the cores.
    """
    workers = workers or cores()
    if not problem.is_large or workers == 1 or len(tasks) == 1:
        return side_by_side(tasks, workers)
    waves = math.ceil(len(tasks) / _most_runs(problem))
    size, results = math.ceil(len(tasks) / waves), []
    for first in range(0, len(tasks), size):
        wave = tasks[first : first + size]
        results += _on_threads(wave, len(wave), _Lockstep(len(wave)))
    return results


def side_by_side(tasks: Sequence[Callable[[], Value]], workers: int | None = None) -> list[Value]:
    """Carry out tasks that share nothing, a few at a time, and return their results in order."""
    if len(tasks) == 1 or workers == 1:
        return [task() for task in tasks]
    return _on_threads(tasks, workers or cores(), None)


def _most_runs(problem: Problem) -> int:
    """How many runs fit into memory at once. SAGA, for one, stores a number for each score."""
    scores = problem.count * problem.coordinates.outputs
    each = scores + _VECTORS * problem.size + _SNAPSHOT_NUMBERS
    room = max(_LEAST_ROOM, _ROOM_SHARE * problem.stored_numbers)
    return max(cores(), min(int(room // each), _MOST_RUNS))


def _on_threads(
    tasks: Sequence[Callable[[], Value]], threads: int, lockstep: "_Lockstep | None"
) -> list[Value]:
    def carry_out(task: Callable[[], Value]) -> Value:
        _this_thread.awaited_by = lockstep
        try:
            stop_if_cancelled()
            return task()
        finally:
            _leave()

    started = []
    with thread_pool(threads) as pool, cancellation() as cancellable:
        try:
            for task in tasks:
                started.append(pool.submit(cancellable(partial(carry_out, task))))
                if not lockstep:  # Brief runs are mostly Python, and two only fight over it.
                    wait(started[-1:], timeout=_BRIEF_SECONDS)
        finally:  # After Ctrl-C, the runs must not wait for those that were never started.
            if lockstep:
                lockstep.leave(len(tasks) - len(started))
        return [future.result() for future in started]


def has_company() -> bool:
    """Whether this thread's next descent goes in step with others."""
    return getattr(_this_thread, "awaited_by", None) is not None


@contextmanager
def in_lockstep() -> Iterator[None]:
    """Hold a descent, whose requests are served together with those of its company.

    Only here may a thread wait for the others. Elsewhere it could hold a lock that they need.
    """
    _this_thread.in_lockstep = has_company()
    try:
        yield
    finally:
        _leave()


def _leave() -> None:
    lockstep = getattr(_this_thread, "awaited_by", None)
    _this_thread.awaited_by, _this_thread.in_lockstep = None, False
    if lockstep:
        lockstep.leave()


def request(serve: Callable[[list[Task]], list[Value]], task: Task, urgent: bool = False) -> Value:
    """Return what `serve` gives for this task, in a list with the other runs' tasks for it.

    While there are `urgent` requests, the others wait. That keeps the runs at the same step when
    only some of them stop to be scored.
    """
    if not getattr(_this_thread, "in_lockstep", False):
        return serve([task])[0]
    own = _Request(serve, task, urgent)
    _this_thread.awaited_by.wait_for(own)
    if own.error:
        raise own.error
    return own.result  # type: ignore[no-any-return]


@dataclass
class _Request:
    serve: Callable[[list[Any]], list[Any]]
    task: Any
    urgent: bool
    result: Any = None
    error: BaseException | None = None
    pending: Any = field(default_factory=Lock)  # It is held until the request has been served.


class _Lockstep:
    """The runs that still descend, and the requests of those among them that wait."""

    def __init__(self, runs: int) -> None:
        self._runs, self._waiting, self._lock = runs, list[_Request](), Lock()

    def wait_for(self, own: _Request) -> None:
        own.pending.acquire()
        with self._lock:
            self._waiting.append(own)
            due = self._take_due()
        _answer(due)
        own.pending.acquire()

    def leave(self, runs: int = 1) -> None:
        with self._lock:
            self._runs -= runs
            due = self._take_due()
        _answer(due)

    def _take_due(self) -> list[_Request]:
        if len(self._waiting) < self._runs:
            return []
        urgency = any(waiting.urgent for waiting in self._waiting)
        due = [waiting for waiting in self._waiting if waiting.urgent == urgency]
        self._waiting = [waiting for waiting in self._waiting if waiting.urgent != urgency]
        return due


def _answer(requests: list[_Request]) -> None:
    for alike in grouped(requests, lambda waiting: waiting.serve):
        _serve(alike)
    for waiting in requests:
        waiting.pending.release()


def _serve(requests: list[_Request]) -> None:
    """A user's loss may raise an error at one run's θ. Serving each alone shows whose it is."""
    try:
        results = requests[0].serve([waiting.task for waiting in requests])
        for waiting, result in zip(requests, results, strict=True):
            waiting.result = result
    except BaseException as error:
        if len(requests) == 1:
            requests[0].error = error
        else:
            for waiting in requests:
                _serve([waiting])

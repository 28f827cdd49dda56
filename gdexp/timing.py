"""Timing a method fairly: with the shared work that it relies on, and without compiling."""

import sys
import time
from collections.abc import Callable
from threading import RLock, local
from typing import Any, Generic, TypeVar, cast

Value = TypeVar("Value")
Clock = Callable[[], float]

# Runs share the cores, so a thread's own processor time is fairer than the time on the wall.
# Windows counts it too coarsely, so there the wall clock is used.
thread_clock: Clock = time.perf_counter if sys.platform == "win32" else time.thread_time
_running = local()


class Stopwatch:
    """Times a block, leaving out the blocks that are timed inside it on the same thread."""

    def __init__(self, clock: Clock = time.perf_counter) -> None:
        self.clock, self.seconds = clock, 0.0
        self.shared: dict[object, float] = {}  # the seconds of each `once` that the block used

    @property
    def total(self) -> float:
        """The block's own seconds, plus those of the shared work that it used."""
        return self.seconds + sum(self.shared.values())

    @property
    def so_far(self) -> float:
        """The seconds until now, for use inside the block."""
        return self.seconds + self.clock()

    def __enter__(self) -> "Stopwatch":
        self._outer: Stopwatch | None = getattr(_running, "watch", None)
        self._hand_over(self._outer, self)
        return self

    def __exit__(self, *error: object) -> None:
        self._hand_over(self, self._outer)

    @staticmethod
    def _hand_over(stopping: "Stopwatch | None", starting: "Stopwatch | None") -> None:
        if stopping:
            stopping.seconds += stopping.clock()
        if starting:
            starting.seconds -= starting.clock()
        _running.watch = starting


def charge(seconds: float) -> None:
    """Add the time of work that was done elsewhere to the block that is being timed, if any."""
    if watch := getattr(_running, "watch", None):
        watch.seconds += seconds


class Shared:
    """Holds work that the runs of a sweep share."""

    def __init__(self) -> None:
        self.lock = RLock()
        self.results: dict[object, tuple[Any, dict[object, float]]] = {}
        self._named: dict[str, tuple[RLock, list[Any]]] = {}

    def remembered(self, name: str, compute: Callable[[], Value]) -> Value:
        """Compute a value once under this name, for work that only some runs need.

        Unlike a `once`, it has a lock of its own, so it holds no other runs up, and its time is not
        added to the runs that use it later.
        """
        lock, found = self._named.setdefault(name, (RLock(), []))
        with lock:
            if not found:
                found.append(compute())
        return cast(Value, found[0])


class once(Generic[Value]):
    """A cached property of a `Shared`.

    The first thread to ask computes it. Its time is added to every run that asks, so that a run's
    time does not depend on its place in the sweep.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute = compute

    def __get__(self, holder: Shared, owner: type) -> Value:
        if self not in holder.results:
            with Stopwatch(), holder.lock:  # Waiting for another thread is not charged.
                if self not in holder.results:
                    with Stopwatch() as watch:
                        value = self.compute(holder)
                    holder.results[self] = value, watch.shared | {self: watch.seconds}
        value, seconds = holder.results[self]
        if asking := getattr(_running, "watch", None):
            asking.shared |= seconds
        return cast(Value, value)

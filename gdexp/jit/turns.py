"""Numba serves one thread at a time. Brief work need not wait for a whole kernel to compile."""

from collections import deque
from collections.abc import Callable
from threading import Event, RLock
from typing import Any

from numba.core import event

COMPILING = RLock()
BRIEF_SECONDS = 0.05  # Loading a kernel takes less than this, and compiling one takes more.
_errands: deque[tuple[Callable[[], None], Event]] = deque()


def squeeze_in(errand: Callable[[], None]) -> None:
    """Do this under the lock. A thread that is compiling does it before its next function."""
    _errands.append((errand, done := Event()))
    while not done.is_set():
        if COMPILING.acquire(blocking=False):
            try:
                _run_errands()
            finally:
                COMPILING.release()
        else:
            done.wait(BRIEF_SECONDS / 10)


def _run_errands() -> None:
    while _errands:
        errand, done = _errands.popleft()
        try:
            errand()
        finally:
            done.set()


class RunsErrands(event.Listener):  # type: ignore[misc]
    """The thread that holds the lock installs this for Numba's `numba:compile` events."""

    def on_start(self, happening: Any) -> None:
        _run_errands()

    def on_end(self, happening: Any) -> None:
        _run_errands()

"""A second writer for large sweeps. MLflow's client is bound by Python, so threads do not help."""

import gc
import os
import pickle
import subprocess
import sys
from collections import deque
from concurrent.futures import Future
from threading import Thread
from typing import Any

from gdexp.tracking.location import Location
from gdexp.tracking.sqlite import sync_less
from gdexp.tracking.store import Store, Stored
from gdexp.workflows.child import Child, messages

_BACKLOG = 3  # Enough to keep it busy while the main process writes a run of its own.


class Scribe:
    """It takes a run only when it is ready for one. Whatever it fails at comes back as None."""

    def __init__(self, location: Location, experiment: str) -> None:
        self._child = Child(__spec__.name, subprocess.DEVNULL)
        self._child.send((location, experiment))
        self._ready = False
        self._answers: deque[Future[Stored | None]] = deque()
        self._listener = Thread(target=self._listen, daemon=True)
        self._listener.start()

    def offer(self, arguments: tuple[Any, ...]) -> Future[Stored | None] | None:
        """Hand over the arguments of `Store.record`."""
        if not self._ready or len(self._answers) >= _BACKLOG:
            return None
        self._answers.append(answer := Future[Stored | None]())
        self._child.send(arguments)
        return answer

    def stop(self, patience: float) -> None:
        self._child.stop(patience if self._answers else 0)
        self._listener.join()
        while self._answers:
            self._answers.popleft().set_result(None)

    def _listen(self) -> None:
        for stored in messages(self._child.output):
            if self._ready:
                self._answers.popleft().set_result(stored)
            self._ready = True
        self._ready = False


def main() -> None:
    gc.set_threshold(100_000, 1000)
    # MLflow imports these if it can, and writing a run needs none of them.
    sys.modules.update(dict.fromkeys(("pandas", "scipy", "pygments")))  # type: ignore[arg-type]
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    orders = messages(sys.stdin.buffer)
    location, experiment = next(orders)
    store = Store(location, create=True)
    store.use_experiment(experiment, create=True)
    replies.write(pickle.dumps(None))
    for turn, arguments in enumerate(orders):
        if turn == 0 and location.database:
            sync_less(location.database)
        replies.write(pickle.dumps(store.record(*arguments)))
    os._exit(0)  # Tearing MLflow down would keep the command waiting.


if __name__ == "__main__":
    main()

"""Starting a worker process and collecting its results.

Computing in a process of its own overlaps with MLflow's start and with its writing, both of
which hold the interpreter. It also means that a run can always be stopped, and can never take
the record down with it.
"""

import atexit
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gdexp.config.plugins import import_path
from gdexp.runner.child import Child, start_worker
from gdexp.runner.cluster import cancel
from gdexp.runner.jobs import Job, in_working_order
from gdexp.runner.worker import POOL_BROKE, PROGRESS, UNRECOVERABLE
from gdexp.settings import Config
from gdexp.store.files import write_result
from gdexp.store.provenance import code_digest, plugin_targets
from gdexp.views.terminal.progress import Progress

if TYPE_CHECKING:
    from gdexp.config.planner import Launch

_POLL_SECONDS = 0.02
_LARGEST_BATCH = 250  # runs; a batch holds the store's write lock
_spares: list[tuple[str, Child]] = []  # idle workers, each with the digest of its code


class Dispatcher:
    def __init__(
        self,
        pending: Path,
        progress: Progress,
        configs: list[Config],
        workers: int | None = None,
        launch: "Launch | None" = None,
    ) -> None:
        self._plain = not (launch or any(map(plugin_targets, configs)))
        self._code, self._reusable = code_digest((), pending), False
        self.pending, self.progress, self.workers, self.launch = pending, progress, workers, launch
        self._child: Child | None = None
        self._ordered: list[Job] = []
        self._last_line = ""

    def __enter__(self) -> "Dispatcher":
        return self

    def __exit__(self, kind: type | None, *error: object) -> None:
        if self._child and self._reusable and not kind:
            _spares.append((self._code, self._child))
            self._child = None
        self._stop()
        if kind and self.launch:
            cancel(self.pending.parent)

    def start(self, warm_up: Job | None = None) -> None:
        self._child = _worker(self._code, fresh=not self._plain)
        self._child.on_line = self._show_line
        if warm_up and not self.launch:
            self._child.send(warm_up)

    def order(self, jobs: list[Job]) -> None:
        """Set the worker going."""
        self._ordered = in_working_order(jobs)
        if child := self._child:
            folders = [] if self._plain else import_path()
            child.send((self._ordered, self.pending, self.workers, self.launch, folders))

    def results(self, jobs: list[Job]) -> Iterator[list[tuple[Job, Path]]]:
        """Each job with the folder of its result, in batches of those that have just finished."""
        waiting = {job.key: job for job in jobs}
        if not self._ordered:
            yield from self._arrivals(waiting)
        while waiting:
            if self._child is None:
                self.start()
            if not self._ordered:
                self.order(list(waiting.values()))
            assert self._child
            while (status := self._child.process.poll()) is None and waiting:
                yield from self._arrivals(waiting)
                if waiting:
                    time.sleep(_POLL_SECONDS)
            yield from self._arrivals(waiting)
            self._reusable = self._plain and not waiting and status is None
            if waiting:
                self._stop()
                self._blame([job for job in self._ordered if job.key in waiting], status)
                yield from self._arrivals(waiting)
                self.workers, self._ordered = 1, []

    def _blame(self, unfinished: list[Job], status: int | None) -> None:
        """After a crash. Only when runs go one at a time is it known which of them caused it."""
        if self.launch:
            cancel(self.pending.parent)
        if status == POOL_BROKE:  # One death takes a whole pool down, so go on without it.
            self.launch = None
            return
        if status == UNRECOVERABLE or self.launch:
            failure = f"The {'launcher' if self.launch else 'worker'} stopped: {self._last_line}"
        else:
            failure = (
                f"The run killed its process (status {status}); it may have run out of memory."
            )
            unfinished = unfinished[:1] if self.workers == 1 else []
        for job in unfinished:
            write_result(self.pending / job.key, {"failure": failure})

    def _arrivals(self, waiting: dict[str, Job]) -> Iterator[list[tuple[Job, Path]]]:
        keys = sorted(waiting.keys() & os.listdir(self.pending))  # noqa: PTH208
        for start in range(0, len(keys), _LARGEST_BATCH):
            batch = keys[start : start + _LARGEST_BATCH]
            yield [(waiting.pop(key), self.pending / key) for key in batch]
            self.progress.advance(len(batch))

    def _show_line(self, line: str) -> None:
        message, _, status = line.partition(PROGRESS)
        if status:
            self.progress.detail(status)
        if message:
            self._last_line = message
            self.progress.say(message)

    def _stop(self) -> None:
        if child := self._child:
            self._child = None
            child.stop()


def _worker(code: str, fresh: bool) -> Child:
    """One that has run only this same gdexp serves again, which spares a notebook its start."""
    with suppress(IndexError):
        while not fresh:
            its_code, spare = _spares.pop()
            if its_code == code and spare.process.poll() is None:
                return spare
            spare.stop()
    return start_worker()


@atexit.register
def _stop_spares() -> None:
    for _, spare in _spares:
        spare.stop()

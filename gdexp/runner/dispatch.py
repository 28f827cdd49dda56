"""Starting a worker process and collecting its results.

Computing in a process of its own overlaps with MLflow's start and with its writing, both of
which hold the interpreter. It also means that a run can always be stopped, and can never take
the record down with it.
"""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from gdexp.config.plugins import import_path
from gdexp.runner.child import Child, keep_idle, take_worker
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
_LARGEST_BATCH = 250  # runs. Other writers must wait while a batch goes into the store.


class Dispatcher:
    """Gives a sweep's jobs to a worker, and starts another if that one dies."""

    def __init__(
        self,
        pending: Path,
        progress: Progress,
        configs: list[Config],
        workers: int | None = None,
        launch: "Launch | None" = None,
    ) -> None:
        # A user's code or a launcher leaves its state in a worker, which then serves only once.
        self._runs_only_gdexp = not (launch or any(map(plugin_targets, configs)))
        self._code, self._reusable = code_digest((), pending), False
        self.pending, self.progress, self.workers, self.launch = pending, progress, workers, launch
        self._child: Child | None = None
        self._ordered: list[Job] = []
        self._last_line = ""

    def __enter__(self) -> "Dispatcher":
        return self

    def __exit__(self, kind: type | None, *error: object) -> None:
        self._reusable &= not kind
        self.close_order()
        if kind and self.launch:
            cancel(self.pending.parent)

    def close_order(self) -> None:
        """Let the worker go. Any further jobs make a new order."""
        if self._child and self._reusable:
            keep_idle(self._child, self._code)
            self._child = None
        self._stop()
        self._ordered, self._reusable = [], False

    def start(self, warm_up: Job | None = None) -> None:
        """Start a worker. It loads and compiles what `warm_up` needs while it waits for jobs."""
        self._child = take_worker(self._code, must_be_unused=not self._runs_only_gdexp)
        self._child.on_line = self._show_line
        if warm_up and not self.launch:
            self._child.send(warm_up)

    def order(self, jobs: list[Job]) -> None:
        """Send the jobs to the worker, which starts on them at once."""
        self._ordered = in_working_order(jobs)
        if child := self._child:
            folders = [] if self._runs_only_gdexp else import_path()
            child.send((self._ordered, self.pending, self.workers, self.launch, folders))

    def results(self, jobs: list[Job]) -> Iterator[list[tuple[Job, Path]]]:
        """Yield the jobs that have just finished, in batches, each with its result's folder."""
        waiting = {job.key: job for job in jobs}
        if not self._ordered:
            yield from self._finished_batches(waiting)
        while waiting:
            if self._child is None:
                self.start()
            if not self._ordered:
                self.order(list(waiting.values()))
            assert self._child
            while (status := self._child.process.poll()) is None and waiting:
                yield from self._finished_batches(waiting)
                if waiting:
                    time.sleep(_POLL_SECONDS)
            yield from self._finished_batches(waiting)
            self._reusable = self._runs_only_gdexp and not waiting and status is None
            if waiting:
                self._stop()
                self._fail_culprits([job for job in self._ordered if job.key in waiting], status)
                yield from self._finished_batches(waiting)
                self.workers, self._ordered = 1, []

    def _fail_culprits(self, unfinished: list[Job], status: int | None) -> None:
        """After the worker has died, fail the jobs that must not be tried again.

        The run that caused a crash is known only if runs went one at a time. Otherwise none is
        failed, and the caller repeats them with one thread.
        """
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

    def _finished_batches(self, waiting: dict[str, Job]) -> Iterator[list[tuple[Job, Path]]]:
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

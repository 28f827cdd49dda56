"""Moving results from the sweep's folder into the store, without ever losing one."""

import shutil
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gdexp.tracking.connection import StoreError
from gdexp.tracking.files import read_result
from gdexp.tracking.sqlite import write_ahead
from gdexp.tracking.store import Store, Stored
from gdexp.tracking.sweeps import Entry
from gdexp.workflows.jobs import Job
from gdexp.workflows.scribe import Scribe

_LAST_RUNS_SECONDS = 60


@dataclass(frozen=True)
class Task:
    entry: Entry
    job: Job
    tags: dict[str, str]


class Recorder:
    """If the store fails, the results stay in their folders and `outage` says why."""

    def __init__(self, store: Store, scribe: Scribe | None) -> None:
        self.store, self.scribe = store, scribe
        self.outage: StoreError | None = None
        self._handed: deque[tuple[Future[Stored | None], Task, Path, tuple[Any, ...]]] = deque()

    def record(self, results: Iterable[tuple[Task, Path]]) -> None:
        with ExitStack() as stack:
            if self.scribe:
                stack.enter_context(write_ahead(self.store.location.database))
                stack.callback(self.scribe.stop, 0.3)
            for task, folder in results:
                self._take(task, folder)
                self._collect()
            if self.scribe:
                self.scribe.stop(_LAST_RUNS_SECONDS)
                self._collect()

    def _take(self, task: Task, folder: Path) -> None:
        entry, (record, artifacts) = task.entry, read_result(folder)
        if "failure" in record:
            entry.fail(record["failure"])
            _remove(folder)
            return
        entry.metrics, entry.tags = record["metrics"], record["tags"]
        arguments = entry.name, task.job.config, task.tags, record, artifacts
        if self.scribe and not self.outage and (answer := self.scribe.offer(arguments)):
            self._handed.append((answer, task, folder, arguments))
        else:
            self._finish(None, task, folder, arguments)

    def _collect(self) -> None:
        while self._handed and self._handed[0][0].done():
            answer, task, folder, arguments = self._handed.popleft()
            self._finish(answer.result(), task, folder, arguments)

    def _finish(
        self, stored: Stored | None, task: Task, folder: Path, arguments: tuple[Any, ...]
    ) -> None:
        if not stored and not self.outage:
            try:
                stored = self.store.record(*arguments)
            except StoreError as error:
                self.outage = error
        if stored:
            task.entry.take(stored)
            _remove(folder)


def _remove(folder: Path) -> None:
    """Renamed first, so that a kill cannot leave half a result under its key."""
    shutil.rmtree(folder.rename(folder.with_name(f".{folder.name}")))

"""Moving results from the sweep's folder into the store, without ever losing one."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gdexp.errors import StoreError
from gdexp.ranking.record import Run
from gdexp.runner.jobs import Job
from gdexp.store.files import read_result, remove_result
from gdexp.store.new_run import NewRun
from gdexp.store.store import Store


@dataclass(frozen=True)
class Task:
    """A run of the sweep, with the job that computes it and the tags to record it with."""

    entry: Run
    job: Job
    tags: dict[str, str]


def record_all(store: Store, batches: Iterable[list[tuple[Task, Path]]]) -> StoreError | None:
    """Record each batch. If the store fails, keep the results' folders and return the error."""
    outage = None
    for batch in batches:
        ready = [(task, folder, run) for task, folder in batch if (run := _read(task, folder))]
        if outage:
            continue
        try:
            stored = store.record([run for _, _, run in ready])
            for (task, folder, _), run_in_store in zip(ready, stored, strict=True):
                task.entry.take(run_in_store)
                remove_result(folder)
        except StoreError as error:
            outage = error
    return outage


def _read(task: Task, folder: Path) -> NewRun | None:
    """Put a result into its entry. A run that failed has nothing to record."""
    entry, (record, artifacts) = task.entry, read_result(folder)
    entry.screen_wordings = record.get("screen_wordings", {})
    if "failure" in record:
        entry.fail(record["failure"], record.get("skipped", False))
        remove_result(folder)
        return None
    entry.metrics, entry.tags = record["metrics"], record["tags"]
    return NewRun.of(entry.name, task.job.config, task.tags, record, artifacts)

"""Writing runs to MLflow and finding them again."""

import math
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from gdexp.errors import GdexpError
from gdexp.grouping import grouped
from gdexp.ranking.record import Run, Stored
from gdexp.store import embedded, tables
from gdexp.store.connection import connect, explaining, in_background
from gdexp.store.files import THETA
from gdexp.store.location import Location
from gdexp.store.new_run import INPUT_TAG, DatasetInput, NewRun

if TYPE_CHECKING:
    from mlflow import MlflowClient

_PAGE = 5000  # runs in one answer. SQLite takes at most 32,766 values in a query.
_IDS_PER_QUERY = 500  # This keeps a filter short enough for MLflow's parser.
_MOST_EXPERIMENTS = 50_000  # MLflow returns no more than this at once.
_DISCARD_SECONDS = 0.5  # Cleaning up must not hold up Ctrl-C, or hang on a dead server.
_ABANDONED_AFTER_MS = 3_600_000  # Recording a run takes a fraction of a second.
# MLflow's column for a run's folder holds 200 characters, which only SQLite does not enforce.
_LONGEST_LOCATION = 200 - len(f"/{'0' * 32}/artifacts")


class Store:
    """The runs of an MLflow store.

    Importing MLflow takes longer than a small sweep, so gdexp's own SQLite store is read and
    written directly, and the client is connected only if it turns out to be needed.
    """

    def __init__(self, location: Location, create: bool = False) -> None:
        self.location, self._create = location, create

    @cached_property
    def client(self) -> "MlflowClient":
        return connect(self.location, self._create)

    @cached_property
    def _downloads(self) -> Path:
        folder = tempfile.mkdtemp()
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    def use_experiment(self, name: str, create: bool = False) -> None:
        if (ready := embedded.ready_experiment(self.location, name)) is not None:
            self.experiment_id, self._writes_files, self.reads_tables = str(ready), True, True
            return
        client = self.client
        from mlflow.exceptions import MlflowException

        with explaining(self.location):
            found = client.get_experiment_by_name(name)
            if found is None and create:
                own = not self.location.is_server
                where = self.location.artifacts_uri if own else None
                self._check_room(where, "Launch from a folder with a shorter path")
                try:
                    tags = {tables.BESIDE_STORE: str(own).lower()}
                    client.create_experiment(name, where, tags)
                except MlflowException as error:  # Another command may have got there first.
                    if error.error_code != "RESOURCE_ALREADY_EXISTS":
                        raise
                found = client.get_experiment_by_name(name)
        if found is None:
            raise GdexpError(f"{self.location} has no experiment {name}. Check tracking.uri.")
        if found.lifecycle_stage != "active":
            raise GdexpError(
                f"The experiment {name} was deleted in MLflow. Choose another tracking.experiment, "
                f"or restore it: mlflow experiments restore -x {found.experiment_id}, with "
                "MLFLOW_TRACKING_URI set to this store."
            )
        if create and not self.location.is_server:
            self._check_room(found.artifact_location, "Choose another tracking.experiment")
        self.experiment_id = str(found.experiment_id)
        # Colleagues who share a database share the folder that the experiment names.
        here = self.location.artifacts_uri, self.location.artifacts.as_uri()
        own = found.tags.get(tables.BESIDE_STORE) == "true"
        self._writes_files = own and unquote(found.artifact_location) in map(unquote, here)
        # The client of a command that only reads may have opened a private copy of the store.
        self.reads_tables = create and self.takes_batches

    def _check_room(self, artifact_location: str | None, remedy: str) -> None:
        length = len(artifact_location or "")
        if length > _LONGEST_LOCATION and not self.location.database:
            raise GdexpError(
                f"The runs' files would go to {artifact_location}. That has {length} characters, "
                f"and MLflow's tables in {self.location} have room for {_LONGEST_LOCATION}. "
                f"{remedy}, or name a server in front of the database in tracking.uri."
            )

    @cached_property
    def takes_batches(self) -> bool:
        """Whether runs can be inserted straight into SQLite, many in one transaction."""
        if not (self.location.database and self._writes_files):
            return False
        with self._reading() as db:
            return tables.are_as_tested(db)

    @contextmanager
    def _reading(self) -> Iterator[tables.Database]:
        """The SQLite file, as it is at one moment."""
        assert self.location.database
        with explaining(self.location), embedded.opened(self.location.database) as db:
            db.execute("BEGIN")
            yield db

    def record(self, runs: list[NewRun]) -> Iterator[Stored]:
        """Write the runs, and yield each once it is whole in the store."""
        run_ids: Iterable[str] = map(self._through_client, runs)
        if runs and self.takes_batches:
            with explaining(self.location):
                run_ids = embedded.add_runs(self.location, int(self.experiment_id), runs)
        for run_id, run in zip(run_ids, runs, strict=True):
            yield Stored(run_id, run.metrics, run.tags)

    def _through_client(self, run: NewRun) -> str:
        """Write one run with MLflow's client. It counts only once it is marked as finished."""
        from mlflow.entities import Metric, Param

        now = int(time.time() * 1000)
        params = [Param(key, value) for key, value in run.params.items()]
        metrics = [
            Metric(key, value, now, step)
            for key, points in run.series.items()
            for step, value in points
        ]
        with explaining(self.location):
            name = run.tags["mlflow.runName"]
            run_id = self.client.create_run(self.experiment_id, now, run.tags, name).info.run_id
            try:
                self.client.log_batch(run_id, metrics, params, synchronous=True)
                if run.dataset:
                    self._log_dataset(run_id, run.dataset)
                if self._writes_files:
                    run.copy_files(self.location.artifacts_of(run_id))
                else:
                    self.client.log_artifacts(run_id, str(run.artifacts))
                self.client.set_terminated(run_id)
            except BaseException:
                with suppress(Exception):
                    in_background(lambda: self._discard(run_id)).result(_DISCARD_SECONDS)
                raise
        return str(run_id)

    def _log_dataset(self, run_id: str, dataset: DatasetInput) -> None:
        from mlflow import entities
        from mlflow.exceptions import MlflowException

        tags = [entities.InputTag(*INPUT_TAG)]
        inputs = [entities.DatasetInput(entities.Dataset(**dataset._asdict()), tags)]
        try:
            self.client.log_inputs(run_id, inputs)
        except MlflowException:  # Two commands have added the same new dataset at once.
            self.client.log_inputs(run_id, inputs)

    def _discard(self, run_id: str) -> None:
        self.client.set_terminated(run_id, "KILLED")
        self.client.delete_run(run_id)
        shutil.rmtree(self.location.artifacts_of(run_id).parent, ignore_errors=True)

    def discard_abandoned(self, has_ended: Callable[[str], bool]) -> None:
        """Remove the runs that a killed command left half written."""
        if self.reads_tables:
            with self._reading() as db:
                if not tables.tag_by_run(db, int(self.experiment_id), "RUNNING", "gdexp.sweep"):
                    return
        with explaining(self.location):
            for run in list(self._search("attributes.status = 'RUNNING'")):
                sweep = run.data.tags.get("gdexp.sweep")
                old = time.time() * 1000 - run.info.start_time > _ABANDONED_AFTER_MS
                if sweep and (old or has_ended(sweep)):
                    with suppress(Exception):  # Another command may be doing the same.
                        if self.client.get_run(run.info.run_id).info.status == "RUNNING":
                            self._discard(run.info.run_id)

    def finished(self, keys: Iterable[str]) -> dict[str, Stored]:
        """The latest whole run for each key that has one."""
        wanted = set(keys)
        if self.reads_tables:
            with self._reading() as db:
                key_of = tables.tag_by_run(db, int(self.experiment_id), "FINISHED", "gdexp.key")
                runs = [tables.read_run(db, run) for run, key in key_of.items() if key in wanted]
        else:
            with explaining(self.location):
                runs = [run for run in self._search_keys(wanted) if run.tags["gdexp.key"] in wanted]
        return {run.tags["gdexp.key"]: run for run in reversed(runs) if not self._is_lost(run)}

    def _search_keys(self, keys: set[str]) -> Iterator[Stored]:
        """Finished runs, the latest first for each key. Some may have other keys than these."""
        done = "attributes.status = 'FINISHED' and tags.`gdexp.key`"
        for family in grouped(keys, _problem_of):
            # MLflow cannot match a list of tags. Fetch the problem's runs together, unless it
            # has so many others that asking for each key is quicker.
            most = 4 * len(family) + 10
            runs = list(self._search(f"{done} LIKE '{_problem_of(family[0])}-%'", most))
            if len(runs) >= most:
                for key in set(family) - {run.data.tags["gdexp.key"] for run in runs}:
                    runs += self._search(f"{done} = '{key}'", 1)
            yield from map(_stored, runs)

    def _is_lost(self, run: Stored) -> bool:
        return self._writes_files and not (self.location.artifacts_of(run.run_id) / THETA).is_file()

    def by_ids(self, run_ids: list[str]) -> dict[str, Stored]:
        """Those of these runs that are still in the experiment."""
        if self.reads_tables:
            with self._reading() as db:
                active = tables.active_runs(db, int(self.experiment_id))
                return {run: tables.read_run(db, run) for run in run_ids if run in active}
        batches = (
            run_ids[start : start + _IDS_PER_QUERY]
            for start in range(0, len(run_ids), _IDS_PER_QUERY)
        )
        filters = (f"attributes.run_id IN ({', '.join(map(repr, batch))})" for batch in batches)
        with explaining(self.location):
            return {run.info.run_id: _stored(run) for f in filters for run in self._search(f)}

    def by_prefix(self, prefix: str) -> Stored:
        """The one finished run, in any experiment, whose id starts with this prefix."""
        with explaining(self.location):
            experiments = [
                e.experiment_id
                for e in self.client.search_experiments(max_results=_MOST_EXPERIMENTS)
            ]
            wanted = f"attributes.run_id LIKE '{prefix}%' and tags.`gdexp.format` != ''"
            wanted += " and attributes.status = 'FINISHED'"
            runs = self.client.search_runs(experiments, wanted, max_results=5)
        if len(runs) > 1:
            ids = ", ".join(run.info.run_id[: len(prefix) + 6] for run in runs)
            raise GdexpError(f"Several run ids start with {prefix}: {ids}. Type more of it.")
        if not runs:
            raise GdexpError(f"No run id starts with {prefix} in {self.location}. See results.csv.")
        return _stored(runs[0])

    def artifacts(self, run_id: str) -> Path:
        """A folder with the run's files, which lasts as long as this object."""
        if ((folder := self.location.artifacts_of(run_id)) / THETA).is_file():
            return folder
        if ((folder := self._downloads / run_id) / THETA).is_file():
            return folder
        folder.mkdir(exist_ok=True)
        with explaining(self.location):
            if self.client.list_artifacts(run_id):
                self.client.download_artifacts(run_id, "", str(folder))
        if not (folder / THETA).is_file():
            raise GdexpError(f"The files of run {run_id} are gone from the store. Run it again.")
        return folder

    def tag_runs(self, runs: Iterable[Run], tags_of: Callable[[Run], dict[str, str]]) -> None:
        """Give each of these runs its tags, unless it has them already."""
        wanted = ((run, tags_of(run)) for run in runs)
        lacking = [(run, own) for run, own in wanted if not own.items() <= run.tags.items()]
        tags = {run.run_id: own for run, own in lacking}
        with explaining(self.location):
            if tags and self.reads_tables:
                assert self.location.database
                with embedded.opened(self.location.database) as db:
                    tables.set_tags(db, tags)
            elif tags:
                from mlflow.entities import RunTag

                for run_id, own in tags.items():
                    batch = [RunTag(key, value) for key, value in own.items()]
                    self.client.log_batch(run_id, tags=batch, synchronous=True)
        for run, own in lacking:
            run.tags = run.tags | own

    def tag_values(self, key: str) -> set[str]:
        """The values that one of gdexp's or MLflow's tags has among the experiment's runs."""
        if self.reads_tables:
            with self._reading() as db:
                return set(tables.tag_by_run(db, int(self.experiment_id), "FINISHED", key).values())
        with explaining(self.location):
            return {run.data.tags[key] for run in self._search(f"tags.`{key}` != ''")}

    def tag_experiment(self, key: str, value: str) -> None:
        with explaining(self.location):
            self.client.set_experiment_tag(self.experiment_id, key, value)

    def _search(self, condition: str, most: float = math.inf) -> Iterator[Any]:
        """The experiment's runs, the latest first, until there have been at least `most`."""
        token = None
        while most > 0:
            page = self.client.search_runs(
                [self.experiment_id], condition, max_results=int(min(most, _PAGE)), page_token=token
            )
            yield from page
            most = most - len(page) if (token := page.token) else 0


def _stored(run: Any) -> Stored:
    return Stored(run.info.run_id, dict(run.data.metrics), dict(run.data.tags))


def _problem_of(key: str) -> str:
    return key.split("-")[0]

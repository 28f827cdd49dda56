"""All that gdexp knows of MLflow's tables. It uses them only in a SQLite file.

The client takes a second to import, spends some 20 ms of Python on a run, and cannot change a path.
Tests write and read the same runs through both, and compare.
"""

import math
import sqlite3
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from gdexp.ranking.record import Stored
from gdexp.store.new_run import INPUT_TAG, DatasetInput, NewRun

Database = sqlite3.Connection

# Marks an experiment whose files lie beside the database. On MLflow's default experiment, it
# also says that gdexp made the database.
BESIDE_STORE = "gdexp.artifacts_beside_store"
DEFAULT_EXPERIMENT = 0

_METRIC = "key value timestamp step is_nan run_uuid"
_COLUMNS = {
    "runs": "run_uuid name user_id start_time end_time artifact_uri experiment_id status "
    "lifecycle_stage source_type source_name entry_point_name source_version deleted_time",
    "params": "key value run_uuid",
    "tags": "key value run_uuid",
    "metrics": _METRIC,
    "latest_metrics": _METRIC,
    "datasets": "dataset_uuid experiment_id name digest dataset_source_type dataset_source "
    "dataset_profile dataset_schema",
    "inputs": "input_uuid source_type source_id destination_type destination_id step",
    "input_tags": "input_uuid name value",
}
_FINISHED = "FINISHED", "active", "UNKNOWN", "", "", "", None


class Place(NamedTuple):
    """A column in which MLflow records the paths of files."""

    table: str
    column: str
    rows: str = "true"


EXPERIMENTS = Place("experiments", "artifact_location")
_PLACES = (
    EXPERIMENTS,
    Place("runs", "artifact_uri"),
    Place("logged_models", "artifact_location"),
    Place("model_versions", "source"),
    Place("model_versions", "storage_location"),
    Place("trace_tags", "value", "key = 'mlflow.artifactLocation'"),
)


def are_as_tested(db: Database) -> bool:
    """Whether the tables have exactly the columns that `insert_runs` fills."""
    return all(_columns(db, table) == set(names.split()) for table, names in _COLUMNS.items())


def _columns(db: Database, table: str) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])}


def _insert(db: Database, table: str, rows: Iterable[tuple[Any, ...]]) -> None:
    names = _COLUMNS[table].split()
    places = ", ".join("?" * len(names))
    db.executemany(f"INSERT INTO {table} ({', '.join(names)}) VALUES ({places})", rows)


def insert_runs(db: Database, experiment: int, runs: dict[str, NewRun]) -> bool:
    """Add finished runs under these ids, unless the experiment has been deleted."""
    active = "experiment_id = ? AND lifecycle_stage = 'active'"
    query = f"SELECT artifact_location FROM experiments WHERE {active}"
    if not (found := db.execute(query, [experiment]).fetchone()):
        return False
    now = int(time.time() * 1000)
    rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
    for run_id, run in sorted(runs.items()):  # The indexes fill faster in order.
        name, user = run.tags["mlflow.runName"], run.tags["mlflow.user"]
        files = f"{found[0]}/{run_id}/artifacts"
        rows["runs"].append((run_id, name, user, now, now, files, experiment, *_FINISHED))
        rows["params"] += [(key, value, run_id) for key, value in run.params.items()]
        rows["tags"] += [(key, value, run_id) for key, value in run.tags.items()]
        for key, points in run.series.items():
            series = [(key, value, now, step, 0, run_id) for step, value in points]
            rows["metrics"] += series
            rows["latest_metrics"] += series[-1:]
        if run.dataset:
            link, dataset = uuid.uuid4().hex, _dataset_id(db, experiment, run.dataset)
            rows["inputs"].append((link, "DATASET", dataset, "RUN", run_id, 0))
            rows["input_tags"].append((link, *INPUT_TAG))
    for table, values in rows.items():
        _insert(db, table, values)
    return True


def _dataset_id(db: Database, experiment: int, dataset: DatasetInput) -> str:
    query = "SELECT dataset_uuid FROM datasets WHERE experiment_id = ? AND name = ? AND digest = ?"
    if found := db.execute(query, [experiment, dataset.name, dataset.digest]).fetchone():
        return str(found[0])
    _insert(db, "datasets", [(new := uuid.uuid4().hex, experiment, *dataset, None)])
    return new


def has_run(db: Database, run_id: str) -> bool:
    return bool(db.execute("SELECT 1 FROM runs WHERE run_uuid = ?", [run_id]).fetchone())


def revision(db: Database) -> str | None:
    query = "SELECT version_num FROM alembic_version"
    found = _columns(db, "alembic_version") and db.execute(query).fetchone()
    return found[0] if found else None


def active_experiment(db: Database, name: str) -> int | None:
    query = "SELECT experiment_id FROM experiments WHERE name = ? AND lifecycle_stage = 'active' "
    found = db.execute(query + "AND workspace = 'default'", [name]).fetchone()
    return found[0] if found else None


def active_runs(db: Database, experiment: int) -> set[str]:
    query = "SELECT run_uuid FROM runs WHERE experiment_id = ? AND lifecycle_stage = 'active'"
    return {run_id for (run_id,) in db.execute(query, [experiment])}


def tag_by_run(db: Database, experiment: int, status: str, key: str) -> dict[str, str]:
    """A tag of the experiment's runs that have this status, by their ids and the latest first."""
    query = "SELECT run_uuid, value FROM runs JOIN tags USING (run_uuid) WHERE experiment_id = ? "
    query += "AND lifecycle_stage = 'active' AND status = ? AND key = ? "
    query += "ORDER BY start_time DESC, run_uuid"
    return dict(db.execute(query, [experiment, status, key]))


def read_run(db: Database, run_id: str) -> Stored:
    rows = db.execute("SELECT key, value, is_nan FROM latest_metrics WHERE run_uuid = ?", [run_id])
    metrics = {key: math.nan if is_nan else value for key, value, is_nan in rows}
    tags = db.execute("SELECT key, value FROM tags WHERE run_uuid = ?", [run_id])
    return Stored(run_id, metrics, dict(tags))


def set_tags(db: Database, tags: dict[str, dict[str, str]]) -> None:
    """Add or change the tags of each of these runs. Its name has a column too."""
    rows = [(key, value, run_id) for run_id, own in tags.items() for key, value in own.items()]
    db.executemany("INSERT OR REPLACE INTO tags (key, value, run_uuid) VALUES (?, ?, ?)", rows)
    names = [(value, run_id) for key, value, run_id in rows if key == "mlflow.runName"]
    db.executemany("UPDATE runs SET name = ? WHERE run_uuid = ?", names)


def own_experiments(db: Database) -> dict[int, str]:
    """The artifact location of each experiment that keeps its files beside the database."""
    if not _columns(db, "experiment_tags"):
        return {}
    query = "SELECT experiment_id, artifact_location FROM experiments JOIN experiment_tags "
    query += "USING (experiment_id) WHERE key = ? AND value = 'true'"
    return dict(db.execute(query, [BESIDE_STORE]))


def mark_as_made_by_gdexp(db: Database) -> None:
    insert = "INSERT OR REPLACE INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)"
    db.execute(insert, [BESIDE_STORE, "true", DEFAULT_EXPERIMENT])


def own_locations(db: Database) -> set[str]:
    """The artifact locations that gdexp's experiments, their runs and their models name."""
    if not (own := own_experiments(db)):
        return set()
    # Each of these columns holds paths that are a location, then this ending, then /artifacts.
    endings = [
        ("runs", "artifact_uri", "'/' || run_uuid"),
        ("logged_models", "artifact_location", "'/models/' || model_id"),
        ("model_versions JOIN runs ON run_id = run_uuid", "storage_location", "'/' || run_uuid"),
    ]
    found = set(own.values())
    for source, column, ending in endings:
        if column in _columns(db, source.split()[0]):
            end = f"instr({column}, {ending} || '/artifacts')"
            query = f"SELECT DISTINCT substr({column}, 1, {end} - 1) FROM {source} WHERE {end} "
            query += f"AND experiment_id IN ({', '.join(map(str, own))})"
            found |= {location for (location,) in db.execute(query)}
    return found


def recorded_paths(db: Database) -> list[tuple[Place, int, str]]:
    """Each path or URI of some files, with its place and its row."""
    found = []
    for place in _PLACES:
        if place.column in _columns(db, place.table):
            query = f"SELECT rowid, {place.column} FROM {place.table} WHERE {place.rows}"
            found += [(place, row, path) for row, path in db.execute(query) if path]
    return found


def change_paths(db: Database, changes: list[tuple[Place, int, str]]) -> None:
    for place, row, path in changes:
        db.execute(f"UPDATE {place.table} SET {place.column} = ? WHERE rowid = ?", [path, row])


def point_own_experiments_at(db: Database, location: str) -> None:
    update = "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?"
    db.executemany(update, ((location, experiment) for experiment in own_experiments(db)))


def data_files(db: Database) -> list[tuple[str, str]]:
    """The launch directory and the `dataset.path` of every run on a file."""
    query = "SELECT DISTINCT tags.value, params.value FROM params JOIN tags USING (run_uuid) "
    query += "WHERE params.key = 'dataset.path' AND tags.key = 'gdexp.directory'"
    return db.execute(query).fetchall()

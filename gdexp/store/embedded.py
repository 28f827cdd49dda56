"""The store as a SQLite file: creating it, keeping it in order, and adding runs in batches."""

import atexit
import glob
import os
import shutil
import sqlite3
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from gdexp.errors import GdexpError, StoreError
from gdexp.store import moving, schema, tables
from gdexp.store.location import Location, sqlite_uri
from gdexp.store.new_run import NewRun
from gdexp.store.replacing import drafting, write_whole

_BUSY_SECONDS = 20  # MLflow waits this long for another writer too.


@contextmanager
def opened(database: Path) -> Iterator[tables.Database]:
    """A connection that commits at the end of the block, or else rolls back."""
    with closing(sqlite3.connect(database, _BUSY_SECONDS)) as db, db:
        yield db


def prepare(location: Location, create: bool) -> Path:
    """Create, migrate and tidy the store as needed, and return the file for MLflow to open.

    If a command only reads and the store cannot be changed, that file is a private copy.
    """
    database = location.database
    assert database
    if not _exists(database):
        if not create:
            raise GdexpError(
                f"There is no store at {database}. Go to the folder where the runs were "
                "launched, or add tracking.uri=URI."
            )
        with location.lock():
            if not _exists(database):
                write_whole(database, _empty_store())
    _wait_for_migration(location)
    schema.close_connections(database)
    try:
        if _needs_migration(database, location):
            with location.lock():
                if _needs_migration(database, location):
                    _migrate(database, _backup_path(database))
        tidy(database, location)
        return database
    except (sqlite3.OperationalError, OSError) as error:
        if create or "locked" in str(error):
            raise
    return _private_copy(database, location)


def ready_experiment(location: Location, name: str) -> int | None:
    """The experiment's id, if gdexp made it and can use it without importing MLflow."""
    database = location.database
    if not (database and _exists(database)) or "MLFLOW_WORKSPACE" in os.environ:
        return None
    _wait_for_migration(location)
    with suppress(sqlite3.Error, OSError):
        with opened(database) as db:
            found = tables.revision(db)
            if not (found and schema.is_latest(found) and tables.are_as_tested(db)):
                return None
            experiment, own = tables.active_experiment(db, name), tables.own_experiments(db)
        if experiment in own:
            tidy(database, location)
            return experiment
    return None


def _exists(database: Path) -> bool:
    return database.is_file() and database.stat().st_size > 0


@cache
def _empty_store() -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        schema.create(draft := Path(scratch, "mlflow.db"))
        with opened(draft) as db:
            tables.mark_as_made_by_gdexp(db)
        return draft.read_bytes()


def _made_by_gdexp(db: tables.Database, location: Location) -> bool:
    """Whether gdexp made this store. Version 0.1 left no mark, so its usual place counts too."""
    own = tables.own_experiments(db)
    return tables.DEFAULT_EXPERIMENT in own or (bool(own) and location.is_usual_place)


def _needs_migration(database: Path, location: Location) -> bool:
    with opened(database) as db:
        ours = _made_by_gdexp(db, location)
    return schema.is_outdated(sqlite_uri(database), location, may_migrate=ours)


def _backup_path(database: Path) -> Path:
    return database.with_name(f"{database.stem}.backup-{time.strftime('%Y%m%d-%H%M%S')}.db")


def _migrate(database: Path, backup: Path) -> None:
    """Back the store up, migrate a copy, and copy that back in one transaction.

    MLflow's migrations are not atomic, hence the copy. Copying back would undo whatever was written
    meanwhile, so an exclusive lock keeps every other program waiting.
    """
    with opened(database) as db, tempfile.TemporaryDirectory() as scratch:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")  # A lock is now kept until the file closes.
        db.execute("BEGIN EXCLUSIVE")
        db.commit()
        with drafting(backup.parent) as folder, opened(folder / backup.name) as copy:
            db.backup(copy)
        shutil.copyfile(backup, draft := Path(scratch, "mlflow.db"))
        schema.upgrade(draft)
        with opened(draft) as migrated:
            migrated.backup(db)
    print(f"Migrated {database} to the installed MLflow. Its backup is {backup}.", file=sys.stderr)


def _wait_for_migration(location: Location) -> None:
    """Wait for another command's migration, which may outlast SQLite's own timeout.

    A read-only store cannot be locked, but neither can it be migrated.
    """
    if location.lock_file.exists():
        with suppress(OSError), location.lock():
            pass


def _private_copy(database: Path, location: Location) -> Path:
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for ending in ("", "-wal", "-journal"):
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{database}{ending}", folder / f"mlflow.db{ending}")
    if _needs_migration(copy := folder / "mlflow.db", location):
        schema.upgrade(copy)
    tidy(copy, location, is_private=True)
    return copy


def tidy(database: Path, location: Location, is_private: bool = False) -> None:
    """Point gdexp's experiments at where the store now is. This needs no MLflow."""
    with opened(database) as db:
        if _made_by_gdexp(db, location):
            _leave_write_ahead_mode(db)
            if tables.DEFAULT_EXPERIMENT not in tables.own_experiments(db):
                tables.mark_as_made_by_gdexp(db)
        moving.follow(db, location, is_private)


def tidy_if_possible(location: Location) -> None:
    """Tidy the store for a command that can do without it, if it exists and is writable."""
    if location.database and _exists(location.database):
        with suppress(sqlite3.Error, OSError):
            tidy(location.database, location)


def _leave_write_ahead_mode(db: tables.Database) -> None:
    """Switch off the write-ahead log that gdexp 0.1 could leave on, unless the file is in use.

    Before SQLite 3.51.3, several writers can corrupt such a log.
    """
    if db.execute("PRAGMA journal_mode").fetchone() == ("wal",):
        db.execute("PRAGMA busy_timeout = 0")
        with suppress(sqlite3.OperationalError):
            db.execute("PRAGMA journal_mode = DELETE")
        db.execute(f"PRAGMA busy_timeout = {1000 * _BUSY_SECONDS}")


def add_runs(location: Location, experiment: int, runs: list[NewRun]) -> list[str]:
    """Record all of these runs or none, and return their ids.

    Their files are copied first. Until the commit, a note beside the database lists the ids, so
    that the next writer can remove the files of a command that was killed.
    """
    assert location.database
    by_id = {uuid.uuid4().hex: run for run in runs}
    folder, stem = location.database.parent, f".{location.database.name}.adding-"
    _wait_for_migration(location)
    with opened(location.database) as db:
        db.execute("PRAGMA cache_size = -65536")  # With 64 MB, a batch writes each page once.
        db.execute("BEGIN IMMEDIATE")
        for note in folder.glob(f"{glob.escape(stem)}*"):
            _remove_unrecorded(db, note, location)
        (note := folder / f"{stem}{uuid.uuid4().hex}").write_text("\n".join(by_id))
        for run_id, run in by_id.items():
            run.copy_files(location.artifacts_of(run_id))
        if not tables.insert_runs(db, experiment, by_id):
            raise StoreError("The experiment was deleted in MLflow while the sweep ran.")
    note.unlink(missing_ok=True)
    return list(by_id)


def _remove_unrecorded(db: tables.Database, note: Path, location: Location) -> None:
    """Remove the files of the note's runs that never reached the database, and the note."""
    with suppress(FileNotFoundError):  # Its writer may have committed just now.
        for run_id in note.read_text().split():
            if len(run_id) == 32 and run_id.isalnum() and not tables.has_run(db, run_id):
                shutil.rmtree(location.artifacts / run_id, ignore_errors=True)
        note.unlink()

"""The version of a database's tables. Left to itself, MLflow migrates any that it opens."""

import re
from functools import cache
from importlib.metadata import distribution, version
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from gdexp.errors import GdexpError
from gdexp.store.location import Location, sqlite_uri


def is_outdated(uri: str, location: Location, may_migrate: bool) -> bool:
    """Whether the database needs a migration. If it must not have one, that is an error."""
    found = _revision(uri, location)
    known = _revisions()
    if found is None or found == known[0]:
        return False
    installed = f"the installed MLflow {version('mlflow')}"
    if found not in known:
        raise GdexpError(
            f"The store at {location} is newer than {installed}. Run pip install --upgrade mlflow."
        )
    if not may_migrate:
        raise GdexpError(
            f"The store at {location} is older than {installed}, and older versions cannot open "
            "it after a migration. If nobody needs them, back it up and run mlflow db upgrade "
            "with its URI. Otherwise, name a server in front of it in tracking.uri."
        )
    return True


def is_latest(revision: str) -> bool:
    """Whether this is MLflow's latest revision, found without the slow import of MLflow.

    Every other revision is quoted in two migration files: its own and its successor's.
    """
    folder = Path(str(distribution("mlflow").locate_file("mlflow/store/db_migrations/versions")))
    quoted = re.compile(f"[\"']{re.escape(revision)}[\"']".encode())
    return sum(bool(quoted.search(file.read_bytes())) for file in folder.glob("*.py")) == 1


def _revision(uri: str, location: Location) -> str | None:
    """The database's revision, or None if MLflow has yet to create its tables."""
    import sqlalchemy
    from alembic.migration import MigrationContext

    with sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect() as connection:
        names = set(sqlalchemy.inspect(connection).get_table_names())
        revision = MigrationContext.configure(connection).get_current_revision()
    if revision and {"experiments", "runs"} <= names:
        return revision
    # A database server may hold other tables beside MLflow's. A file with others is no store.
    if names if location.database else revision or "experiments" in names:
        raise GdexpError(f"{location} holds tables, but no MLflow store. Check tracking.uri.")
    return None


@cache
def _revisions() -> list[str]:
    """The revisions that the installed MLflow knows, the latest first."""
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(str(files("mlflow.store") / "db_migrations"))
    return [script.revision for script in scripts.walk_revisions()]


def create(database: Path) -> None:
    from mlflow import MlflowClient

    _engines()
    MlflowClient(sqlite_uri(database))
    close_connections(database)


def upgrade(database: Path) -> None:
    """Migrate the database, as `mlflow db upgrade` does."""
    from mlflow.db import commands

    _engines()
    commands.main(["upgrade", sqlite_uri(database)], standalone_mode=False)
    close_connections(database)


@cache
def _engines() -> set[Any]:
    """The SQLAlchemy engines that have connected since this was first called."""
    import sqlalchemy

    seen: set[Any] = set()
    sqlalchemy.event.listen(sqlalchemy.Engine, "engine_connect", lambda used: seen.add(used.engine))
    return seen


def close_connections(database: Path) -> None:
    """Close MLflow's connections, which it would keep even to a deleted or replaced file."""
    for engine in list(_engines()):
        path = engine.url.database or ""
        if database.as_posix() in (path, unquote(path)):
            engine.dispose()

"""Opening MLflow's client: quietly, without telemetry, and without waiting for ever."""

import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, TypeVar

from filelock import FileLock

from gdexp.errors import GdexpError
from gdexp.text import without_secrets
from gdexp.tracking.location import Location, sqlite_uri
from gdexp.tracking.sqlite import close_connections

if TYPE_CHECKING:
    from mlflow import MlflowClient

Value = TypeVar("Value")

# Each gives way to the user's own setting.
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
_FIRST_CONTACT_SECONDS = 8


class StoreError(GdexpError):
    """The store cannot be reached, read or written."""


def connect(location: Location, create: bool) -> "MlflowClient":
    database = location.database
    if database and not create and not database.is_file():
        raise GdexpError(
            f"There is no store at {database}. Go to the folder where the runs were launched, "
            "or add tracking.uri=URI."
        )
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    with explaining(location):
        if location.is_server:
            client = MlflowClient(location.uri)
            in_background(lambda: client.search_experiments(max_results=1)).result(
                _FIRST_CONTACT_SECONDS
            )
            return client
        if not database:
            in_background(lambda: _ping(location.uri)).result(_FIRST_CONTACT_SECONDS)
            with _creation_lock(location):
                return MlflowClient(location.uri)
        close_connections(database)
        if not _exists(database):
            with _creation_lock(location):
                if not _exists(database):
                    _create(database)
        return MlflowClient(location.uri)


def _exists(database: Path) -> bool:
    return database.is_file() and database.stat().st_size > 0


def _creation_lock(location: Location) -> FileLock:
    """MLflow does not lock the creation of its tables."""
    location.artifacts.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(location.artifacts.parent / ".store.lock")


def _create(database: Path) -> None:
    """Build it elsewhere and rename it, so that a kill cannot leave half a store."""
    from mlflow import MlflowClient

    with tempfile.TemporaryDirectory() as scratch:
        MlflowClient(sqlite_uri(draft := Path(scratch, "mlflow.db")))
        close_connections(draft)
        shutil.copyfile(draft, database.with_suffix(".new")).replace(database)


def _ping(uri: str) -> None:
    import sqlalchemy

    sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect().close()


def in_background(call: Callable[[], Value]) -> Future[Value]:
    """Start a call. Unlike an executor's, one that hangs does not keep the program alive."""
    answer: Future[Value] = Future()

    def ask() -> None:
        try:
            answer.set_result(call())
        except Exception as error:
            answer.set_exception(error)

    Thread(target=ask, daemon=True).start()
    return answer


@contextmanager
def explaining(location: Location) -> Iterator[None]:
    """Keep libraries' logs quiet, and turn whatever the store raises into one clear sentence."""
    loggers = {logging.getLogger(name) for name in ("mlflow", "alembic", "urllib3", "sqlalchemy")}
    levels = {logger: logger.level for logger in loggers}
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    except GdexpError:
        raise
    except Exception as error:
        raise StoreError(f"Cannot use the store at {location}: {_cause(error)}") from None
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno:
        return str(GdexpError.from_os(error))
    text = without_secrets(str(error))
    known = {
        "disk is full": "the disk is full. Free some space.",
        "disk I/O error": "the disk is full or failing. Free some space.",
        "readonly database": "it is read-only. Mend its permissions, or set tracking.uri.",
        "unable to open database": "it cannot be opened. Check its folder's permissions.",
        "Max retries exceeded": "it does not answer. Check that the server runs, and its URI.",
    }
    if isinstance(error, TimeoutError):
        return known["Max retries exceeded"]
    first_line = text.strip().partition("\n")[0][:300].rstrip(".")
    return next((known[sign] for sign in known if sign in text), f"{first_line}. Check the URI.")

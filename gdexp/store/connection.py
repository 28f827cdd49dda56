"""Opening MLflow's client: quietly, without telemetry, and without waiting for ever."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from threading import Thread
from typing import TYPE_CHECKING, TypeVar

from gdexp.errors import GdexpError, StoreError
from gdexp.store import embedded, schema
from gdexp.store.location import Location, sqlite_uri
from gdexp.text import without_secrets

if TYPE_CHECKING:
    from mlflow import MlflowClient

Value = TypeVar("Value")

# Each of these is set only if the user has not set it.
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
_FIRST_CONTACT_SECONDS = 8  # MLflow's own timeout and retries would take far longer to give up.
_LONGEST_CAUSE = 300  # characters. A server may answer with a whole page of HTML on one line.
_NO_ANSWER = "it does not answer. Check that the server runs, and its URI."
# What to tell the user, by a pattern in the library's error.
_CAUSES = {
    "disk is full": "the disk is full. Free some space.",
    "disk I/O error": "the disk is full or failing. Free some space.",
    "readonly database": "it is read-only. Mend its permissions, or set tracking.uri.",
    "unable to open database": "it cannot be opened. Check its folder's permissions.",
    "database is locked": "another program keeps it locked. Try again when that has finished.",
    "UNAUTHENTICATED|error code 401": "it wants a login, or refused this one (401). Set "
    "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN.",
    "Invalid Host header": "it does not accept this host name (403). Its --allowed-hosts must.",
    "PERMISSION_DENIED|error code 403": "this user lacks the permission (403). Ask its "
    "administrator, or choose another tracking.experiment.",
    "CERTIFICATE_VERIFY_FAILED": "its certificate is not trusted. Name the authority's "
    "certificate file in MLFLOW_TRACKING_SERVER_CERT_PATH.",
    "SSLError": "it does not speak TLS as expected. Check whether its URI starts with http.",
    "unsupported URI": "MLflow does not know this kind of URI. Install the plug-in for it.",
    "Max retries exceeded": _NO_ANSWER,
}


def connect(location: Location, create: bool) -> "MlflowClient":
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    with explaining(location):
        if location.database:
            return MlflowClient(sqlite_uri(embedded.prepare(location, create)))
        if location.is_server:
            client = MlflowClient(location.uri)
            _first_contact(lambda: client.search_experiments(max_results=1))
            return client
        _first_contact(lambda: schema.is_outdated(location.uri, location, may_migrate=False))
        with location.lock() if create else nullcontext():
            return MlflowClient(location.uri)


def _first_contact(call: Callable[[], object]) -> None:
    in_background(call).result(_FIRST_CONTACT_SECONDS)


def in_background(call: Callable[[], Value]) -> Future[Value]:
    """Start a call on a daemon thread, so that the program can exit even if the call hangs."""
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
    if isinstance(error, TimeoutError):
        return _NO_ANSWER
    signs = f"{getattr(error, 'error_code', '')} {text}"
    text = re.sub(r"^\(raised as a result of .*\n", "", text)  # SQLAlchemy puts this first.
    first_line = text.strip().partition("\n")[0][:_LONGEST_CAUSE].rstrip(".")
    causes = (cause for sign, cause in _CAUSES.items() if re.search(sign, signs))
    return next(causes, f"{first_line}. Check the URI.")

"""Which store a command uses, and where its files are. This needs no MLflow."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from filelock import FileLock

from gdexp.errors import GdexpError
from gdexp.text import without_secrets

OUTPUTS, _DATABASE = "outputs", "mlflow.db"
LATEST, ELSEWHERE = "latest", "elsewhere"  # These files in outputs/ name sweeps' folders.
_URI = re.compile(r"(?!file:|sqlite(?!:///.))[a-z][\w+.-]+://|arn:|databricks(-uc)?$")
_SQL = re.compile(r"(sqlite|postgresql|mysql|mssql)(\+\w+)?:")
_ESCAPED_BEYOND_ASCII = re.compile(r"(%[89A-F][0-9A-F])+")


@dataclass(frozen=True)
class Location:
    root: Path  # the launch directory
    named: str | None  # the tracking URI, unless it is the default store

    @classmethod
    def of(cls, root: Path, typed: str | None) -> "Location":
        named = typed or os.environ.get("MLFLOW_TRACKING_URI") or None
        if named and not _URI.match(named):
            raise GdexpError(
                f"The tracking URI {without_secrets(named)} is no server or database. Give "
                "http://HOST:PORT or sqlite:///FILE in tracking.uri or MLFLOW_TRACKING_URI."
            )
        return cls(root, named)

    @classmethod
    def around(cls, folder: Path, typed: str | None) -> "Location":
        """The store of the nearest project at or above a folder."""
        roots = (root for root in (folder, *folder.parents) if (root / OUTPUTS / LATEST).is_file())
        return cls.of(next(roots, folder), typed)

    @property
    def outputs(self) -> Path:
        return self.root / OUTPUTS

    @property
    def database(self) -> Path | None:
        """The SQLite file, if that is what the store is."""
        if self.named is None:
            return self.outputs / _DATABASE
        if self.named.startswith("sqlite:///"):
            return self.root / unquote(self.named.removeprefix("sqlite:///").split("?")[0])
        return None

    @property
    def is_server(self) -> bool:
        """Whether the store is reached through a server, which is any URI but a SQL database's."""
        return bool(self.named and not _SQL.match(self.named))

    @property
    def is_usual_place(self) -> bool:
        return bool(self.database and self.database.parts[-2:] == (OUTPUTS, _DATABASE))

    @property
    def uri(self) -> str:
        return sqlite_uri(self.database) if self.database else str(self.named)

    @property
    def artifacts(self) -> Path:
        """The folder that holds each run's files under its id."""
        return (self.database.parent if self.database else self.outputs) / "artifacts"

    @property
    def artifacts_uri(self) -> str:
        """That folder as a URI. For a database server, characters beyond ASCII stay unescaped.

        Its column has little room, and an escaped 字 takes nine characters.
        """
        uri = self.artifacts.resolve().as_uri()
        return uri if self.database else _ESCAPED_BEYOND_ASCII.sub(_unescaped, uri)

    @property
    def lock_file(self) -> Path:
        return self.artifacts.parent / ".store.lock"

    def lock(self) -> FileLock:
        """The lock for creating or migrating the tables, since MLflow takes none itself."""
        self.lock_file.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self.lock_file)

    def artifacts_of(self, run_id: str) -> Path:
        return self.artifacts / run_id / "artifacts"

    def __str__(self) -> str:
        return str(self.database or without_secrets(self.uri))


def _unescaped(escaped: re.Match[str]) -> str:
    text = unquote(escaped[0])
    return text if quote(text) == escaped[0] else escaped[0]  # A name may not be valid UTF-8.


def sqlite_uri(database: Path) -> str:
    return "sqlite:///" + quote(database.as_posix(), safe="/:")


def run_prefix(typed: str) -> str:
    """The start of a run id, checked so that it is safe in a query or a file pattern."""
    if not re.fullmatch(r"[0-9a-fA-F]{1,32}", typed):
        raise GdexpError(
            f"{typed} is no run id. A sweep prints ids, and its results.csv has them all."
        )
    return typed.lower()

"""Which store a command uses, and where its files are. This needs no MLflow."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from gdexp.errors import GdexpError
from gdexp.text import without_secrets

OUTPUTS = "outputs"


@dataclass(frozen=True)
class Location:
    root: Path  # the launch directory
    named: str | None  # the tracking URI, unless it is the default store

    @classmethod
    def of(cls, root: Path, typed: str | None) -> "Location":
        named = typed or os.environ.get("MLFLOW_TRACKING_URI") or None
        if named and not re.match(r"(?!file:|sqlite(?!:///.))[a-z][\w+]+://|databricks$", named):
            raise GdexpError(
                f"The tracking URI {without_secrets(named)} is no server or database. Give "
                "http://HOST:PORT or sqlite:///FILE in tracking.uri or MLFLOW_TRACKING_URI."
            )
        return cls(root, named)

    @classmethod
    def around(cls, folder: Path, typed: str | None) -> "Location":
        """The store of the nearest project at or above a folder."""
        roots = (
            root for root in (folder, *folder.parents) if (root / OUTPUTS / "latest").is_file()
        )
        return cls.of(next(roots, folder), typed)

    @property
    def outputs(self) -> Path:
        return self.root / OUTPUTS

    @property
    def database(self) -> Path | None:
        """The SQLite file, if that is what the store is."""
        if self.named is None:
            return self.outputs / "mlflow.db"
        if self.named.startswith("sqlite:///"):
            return self.root / unquote(self.named.removeprefix("sqlite:///").split("?")[0])
        return None

    @property
    def is_server(self) -> bool:
        return bool(self.named and self.named.startswith(("http", "databricks")))

    @property
    def uri(self) -> str:
        return sqlite_uri(self.database) if self.database else str(self.named)

    @property
    def artifacts(self) -> Path:
        """Runs' files, by run id. MLflow's own absolute paths go stale when a project moves."""
        return (self.database.parent if self.database else self.outputs) / "artifacts"

    def artifacts_of(self, run_id: str) -> Path:
        return self.artifacts / run_id / "artifacts"

    def __str__(self) -> str:
        return str(self.database or without_secrets(self.uri))


def sqlite_uri(database: Path) -> str:
    return "sqlite:///" + quote(database.as_posix(), safe="/:")


def run_prefix(typed: str) -> str:
    """The start of a run id, checked so that it is safe in a query or a file pattern."""
    if not re.fullmatch(r"[0-9a-fA-F]{1,32}", typed):
        raise GdexpError(
            f"{typed} is no run id. A sweep prints ids, and its results.csv has them all."
        )
    return typed.lower()

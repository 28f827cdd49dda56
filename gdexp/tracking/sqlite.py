"""The SQLite file behind the default store. Only its connections and journal are touched here."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import psutil

_LOCAL_FILE_SYSTEMS = {
    "ext3",
    "ext4",
    "xfs",
    "btrfs",
    "zfs",
    "f2fs",
    "tmpfs",
    "overlay",
    "apfs",
    "ntfs",
}


@cache
def _engines() -> set[Any]:
    """The SQLAlchemy engines that have connected since this was first called."""
    import sqlalchemy

    seen: set[Any] = set()
    sqlalchemy.event.listen(sqlalchemy.Engine, "engine_connect", lambda used: seen.add(used.engine))
    return seen


def _engines_of(database: Path) -> list[Any]:
    # SQLAlchemy's versions differ in whether they decode the path.
    paths = {engine: engine.url.database or "" for engine in list(_engines())}
    return [e for e, path in paths.items() if database.as_posix() in (path, unquote(path))]


def close_connections(database: Path) -> None:
    """MLflow keeps its connections for good, even to a file that has been deleted or replaced."""
    for engine in _engines_of(database):
        engine.dispose()


def sync_less(database: Path) -> None:
    """With a write-ahead log, a power cut can lose the last runs this way, but damages nothing."""
    import sqlalchemy

    for engine in _engines_of(database):
        sqlalchemy.event.listen(engine, "connect", _sync_less)
        engine.dispose()


def _sync_less(connection: sqlite3.Connection, _: object) -> None:
    if connection.execute("PRAGMA journal_mode").fetchone() == ("wal",):
        connection.execute("PRAGMA synchronous = NORMAL")


@contextmanager
def write_ahead(database: Path | None) -> Iterator[None]:
    """Let two writers overlap for a while, and then leave one self-contained file again."""
    if not (database and _is_on_local_disk(database)):  # The log is unsafe over a network.
        yield
        return
    _pragma(database, "journal_mode = WAL")
    sync_less(database)
    try:
        yield
    finally:
        close_connections(database)
        _pragma(database, "wal_checkpoint(TRUNCATE)")
        _pragma(database, "journal_mode = DELETE")


def _pragma(database: Path, setting: str) -> None:
    # Another process may hold the file. Either journal is correct, so then it stays as it is.
    with suppress(sqlite3.Error), closing(sqlite3.connect(database, timeout=0.2)) as connection:
        connection.execute(f"PRAGMA {setting}")


def _is_on_local_disk(path: Path) -> bool:
    mounts = [
        m for m in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(m.mountpoint)
    ]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return bool(
        nearest and nearest.fstype.lower() in _LOCAL_FILE_SYSTEMS and "remote" not in nearest.opts
    )

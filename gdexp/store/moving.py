"""Following a store that was moved or copied.

MLflow records absolute paths, and `mlflow gc` deletes whatever they lead to. So no path in a copy
may lead into the original.
"""

import os
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit

from gdexp.store import tables
from gdexp.store.location import OUTPUTS, Location
from gdexp.store.replacing import drafting
from gdexp.text import count


def follow(db: tables.Database, location: Location, is_private: bool) -> None:
    """Point everything that lay in the store's old place at its new one.

    Files that did not come along are fetched. A private copy of the database, which nothing
    deletes from, goes on reading them in the old place instead.
    """
    here = location.artifacts_uri
    elsewhere = tables.own_locations(db) - {here}
    if not (moves := _moves(elsewhere, location)):
        return
    changes, fetched = [], 0
    for place, row, recorded in tables.recorded_paths(db):
        if not (old := _local(recorded)) or (new := _moved(old, moves)) == old:
            continue
        if place != tables.EXPERIMENTS and os.access(old, os.R_OK) and not new.exists():
            if is_private:
                continue
            _fetch(old, new)
            fetched += 1
        changes.append((place, row, new.as_uri() if recorded.startswith("file:") else str(new)))
    tables.change_paths(db, changes)
    tables.point_own_experiments_at(db, here)
    if fetched:
        print(
            f"{location} came without {count(fetched, 'folder')} of its runs and models. They "
            "were copied from its old place, which it no longer uses.",
            file=sys.stderr,
        )


def _moves(old_locations: set[str], location: Location) -> dict[Path, Path]:
    """Map each old folder to its new place, and each new one to itself.

    If the whole project moved, its root is mapped, so that folders such as `mlruns` follow.
    """
    new, moves = location.artifacts.resolve(), {}
    for old in filter(None, map(_local, old_locations)):
        if old.parts[-2:] == new.parts[-2:] == (OUTPUTS, location.artifacts.name):
            moves[old.parents[1]] = new.parents[1]
        else:
            moves[old] = new
    return moves and {folder: folder for folder in moves.values()} | moves


def _moved(path: Path, moves: dict[Path, Path]) -> Path:
    """The path's new place.

    The nearest folder that moved decides, because a copy may lie inside its original.
    """
    old = next((folder for folder in (path, *path.parents) if folder in moves), None)
    return moves[old] / path.relative_to(old) if old and ".." not in path.parts else path


def _local(recorded: str) -> Path | None:
    """The file that a path or a URI names, unless it lies in a bucket or behind a server."""
    if recorded.startswith("file:"):
        from urllib.request import url2pathname  # It is slow to import, and seldom needed.

        return Path(url2pathname(urlsplit(recorded).path))
    return Path(recorded) if Path(recorded).is_absolute() else None


def _fetch(old: Path, new: Path) -> None:
    new.parent.mkdir(parents=True, exist_ok=True)
    with drafting(new.parent) as draft:
        copy = shutil.copytree if old.is_dir() else shutil.copy2
        copy(old, draft / new.name)

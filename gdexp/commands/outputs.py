"""Keeping a command from writing over its own inputs or over a user's files."""

import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from gdexp.errors import GdexpError
from gdexp.store import embedded, tables
from gdexp.store.files import read_json
from gdexp.store.history import is_export
from gdexp.store.location import LATEST, Location
from gdexp.store.provenance import data_path
from gdexp.store.replacing import write_whole
from gdexp.store.sweeps import MANIFEST, Sweep
from gdexp.text import user_path, without_secrets

REPORT = "report.html"
WITH_DATA = "with_data"  # the subfolder of an export for all that tells of a user's rows
# A sweep replaces these files in its folder, but only if their first bytes show that gdexp
# wrote them.
_OPENINGS = {
    "results.csv": b"name,run_id,status,",
    "summary.csv": b"dataset,method,best_lr,",
    "model_choice.csv": b"dataset,model,best,",
    REPORT: b"gdexp report</title>",
    MANIFEST: b'{"format": ',
}
_OPENING_BYTES = 2000  # A report's title comes within these, even after a long experiment name.
_YAML_OPENING = b"# Written by gdexp.\n"


def check_sweep_folder(sweep: Sweep) -> None:
    """Refuse a folder in which the sweep would replace its own data, an export or a user's file."""
    holds_a_sweep = (manifest := sweep.folder / MANIFEST).is_file()
    remedy = "Rename it, or choose another hydra.run.dir."
    for name in _OPENINGS:
        if (path := sweep.folder / name).exists():
            check_own(path, name, remedy)
            if not holds_a_sweep or _is_among(path, data_files(sweep)):
                raise GdexpError(f"gdexp would replace {path}, which is yours. {remedy}")
    if holds_a_sweep and _belongs_to_export(manifest):
        raise GdexpError(f"{sweep.folder} holds an export. Choose another hydra.run.dir.")


def write_hydra_files(folder: Path, contents: dict[str, Any]) -> None:
    """Write .hydra/, unless the folder is another Hydra program's, which has its own there."""
    paths = {folder / name: content for name, content in contents.items()}
    if any(path.exists() and not path.read_bytes().startswith(_YAML_OPENING) for path in paths):
        return
    for path, content in paths.items():
        text = yaml.dump(
            _masked(content), Dumper=yaml.CSafeDumper, allow_unicode=True, sort_keys=False
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, _YAML_OPENING + text.encode())


def _masked(node: Any) -> Any:
    """Mask each string by itself, since a mask in the finished text could break its quoting."""
    if isinstance(node, dict):
        return {key: _masked(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_masked(value) for value in node]
    return without_secrets(node) if isinstance(node, str) else node


def _belongs_to_export(manifest: Path) -> bool:
    try:
        return is_export(read_json(manifest))
    except ValueError:  # A damaged manifest is mended by repeating its sweep.
        return False


def check_own(path: Path, kind: str, remedy: str) -> None:
    """Refuse to replace a file unless it opens as gdexp's file of this `kind` does."""
    if path.exists():
        with path.open("rb") as file:
            if _OPENINGS[kind] not in file.read(_OPENING_BYTES):
                raise GdexpError(f"gdexp would replace {path}, which is yours. {remedy}")


def data_files(sweep: Sweep) -> set[Path]:
    return {path for run in sweep.entries if (path := data_path(run.config, sweep.location.root))}


def check_output(output: Path, location: Location, inputs: Iterable[Path]) -> None:
    """Refuse a `-o` that names one of these inputs, a run's data, the store, code or a config."""
    if not output.is_file():
        return
    database = location.database
    kept = [*inputs, location.outputs / LATEST, *([database] if database else [])]
    if database and database.is_file():
        with suppress(sqlite3.Error), embedded.opened(database) as db:
            for directory, typed in tables.data_files(db):
                kept += [root / user_path(typed) for root in (location.root, Path(directory))]
    if (
        _is_among(output, kept)
        or output.resolve().is_relative_to(location.artifacts.resolve())
        or output.suffix.lower() in (".py", ".yaml", ".db")
        or output.name == MANIFEST
    ):
        raise GdexpError(f"-o would overwrite {output}, which gdexp reads. Choose another file.")


def _is_among(path: Path, others: Iterable[Path]) -> bool:
    return any(other.is_file() and path.samefile(other) for other in others)

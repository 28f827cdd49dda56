"""Applying a recorded run to new rows. It needs the run's files and no training data."""

import sqlite3
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gdexp.commands.outputs import check_output
from gdexp.config.run import instantiate
from gdexp.data.prediction import predicted_columns, score
from gdexp.data.recipe import Recipe
from gdexp.errors import GdexpError
from gdexp.settings import Config
from gdexp.store import embedded
from gdexp.store.files import THETA, read_config, read_theta
from gdexp.store.location import Location, run_prefix
from gdexp.store.provenance import data_path
from gdexp.store.replacing import write_whole
from gdexp.store.store import Store
from gdexp.tables.libsvm import SparseTable
from gdexp.tables.readers import read_table
from gdexp.tables.reading import Reading, as_list
from gdexp.tables.table import Table
from gdexp.text import printable, user_path
from gdexp.views.files.long_tables import csv_bytes
from gdexp.views.terminal.page import near

_MOST_SPARSE_COLUMNS = 1000  # Of a wider LIBSVM file, only the labels are written out again.


def predict(
    run: str, typed: str, uri: str | None, output: Path | None, keys: dict[str, str]
) -> int:
    location = Location.around(Path.cwd(), uri)
    model, config = _model(run_prefix(run), location)
    if model["recipe"] is None:
        raise GdexpError(
            f"Run {run} descended a landscape, so it has no model. Choose a run on data."
        )
    if model["status"] == "diverged":
        raise GdexpError(
            f"Run {run} diverged, so its θ means nothing. Choose a run that converged."
        )
    path = user_path(typed)
    if not path.is_file():
        raise GdexpError(
            f"{typed} is {'a folder' if path.is_dir() else 'not there'}. Name a table file."
        )
    if output:
        training = (data_path(config, root) for root in (location.root, Path.cwd()))
        check_output(output, location, [path, *filter(None, training)])
    if output and output.suffix.lower() in (".xlsx", ".xls", ".parquet"):
        raise GdexpError(f"predict writes CSV, which Excel opens too. Name it {output.stem}.csv.")

    recipe = Recipe.from_json(model["recipe"])
    reading = instantiate("dataset", Reading, _typed(keys) | {"path": typed})
    missing = [*recipe.na_values, *as_list(reading.na_values)]
    names = [source.name for source in recipe.inputs] if recipe.named and recipe.columns else []
    table = read_table(path, replace(reading, na_values=missing), names, verbatim=True)
    recipe, theta = replace(recipe, na_values=missing), np.array(model["theta"])
    scores = score(recipe, theta, table)
    given = _to_repeat(table)
    added = predicted_columns(recipe, scores.values)
    content = csv_bytes([*_headings(given, added), *added], [*given.columns, *added.values()])
    if output:
        write_whole(output, content)
        # Standard output is kept for CSV alone.
        print(printable(f"Written: {near(output)}"), file=sys.stderr)
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
    notices = scores.notices
    if model["status"] not in ("converged", "noise_floor"):
        notices.append(f"The run ended as {model['status']}, so its θ is not the optimum.")
    for notice in notices:
        print(notice, file=sys.stderr)
    return 0


def _to_repeat(table: Table | SparseTable) -> Table:
    """The columns that are written out again beside the predictions."""
    if isinstance(table, Table):
        return table
    if len(table.numbers) > _MOST_SPARSE_COLUMNS:
        table = replace(table, x=table.x[:, :0], numbers=table.numbers[:0])
    return table.dense()


def _model(prefix: str, location: Location) -> tuple[dict[str, Any], Config]:
    # A local store's files are found without the seconds that MLflow takes to start.
    found = list(location.artifacts.glob(f"{prefix}*/artifacts/{THETA}"))
    if location.database and len(found) == 1:
        if location.database.is_file():
            with suppress(sqlite3.Error):  # The store may be read-only, and is not needed.
                embedded.tidy(location.database, location)
        folder = found[0].parent
    else:
        store = Store(location)
        folder = store.artifacts(store.by_prefix(prefix).run_id)
    return read_theta(folder), read_config(folder)


def _typed(keys: dict[str, str]) -> dict[str, Any]:
    """Values as a sweep's command line would read them."""
    if not keys:
        return {}
    from gdexp.config.overrides import Parser

    parsed = (Parser(None).parse(f"{key}={text}") for key, text in keys.items())
    return {o.key_or_group.removeprefix("dataset."): o.value() for o in parsed}


def _headings(table: Table, added: dict[str, Any]) -> list[str]:
    return [f"{name}_given" if name in added else name for name in table.headings or table.names]

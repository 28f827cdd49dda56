"""Applying a recorded run to new rows. It needs the run's theta.json and nothing else."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gdexp.core.compute import Array
from gdexp.core.sigmoid import sigmoid
from gdexp.data.asides import aside_rows, without
from gdexp.data.prediction import score_table
from gdexp.data.readers import read_table
from gdexp.data.recipe import Recipe
from gdexp.data.table import Table
from gdexp.errors import GdexpError
from gdexp.settings.datasets import Reading, as_list
from gdexp.settings.run import instantiate
from gdexp.text import count, user_path
from gdexp.tracking.files import THETA, read_theta
from gdexp.tracking.location import Location, run_prefix
from gdexp.tracking.store import Store
from gdexp.views.spreadsheet import csv_bytes


def predict(
    run: str, typed: str, uri: str | None, output: Path | None, keys: dict[str, str]
) -> int:
    model = _model(run_prefix(run), Location.around(Path.cwd(), uri))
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
    if output and output.exists() and output.samefile(path):
        raise GdexpError(f"-o would overwrite {typed} itself. Choose another file.")
    if output and output.suffix.lower() in (".xlsx", ".xls", ".parquet"):
        raise GdexpError(f"predict writes CSV, which Excel opens too. Name it {output.stem}.csv.")

    recipe = Recipe.from_json(model["recipe"])
    reading = instantiate("dataset", Reading, _typed(keys) | {"path": typed})
    missing = [*recipe.na_values, *as_list(reading.na_values)]
    table = read_table(path, replace(reading, na_values=missing), verbatim=True)
    cells = list(table.columns)
    kept = without(table, asides := aside_rows(table))
    scores = score_table(replace(recipe, na_values=missing), np.array(model["theta"]), table)

    values = np.full(len(kept), np.nan)
    values[kept] = scores.values
    added = _added_columns(recipe, values)
    content = csv_bytes([*_headings(table, added), *added], [*cells, *added.values()])
    if output:
        output.write_bytes(content)
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
    notices = scores.notices
    if asides:
        notices.append(f"No prediction for {count(len(asides), 'row')} of totals or notes.")
    if model["status"] not in ("converged", "noise_floor"):
        notices.append(f"The run ended as {model['status']}, so its θ is not the optimum.")
    for notice in notices:
        print(notice, file=sys.stderr)
    return 0


def _model(prefix: str, location: Location) -> dict[str, Any]:
    # A local store's files are found without the seconds that MLflow takes to start.
    found = list(location.artifacts.glob(f"{prefix}*/artifacts/{THETA}"))
    if location.database and len(found) == 1:
        return read_theta(found[0].parent)
    store = Store(location)
    return read_theta(store.artifacts(store.by_prefix(prefix).run_id))


def _typed(keys: dict[str, str]) -> dict[str, Any]:
    """Values as a sweep's command line would read them."""
    if not keys:
        return {}
    from gdexp.plan.overrides import Parser

    parsed = (Parser(None).parse(f"{key}={text}") for key, text in keys.items())
    return {o.key_or_group.removeprefix("dataset."): o.value() for o in parsed}


def _added_columns(recipe: Recipe, scores: Array) -> dict[str, Any]:
    if recipe.classes is None:
        return {"prediction": scores}
    labels = np.where(np.isnan(scores), "", np.array(recipe.classes)[(scores >= 0).astype(int)])
    return {"prediction": labels.tolist(), "probability": sigmoid(scores)}


def _headings(table: Table, added: dict[str, Any]) -> list[str]:
    return [f"{name}_given" if name in added else name for name in table.headings or table.names]

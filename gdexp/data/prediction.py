"""Applying a fitted θ to new rows, prepared as the training rows were."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdexp.data.recipe import Recipe
from gdexp.engine.arrays import Array
from gdexp.engine.rows import linear_scores
from gdexp.errors import GdexpError
from gdexp.objectives.logistic import likeliest, probabilities
from gdexp.redaction import on_screen
from gdexp.tables.columns import as_labels, as_numbers
from gdexp.tables.libsvm import SparseTable
from gdexp.tables.table import Table, find
from gdexp.text import count, listing


@dataclass(frozen=True)
class Scores:
    values: Array  # θᵀx for each row and output, or NaN
    notices: list[str]


def score_table(recipe: Recipe, theta: Array, table: Table) -> Scores:
    rows = len(table.rows)
    absent, unknown = np.zeros(rows, bool), np.zeros(rows, bool)
    columns, strangers = [], []
    table.doubts_points |= recipe.decimal_comma
    for source, j in zip(recipe.inputs, _positions(recipe, table), strict=True):
        if j is None:
            values = np.zeros(rows)
        elif source.levels is None:
            values = as_numbers(table, j, recipe.na_values)
            absent |= np.isnan(values)
            if (
                source.percent
                and j not in table.percents
                and 0 < np.abs(np.nan_to_num(values)).max() < 1
            ):
                raise GdexpError(
                    f"The fit read {source.name} in percent, with 20% as 20, but {table.source} "
                    "seems to hold fractions. Write its cells as text with a % sign."
                )
        else:
            labels = as_labels(table, j, recipe.na_values, "NA" in source.levels)
            values = labels.among(source.levels)
            absent |= np.isnan(labels.codes)
            unknown |= (new := np.isnan(values) & ~np.isnan(labels.codes))
            strangers += [f"{source.name}={level}" for level in labels.present(new)]
        columns.append(values)
    with np.errstate(all="ignore"):
        scores = linear_scores(recipe.features(columns, rows), theta, recipe.intercept)
    overflow = ~np.isfinite(scores).all(axis=1) & ~absent & ~unknown
    scores[absent | unknown | overflow] = np.nan
    causes = {
        "a missing value": absent,
        f"an unknown level ({listing(strangers, 5)})": unknown & ~absent,
        "numbers too large to compute with": overflow,
    }
    notices = [
        f"No prediction for {count(int(mask.sum()), 'row')} with {cause}."
        for cause, mask in causes.items()
        if mask.any()
    ]
    return Scores(scores, [*map(on_screen, table.notices), *notices])


def score_sparse(recipe: Recipe, theta: Array, table: SparseTable) -> Scores:
    """Columns that the fit has not seen count for nothing."""
    names = recipe.names[recipe.intercept :]
    if not (recipe.is_plain and all(re.fullmatch(r"x\d+", name) for name in names)):
        return score_table(recipe, theta, table.dense())
    stretches, lead = np.atleast_2d(theta), int(recipe.intercept)
    _, ours, theirs = np.intersect1d(
        [int(name[1:]) for name in names], table.numbers, return_indices=True
    )
    lined_up = np.zeros((len(stretches), lead + len(table.numbers)))
    lined_up[:, :lead], lined_up[:, lead + theirs] = stretches[:, :lead], stretches[:, lead + ours]
    return Scores(linear_scores(table.x, lined_up, recipe.intercept), [])


def predicted_columns(recipe: Recipe, scores: Array) -> dict[str, Any]:
    """The prediction, and the probability of the second of two classes or of each of more."""
    if recipe.classes is None:
        return {"prediction": scores[:, 0]}
    labels = np.where(np.isnan(scores[:, 0]), "", np.array(recipe.classes)[likeliest(scores)])
    chances = probabilities(scores).T.copy()
    if len(recipe.classes) == 2:
        return {"prediction": labels.tolist(), "probability": chances[1]}
    names = (f"probability_{label}" for label in recipe.classes)
    return {"prediction": labels.tolist(), **dict(zip(names, chances, strict=True))}


def _positions(recipe: Recipe, table: Table) -> list[int | None]:
    """Where each input is in the table; None for a column of zeros in a sparse file."""
    wanted = [source.name for source in recipe.inputs]
    if table.headings is not None:
        places = {name: j for j, name in enumerate(table.names)}
        found = [places[name] if name in places else find(table.names, name) for name in wanted]
        absent = [name for name, j in zip(wanted, found, strict=True) if j is None]
        if not absent or (table.sparse and all(name[1:].isdecimal() for name in absent)):
            return found
        if recipe.named:
            raise GdexpError(
                f"{table.source} lacks the {'columns' if absent[1:] else 'column'} "
                f"{listing(absent)}, which the fit needs. It has {listing(table.names)}."
            )
    # Where either side has no names, the width tells which of the training columns are there.
    everything = recipe.columns or [*wanted, recipe.target]
    untargeted = [name for name in everything if name != recipe.target]
    for names in (wanted, untargeted, everything):
        if len(names) == len(table.columns) and not (table.titled and table.headings is None):
            if recipe.named or table.headings:
                table.notices.append(f"Took the columns by position, as {listing(names)}.")
            return [names.index(name) for name in wanted]
    raise GdexpError(
        f"Cannot match the {count(len(table.columns), 'column')} of {table.source} to the fit. "
        f"Give it a header, or exactly these columns in order: {listing(wanted)}."
    )

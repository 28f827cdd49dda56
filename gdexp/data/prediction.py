"""Applying a fitted θ to new rows, prepared as the training rows were."""

from dataclasses import dataclass

import numpy as np

from gdexp.data.recipe import Recipe
from gdexp.engine.arrays import Array
from gdexp.errors import GdexpError, listing
from gdexp.tables.columns import as_labels, as_numbers
from gdexp.tables.table import Table
from gdexp.text import count


@dataclass(frozen=True)
class Scores:
    values: Array  # θᵀx for each row, or NaN
    notices: list[str]


def score_table(recipe: Recipe, theta: Array, table: Table) -> Scores:
    rows, lead = len(table.rows), int(recipe.intercept)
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
            labels = as_labels(table, j, recipe.na_values)
            values = labels.among(source.levels)
            absent |= np.isnan(labels.codes)
            unknown |= (new := np.isnan(values) & ~np.isnan(labels.codes))
            strangers += [f"{source.name}={level}" for level in labels.present(new)]
        columns.append(values)
    with np.errstate(all="ignore"):
        scores = recipe.features(columns, rows) @ theta[lead:] + theta[:lead].sum()
    overflow = ~np.isfinite(scores) & ~absent & ~unknown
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
    return Scores(scores, table.notices + notices)


def _positions(recipe: Recipe, table: Table) -> list[int | None]:
    """Where each input is in the table; None for a column of zeros in a sparse file."""
    wanted = [source.name for source in recipe.inputs]
    if table.headings is not None:
        found = [table.find(name) for name in wanted]
        absent = [name for name, j in zip(wanted, found, strict=True) if j is None]
        if not absent or (table.sparse and all(name[1:].isdecimal() for name in absent)):
            return found
        if recipe.named:
            raise GdexpError(
                f"{table.source} lacks the {'columns' if absent[1:] else 'column'} "
                f"{listing(absent)}, which the fit needs. It has {listing(table.names)}."
            )
    # Where either side has no names, the width tells which of the training columns are there.
    untargeted = [name for name in recipe.columns if name != recipe.target]
    for names in (wanted, untargeted, recipe.columns):
        if len(names) == len(table.columns) and not (table.titled and table.headings is None):
            if recipe.named or table.headings:
                table.notices.append(f"Took the columns by position, as {listing(names)}.")
            return [names.index(name) for name in wanted]
    raise GdexpError(
        f"Cannot match the {count(len(table.columns), 'column')} of {table.source} to the fit. "
        f"Give it a header, or exactly these columns in order: {listing(wanted)}."
    )

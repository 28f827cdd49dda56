"""Applying a fitted θ to new rows, prepared as the training rows were.

`gdexp predict`, `Result.predict` and the MLflow model all call `score`, then `predictions`. The
table readers are imported only when they are needed, so that predicting from an array stays quick.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gdexp.data.in_memory import InMemoryTable, as_table
from gdexp.data.matching import by_index, by_name, by_position, check_indices, own_width
from gdexp.data.recipe import Recipe
from gdexp.engine.arrays import Array, Indices, Mask
from gdexp.engine.memory import check_memory
from gdexp.engine.rows import Rows, is_sparse, linear_scores
from gdexp.errors import GdexpError
from gdexp.objectives.links import likeliest, mean_of, probabilities
from gdexp.redaction import on_screen
from gdexp.text import count, listing

if TYPE_CHECKING:
    from gdexp.tables.libsvm import SparseTable
    from gdexp.tables.table import Table


@dataclass(frozen=True)
class Scores:
    values: Array  # θᵀx for each row and output. A row without a prediction has NaN.
    notices: list[str]


class Predictions(NamedTuple):
    values: Array  # The target's mean or the index of a class for each row, or NaN if it has none.
    probabilities: Array | None  # A column for each class, if the link gives probabilities.


def predictions(recipe: Recipe, scores: Array) -> Predictions:
    """What scores θᵀx predict. Their last axis has an entry for each output of the fit."""
    if recipe.classes is None:
        return Predictions(mean_of(recipe.link, scores[..., 0]), None)
    chosen = np.where(np.isnan(scores[..., 0]), np.nan, likeliest(scores))
    return Predictions(chosen, probabilities(scores) if recipe.link == "logit" else None)


def new_rows(recipe: Recipe, given: Any) -> InMemoryTable:
    """A Python caller's new rows. A flat array is one row, unless the fit had one column."""
    if hasattr(given, "tocsr"):  # It comes first, because SciPy's `dok_array` is a dictionary too.
        return as_table(given, "X")
    if isinstance(given, Mapping) or _is_records(given):
        given = _frame(given)
    if np.ndim(given) == 1 and own_width(recipe) > 1:
        given = given.to_frame().T.infer_objects() if hasattr(given, "iloc") else [given]
    rows = as_table(given, "X")
    if rows.headings and _lacks_names(recipe, rows.headings):
        return InMemoryTable(rows.values.to_numpy(), None, rows.labels)
    return rows


def _is_records(given: Any) -> bool:
    return isinstance(given, list) and all(isinstance(row, Mapping) for row in given)


def _frame(given: Mapping[Any, Any] | list[Mapping[Any, Any]]) -> Any:
    """A DataFrame from a dictionary of columns, a dictionary of one row, or a list of rows."""
    import pandas

    def plain(named: Mapping[Any, Any]) -> dict[Any, Any]:
        """MLflow's server gives a cell as an array without axes, and a column with one or two."""
        return {
            name: (v[:, 0] if v.shape[1:] == (1,) else v[()]) if isinstance(v, np.ndarray) else v
            for name, v in named.items()
        }

    if isinstance(given, list):
        return pandas.DataFrame([plain(row) for row in given])
    columns = plain(given)
    is_one_row = not any(map(pandas.api.types.is_list_like, columns.values()))
    try:
        return pandas.DataFrame([columns] if is_one_row else columns)
    except ValueError as error:
        raise GdexpError(
            "X is a dictionary whose values do not form a table. Give each name one cell, or a "
            "flat list with a cell for each row."
        ) from error


def _lacks_names(recipe: Recipe, headings: list[str]) -> bool:
    """Whether the headings are only pandas' own 0, 1, …, and name none of the fit's columns."""
    counted = all(heading == str(j) for j, heading in enumerate(headings))
    return counted and set(headings).isdisjoint(source.name for source in recipe.inputs)


def score(recipe: Recipe, theta: Array, rows: "InMemoryTable | Table | SparseTable") -> Scores:
    """θᵀx for each of the rows, with notices about those that get none."""
    if isinstance(rows, InMemoryTable):
        return _score_in_memory(recipe, theta, rows)
    from gdexp.tables.table import Table

    if isinstance(rows, Table):
        return _score_table(recipe, theta, rows)
    if (places := by_index(recipe, rows.numbers)) is None:
        return _score_table(recipe, theta, rows.dense())
    check_indices(recipe, rows.numbers, rows.source)
    return _score_matrix(recipe, theta, rows.x, places, [])


def _score_in_memory(recipe: Recipe, theta: Array, rows: InMemoryTable) -> Scores:
    x, notices = rows.values, []
    if rows.headings or not rows.is_numeric:
        from gdexp.tables.typed import table_in_memory

        return _score_table(recipe, theta, table_in_memory(rows.headings, rows.columns))
    width = x.shape[1]
    # The sparse matrix of a LIBSVM file ends at that file's last index, so its width may differ.
    if is_sparse(x) and recipe.libsvm_indices and width != own_width(recipe):
        first, width = recipe.libsvm_indices[0], own_width(recipe)
        notices.append(
            f"X has {count(x.shape[1], 'column')} and the fit had {width:,}, so they were taken "
            f"as x{first} to x{first + x.shape[1] - 1}."
        )
    places = by_position(recipe, width, "X", may_hold_target=False)
    places[places >= x.shape[1]] = -1
    return _score_matrix(recipe, theta, x, places, notices)


def _score_matrix(
    recipe: Recipe, theta: Array, x: Rows, places: Indices, notices: list[str]
) -> Scores:
    """`places` has the column of x for each input, or -1 for an input that is all zeros."""
    if recipe.is_plain and not recipe.na_values and not recipe.has_percents:
        with np.errstate(all="ignore"):
            scores = linear_scores(
                x, _lined_up(recipe, theta, places, x.shape[1]), recipe.intercept
            )
        if not _overflowed(recipe, scores).any():
            return Scores(scores, notices)
        if is_sparse(x):  # It holds no missing values.
            return _explained(recipe, scores, {}, notices)

    if not len(places):  # Only the intercept was fitted.
        return Scores(linear_scores(x[:, :0], theta, recipe.intercept), notices)
    from gdexp.tables.typed import table_in_memory

    # Powers, levels and missing values need the inputs in full, but not the other columns.
    check_memory(x.shape[0], len(places), "Predict fewer rows at a time.")
    present = x[:, places[places >= 0]]
    inputs = np.zeros((len(places), x.shape[0]))
    inputs[places >= 0] = (present.toarray() if is_sparse(x) else present).T
    table = table_in_memory([source.name for source in recipe.inputs], list(inputs))
    table.notices += notices
    return _score_table(recipe, theta, table)


def _lined_up(recipe: Recipe, theta: Array, places: Indices, width: int) -> Array:
    """θ for a matrix of this width. Columns that the fit has not seen count for nothing."""
    stretches, first_feature, present = np.atleast_2d(theta), int(recipe.intercept), places >= 0
    lined_up = np.zeros((len(stretches), first_feature + width))
    lined_up[:, :first_feature] = stretches[:, :first_feature]
    lined_up[:, first_feature + places[present]] = stretches[:, first_feature:][:, present]
    return lined_up


def _score_table(recipe: Recipe, theta: Array, table: "Table") -> Scores:
    from gdexp.tables.summary_rows import drop_rows, summary_rows

    table = copy(table)  # The caller's table keeps its rows of totals.
    places = _places(recipe, table)
    levels = {level for source in recipe.inputs for level in source.levels or ()}
    summaries = [i for i, label in summary_rows(table).items() if label not in levels]
    kept = drop_rows(table, summaries)
    columns, causes = _read_inputs(recipe, table, places)
    with np.errstate(all="ignore"):
        scores = linear_scores(recipe.features(columns, len(table.rows)), theta, recipe.intercept)
    found = _explained(recipe, scores, causes, list(map(on_screen, table.notices)))
    if not summaries:
        return found
    values = np.full((len(kept), scores.shape[1]), np.nan)
    values[kept] = found.values
    notice = f"No prediction for {count(len(summaries), 'row')} of totals or notes."
    return Scores(values, [*found.notices, notice])


def _places(recipe: Recipe, table: "Table") -> Sequence[int]:
    if table.headings is not None and (found := by_name(recipe, table)) is not None:
        return found
    # Lines were skipped above a table without a header, so its columns may have had names.
    doubtful = table.titled and table.headings is None
    places = by_position(recipe, len(table.columns), table.source, table.has_keys, doubtful)
    if recipe.named or table.headings or len(places) < len(table.columns):
        taken = (
            f"{source.name} as column {j + 1}"
            for source, j in zip(recipe.inputs, places, strict=True)
        )
        table.notices.append(f"Took the columns by position: {listing(taken)}.")
    return list(places.tolist())


def _read_inputs(
    recipe: Recipe, table: "Table", places: Sequence[int]
) -> tuple[list[Array], dict[str, Mask]]:
    """Each input's numbers or level indices, and the rows that cannot be predicted, by cause."""
    from gdexp.tables.columns import as_labels, as_numbers

    absent, unknown = np.zeros((2, len(table.rows)), bool)
    columns, new_levels = [], []
    table.point_may_group |= recipe.decimal_comma
    for source, j in zip(recipe.inputs, places, strict=True):
        if source.levels is None:
            values = as_numbers(table, j, recipe.na_values)
            absent |= np.isnan(values)
            in_fractions = source.percent and 0 < np.abs(np.nan_to_num(values)).max(initial=0) < 1
            if in_fractions and j not in table.percents:
                raise GdexpError(
                    f"The fit read {source.name} in percent, with 20% as 20, but {table.source} "
                    "seems to hold fractions. Write its cells as text with a % sign."
                )
        else:
            labels = as_labels(table, j, recipe.na_values, "NA" in source.levels)
            values = labels.among(source.levels)
            absent |= np.isnan(labels.codes)
            unknown |= (new := np.isnan(values) & ~np.isnan(labels.codes))
            new_levels += [f"{source.name}={level}" for level in labels.present(new)]
        columns.append(values)
    return columns, {
        "a missing value": absent,
        f"an unknown level ({listing(new_levels, 5)})": unknown,
    }


def _overflowed(recipe: Recipe, scores: Array) -> Mask:
    """Which scores are not finite, or predict a mean that is not."""
    means = scores if recipe.classes else mean_of(recipe.link, scores)
    return np.asarray(~(np.isfinite(scores) & np.isfinite(means)))


def _explained(
    recipe: Recipe, scores: Array, causes: dict[str, Mask], notices: list[str]
) -> Scores:
    """Blank the rows that cannot be predicted, and count each under its first cause."""
    overflow = np.asarray(_overflowed(recipe, scores).any(axis=1))
    causes = causes | {"numbers too large to compute with": overflow}
    blanked = np.zeros(len(scores), bool)
    for cause, rows in causes.items():
        if fresh := int(np.count_nonzero(rows & ~blanked)):
            notices.append(f"No prediction for {count(fresh, 'row')} with {cause}.")
        blanked |= rows
    scores[blanked] = np.nan
    return Scores(scores, notices)


def predicted_columns(recipe: Recipe, scores: Array) -> dict[str, Any]:
    """The prediction, and any probability: of the second of two classes, or of each of more."""
    values, chances = predictions(recipe, scores)
    if recipe.classes is None:
        return {"prediction": values}
    labels = np.array([*recipe.classes, ""])[np.nan_to_num(values, nan=-1).astype(int)]
    columns = {"prediction": labels.tolist()}
    if chances is None:
        return columns
    if len(recipe.classes) == 2:
        return columns | {"probability": chances[:, 1].copy()}
    names = (f"probability_{label}" for label in recipe.classes)
    return columns | dict(zip(names, chances.T.copy(), strict=True))

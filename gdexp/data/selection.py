"""Deciding what each column and row of a table is for, and saying so."""

from collections import defaultdict

import numpy as np

from gdexp.data.classes import MOST_CLASSES, checked
from gdexp.data.counters import counts_rows, is_counter, is_saved_index
from gdexp.data.datasets import File
from gdexp.data.recipe import Data, Input, Recipe, has_powers
from gdexp.data.remedies import bad_columns, complete_rows
from gdexp.data.sums import sum_row
from gdexp.engine.arrays import Array, Mask
from gdexp.engine.memory import check_memory
from gdexp.errors import GdexpError
from gdexp.redaction import screen_only
from gdexp.tables.columns import (
    BadColumn,
    Labels,
    Missing,
    as_labels,
    as_numbers,
    kind_of,
    level_order,
    merge_spellings,
    normalized_label,
)
from gdexp.tables.reading import as_list
from gdexp.tables.summary_rows import is_margin, summary_rows, without
from gdexp.tables.table import Table, position, row_numbers
from gdexp.text import count, listing

MOST_LEVELS = 50
Columns = dict[int, Array | Labels]  # by their positions in the table


def select(table: Table, settings: File, classifies: bool) -> Data:
    notices, missing = table.notices, as_list(settings.na_values)
    target, candidates, categorical = _roles(table, settings, missing)
    if summaries := summary_rows(table, {*categorical, *[target] * classifies}):
        labels = listing(dict.fromkeys(repr(label[:30]) for label in summaries.values()), 5)
        which = screen_only(labels, row_numbers(table, list(summaries)))
        notices.append(f"Left out {count(len(summaries), 'row')} of totals or notes: {which}.")
        without(table, summaries)
    if not len(table.rows):
        raise GdexpError(f"{table.source} has only totals. Give it the rows that they add up.")

    why = " (the last column; dataset.target changes that)" * (settings.target is None)
    notices.append(f"Target: {table.names[target]}{why}.")
    left_out: dict[str, list[str]] = defaultdict(list)
    columns: Columns = {}
    faults = []
    for j in (target, *candidates):
        is_named = j == target or j in categorical or settings.features is not None
        if not is_named and is_margin(table, j):
            left_out["notes beside the table"].append(table.names[j])
            continue
        try:
            column = (
                _read_target(table, j, missing, classifies)
                if j == target
                else _read_feature(table, j, missing, j in categorical, settings.intercept)
            )
        except BadColumn as fault:
            faults.append(fault)
            continue
        if not isinstance(column, str):
            columns[j] = column
        elif settings.features is not None and column not in ("constant", "empty"):
            raise GdexpError(
                f"dataset.features names {table.names[j]}, which holds {column}. Leave it out, "
                "or name it in dataset.categorical."
            )
        else:
            left_out[column].append(table.names[j])
    if faults:
        raise bad_columns(table, settings, faults, table.names[target])
    columns = _without_sum_row(table, settings, columns)
    if settings.features is None:
        for j in _counters(table, settings, columns, target):
            left_out["row numbers"].append(table.names[j])
            del columns[j]

    absent = {
        table.names[j]: np.isnan(column.codes if isinstance(column, Labels) else column)
        for j, column in columns.items()
    }
    complete, loss = complete_rows(table, settings, absent, table.names[target])
    notices += filter(None, [loss])
    outcome = columns.pop(target)
    try:
        return _assemble(table, settings, target, outcome, columns, complete, left_out)
    except GdexpError as error:  # With most rows gone, that may be the cause.
        if 2 * complete.sum() < len(complete):
            raise GdexpError(f"{error.marked} {loss}") from None
        raise


def _without_sum_row(table: Table, settings: File, columns: Columns) -> Columns:
    found = sum_row([column for column in columns.values() if not isinstance(column, Labels)])
    if not found:
        return columns
    row = table.rows[found.position]
    if not (found.is_certain and settings.drop_sums):
        table.notices.append(
            f"Row {row} equals the sum of the others. If it is a total, remove it."
        )
        return columns
    remedy = "; dataset.drop_sums=false keeps it" * table.has_keys
    table.notices.append(f"Left out row {row}, which is the sum of the others{remedy}.")
    kept = without(table, [found.position])
    return {
        j: column._replace(codes=column.codes[kept]) if isinstance(column, Labels) else column[kept]
        for j, column in columns.items()
    }


def _counters(table: Table, settings: File, columns: Columns, target: int) -> list[int]:
    """The features that only number the rows. A sole feature is never among them."""
    varying, counters = 0, []
    for j, column in columns.items():
        if j == target or isinstance(column, Labels):
            varying += j != target
            continue
        values = _present(column)
        if not len(values) or _is_idle(values, intercept=True):
            continue
        varying += 1
        if is_saved_index(table.headings, j, values) or (
            settings.drop_counters and is_counter(table.headings, j, values)
        ):
            counters.append(j)
    return counters if len(counters) < varying else counters[:-1]


def _assemble(
    table: Table,
    settings: File,
    target: int,
    outcome: Array | Labels,
    columns: Columns,
    complete: Mask,
    left_out: dict[str, list[str]],
) -> Data:
    notices = table.notices
    kept = slice(None) if complete.all() else complete
    inputs: list[Input] = []
    values: list[Array] = []
    for j, column in columns.items():
        levels = column.present(complete) if isinstance(column, Labels) else None
        numbers = (column.among(levels or []) if isinstance(column, Labels) else column)[kept]
        if _is_idle(numbers, settings.intercept):
            left_out["constant"].append(table.names[j])
            continue
        # Without an intercept, the first category's own indicator stands in for it.
        baseline = settings.intercept or any(source.levels for source in inputs)
        powers = settings.degree == 1 or has_powers(numbers)
        inputs.append(Input(table.names[j], levels, int(baseline), j in table.percents, powers))
        values.append(numbers)
        notices += _remarks(inputs[-1], numbers, len(columns) > 1 and bool(table.headings))
    notices += [
        f"Left out {count(len(names), 'column')} ({why}): {listing(names)}."
        + " A column that dataset.features names is kept."
        * (why == "row numbers" and table.has_keys)
        for why, names in left_out.items()
    ]
    if not inputs and not (settings.intercept and set(left_out) == {"constant"}):
        raise GdexpError(
            f"{table.source} has no usable feature beside the target {table.names[target]}. "
            + " ".join(notices[-len(left_out) :] if left_out else ["Check its delimiter."])
        )

    y, classes = _targets(table, target, outcome, complete)
    recipe = Recipe(
        inputs,
        table.names[target],
        settings.intercept,
        settings.degree,
        classes,
        na_values=as_list(settings.na_values),
        columns=table.names,
        named=table.headings is not None,
        decimal_comma=table.decimal == "comma",
        interactions=settings.interactions,
        cross_categories=settings.cross_categories,
    )
    remedy = "Lower dataset.degree, or use fewer columns."
    check_memory(len(y), recipe.width, remedy, classes=classes)
    return Data(recipe.features(values, len(y)), y, recipe, notices)


def _roles(table: Table, settings: File, missing: Missing) -> tuple[int, list[int], set[int]]:
    """The target, the columns that may be features, and those that are categories by order."""
    features, excluded, categorical = (
        [
            position(table.names, column, f"dataset.{key}", table.source, table.guessed_encoding)
            for column in as_list(getattr(settings, key))
        ]
        for key in ("features", "exclude", "categorical")
    )
    everything = range(len(table.names))
    if settings.target is None:
        free = (j for j in reversed(everything) if j not in features and j not in excluded)
        usable = (j for j in free if j not in table.opaque and not is_margin(table, j))
        target = next((j for j in usable if kind_of(table, j, missing) != "empty"), None)
        if target is None:
            raise GdexpError(f"No column of {table.source} is left to predict. Set dataset.target.")
    else:
        target = position(
            table.names, settings.target, "dataset.target", table.source, table.guessed_encoding
        )
    if target in features:
        raise GdexpError(f"dataset.features holds the target {table.names[target]}. Remove it.")
    chosen = everything if settings.features is None else dict.fromkeys(features)
    barred = {target, *excluded}
    return target, [j for j in chosen if j not in barred], set(categorical)


def read_labels(table: Table, j: int, missing: Missing) -> Labels:
    labels = as_labels(table, j, missing)
    if len(labels.levels) > 2 and kind_of(table, j, missing) == "numbers":
        as_numbers(table, j, missing)  # A stray word gets its own message.
    if 2 < len(labels.levels) <= 4 * MOST_CLASSES:
        labels = merge_spellings(table, j, labels)
    ordered = sorted(labels.levels, key=lambda level: level_order(level.casefold()))
    return Labels(ordered, labels.among(ordered))


def _read_target(table: Table, j: int, missing: Missing, classifies: bool) -> Array | Labels:
    kind = kind_of(table, j, missing)
    if classifies:
        return read_labels(table, j, missing)
    if kind not in ("numbers", "empty"):
        raise GdexpError(
            f"The target {table.names[j]} of {table.source} holds {kind}, not numbers. Name "
            "another column in dataset.target, or use objective=logistic for classes."
        )
    return as_numbers(table, j, missing)


def _read_feature(
    table: Table, j: int, missing: Missing, categorical: bool, intercept: bool
) -> Array | Labels | str:
    """A column's values, or the reason to leave it out."""
    kind = kind_of(table, j, missing)
    if kind == "empty" or (kind not in ("numbers", "text") and not categorical):
        return kind
    if categorical or kind == "text":
        labels = as_labels(table, j, missing, na_is_level=kind == "text")
        rows = int(np.isfinite(labels.codes).sum())
        few = min(MOST_LEVELS, max(rows / 2, min(rows - 1, 5), 2))
        if not categorical:
            if len(labels.levels) > 4 * few or len(set(map(normalized_label, labels.levels))) > few:
                return "free text"
            labels = merge_spellings(table, j, labels)
        return "constant" if len(labels.levels) < 2 else labels
    numbers = as_numbers(table, j, missing)
    if not len(present := _present(numbers)):
        return "empty"
    return "constant" if _is_idle(present, intercept) else numbers


def _present(numbers: Array) -> Array:
    return numbers[~np.isnan(numbers)] if np.isnan(numbers).any() else numbers


def _is_idle(values: Array, intercept: bool) -> bool:
    """Whether a column is constant, and is not standing in for the intercept."""
    constant = values[0] == values[-1] and (values == values[0]).all()
    return bool(constant and (intercept or not values[0]))


def _remarks(source: Input, values: Array, may_count_rows: bool) -> list[str]:
    if source.levels:
        indicators = count(len(source.levels) - source.baseline, "indicator column")
        remarks = [
            f"Turned {source.name} into {indicators}; its levels are {listing(source.levels, 8)}."
        ]
        if "NA" in source.levels:
            remarks.append(
                f'NA is a level of {source.name}; "dataset.na_values=[NA]" makes it missing.'
            )
        return remarks
    if may_count_rows and counts_rows(values):
        return [f"{source.name} only counts the rows; dataset.exclude={source.name} leaves it out."]
    return []


def _targets(
    table: Table, j: int, outcome: Array | Labels, complete: Mask
) -> tuple[Array, list[str] | None]:
    if not isinstance(outcome, Labels):
        return outcome[complete], None
    classes = outcome.present(complete)
    codes = outcome.among(classes)[complete]
    table.notices += checked(codes, classes, f"{table.names[j]} of {table.source}")
    return codes, classes

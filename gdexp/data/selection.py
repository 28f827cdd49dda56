"""Deciding what each column and row of a table is for, and saying so."""

from collections import defaultdict

import numpy as np

from gdexp.data.classes import MOST_CLASSES, checked
from gdexp.data.datasets import File
from gdexp.data.recipe import Data, Input, Recipe, has_powers
from gdexp.data.remedies import bad_columns, complete_rows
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
from gdexp.tables.summary_rows import summary_rows, without
from gdexp.tables.table import Table, position, row_numbers
from gdexp.text import count, listing

MOST_LEVELS = 50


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
    columns: dict[int, Array | Labels] = {}
    faults = []
    for j in (target, *candidates):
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
        elif settings.features is not None and column not in ("constant", "empty", "row numbers"):
            raise GdexpError(
                f"dataset.features names {table.names[j]}, which holds {column}. Leave it out, "
                "or name it in dataset.categorical."
            )
        else:
            left_out[column].append(table.names[j])
    if faults:
        raise bad_columns(table, settings, faults, table.names[target])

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


def _assemble(
    table: Table,
    settings: File,
    target: int,
    outcome: Array | Labels,
    columns: dict[int, Array | Labels],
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
        for why, names in left_out.items()
    ]
    if not inputs and not (settings.intercept and set(left_out) == {"constant"}):
        raise GdexpError(
            f"{table.source} has no usable feature beside the target {table.names[target]}. "
            + " ".join(notices[-len(left_out) :] if left_out else ["Check its delimiter."])
        )

    y, classes = _targets(table, target, outcome, complete)
    if len(y) > 4 and all(v[-1] and np.isclose(v[:-1].sum(), v[-1]) for v in (y, *values[:1])):
        notices.append(
            f"Row {table.rows[complete][-1]} equals the sum of those above. "
            "If it is a total, label it Total."
        )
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
        target = next(
            (j for j in free if kind_of(table, j, missing) != "empty" and j not in table.opaque),
            None,
        )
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
    present = numbers[~np.isnan(numbers)] if np.isnan(numbers).any() else numbers
    if not len(present):
        return "empty"
    unnamed = j == 0 and table.headings and table.headings[0] in ("", "Unnamed: 0")
    if unnamed and (present % 1 == 0).all() and len(np.unique(present)) == len(present):
        return "row numbers"
    return "constant" if _is_idle(present, intercept) else numbers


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
    spans = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1 > 2
    if may_count_rows and spans and (np.diff(values) == 1).all():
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

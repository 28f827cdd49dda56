"""Deciding which columns and rows of a table are fitted, and saying so."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gdexp.data.classes import class_notices
from gdexp.data.column_values import (
    is_useless_constant,
    read_feature,
    read_target,
    without_missing,
)
from gdexp.data.counters import counts_rows, is_counter, is_saved_index
from gdexp.data.datasets import File
from gdexp.data.recipe import Data, Input, Recipe, has_powers
from gdexp.data.remedies import bad_columns, complete_rows
from gdexp.data.roles import Roles, roles_of
from gdexp.data.sums import sum_row
from gdexp.data.weights import origin_of, read_weights, weights_notice
from gdexp.engine.arrays import Array, Mask
from gdexp.engine.memory import check_memory
from gdexp.errors import GdexpError
from gdexp.grouping import grouped
from gdexp.redaction import screen_only
from gdexp.tables.columns import BadColumn, Labels
from gdexp.tables.reading import as_list
from gdexp.tables.summary_rows import drop_rows, is_side_note, summary_rows
from gdexp.tables.table import Table, row_numbers
from gdexp.text import count, listing

Columns = dict[int, Array | Labels]  # The keys are positions in the table.
_ROW_NUMBERS = "row numbers"


class _Found(NamedTuple):
    """What reading the target and the possible features gave."""

    columns: Columns
    left_out: dict[int, str]  # The reason for each column that is no feature.
    faults: list[BadColumn]


def select(table: Table, settings: File, classifies: bool) -> Data:
    """The table's features, target and weights. Rows are taken out of `table` on the way."""
    roles = roles_of(table, settings)
    _drop_summary_rows(table, roles, classifies)
    why = " (the last column; dataset.target changes that)" * (settings.target is None)
    table.notices.append(f"Target: {table.names[roles.target]}{why}.")
    found, weights = _read_columns(table, settings, roles, classifies), None
    if roles.weight is not None:
        weights = read_weights(table, roles.weight, as_list(settings.na_values))
        table.notices.append(weights_notice(weights, table.names[roles.weight]))
        if (weights == 0).any():
            rows_before = table.rows
            table.keep(weights != 0)
            found = _read_again(table, settings, roles, classifies, found)
            weights = weights[np.isin(rows_before, table.rows)]  # A row of sums may be gone too.
    if found.faults:
        raise bad_columns(table, settings, found.faults, table.names[roles.target])

    required = {roles.target: found.columns[roles.target]}
    if roles.weight is not None and weights is not None:
        required[roles.weight] = weights
    absent = {
        table.names[j]: gaps
        for j, column in (required | found.columns).items()
        if (gaps := np.isnan(column.codes if isinstance(column, Labels) else column)).any()
    }
    complete, notice = complete_rows(table, settings, absent, [table.names[j] for j in required])
    table.notices += filter(None, [notice])
    try:
        data = _assemble(table, settings, roles, found, complete)
    except GdexpError as error:  # With most rows gone, that may be the cause.
        if 2 * complete.sum() < len(complete):
            raise GdexpError(f"{error.marked} {notice}") from None
        raise
    return data if weights is None else replace(data, weights=weights[complete])


def _drop_summary_rows(table: Table, roles: Roles, classifies: bool) -> None:
    if summaries := summary_rows(table, {*roles.categorical, *[roles.target] * classifies}):
        labels = listing(dict.fromkeys(repr(label[:30]) for label in summaries.values()), 5)
        which = screen_only(labels, row_numbers(table, list(summaries)))
        table.notices.append(
            f"Left out {count(len(summaries), 'row')} of totals or notes: {which}."
        )
        drop_rows(table, summaries)
    if not len(table.rows):
        raise GdexpError(f"{table.source} has only totals. Give it the rows that they add up.")


def _read_columns(table: Table, settings: File, roles: Roles, classifies: bool) -> _Found:
    missing = as_list(settings.na_values)
    columns, left_out, faults = _Found({}, {}, [])
    for j in (roles.target, *roles.candidates):
        is_named = j == roles.target or j in roles.categorical or settings.features is not None
        if not is_named and is_side_note(table, j):
            left_out[j] = "notes beside the table"
            continue
        try:
            column = (
                read_target(table, j, missing, classifies)
                if j == roles.target
                else read_feature(table, j, missing, j in roles.categorical, settings.intercept)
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
            left_out[j] = column
    columns = _without_sum_row(table, settings, columns)
    if settings.features is None:
        for j in _counters(table, settings, columns, roles.target):
            left_out[j] = _ROW_NUMBERS
            del columns[j]
    return _Found(columns, left_out, faults)


def _read_again(
    table: Table, settings: File, roles: Roles, classifies: bool, before: _Found
) -> _Found:
    """Read the columns once the rows of weight 0 are gone, so that their cells decide nothing.

    Only the whole table shows a row of sums or a column of row numbers, so those findings stand.
    """
    counters = {j: why for j, why in before.left_out.items() if why == _ROW_NUMBERS}
    roles = roles._replace(candidates=[j for j in roles.candidates if j not in counters])
    found = _read_columns(table, settings, roles, classifies)
    return found._replace(left_out=found.left_out | counters)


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
    kept = drop_rows(table, [found.position])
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
        values = without_missing(column)
        if not len(values) or is_useless_constant(values, intercept=True):
            continue
        varying += 1
        if is_saved_index(table.headings, j, values) or (
            settings.drop_counters and is_counter(table.headings, j, values)
        ):
            counters.append(j)
    return counters if len(counters) < varying else counters[:-1]


def _assemble(table: Table, settings: File, roles: Roles, found: _Found, complete: Mask) -> Data:
    """Build the features and the target from the complete rows."""
    columns, left_out, _ = found
    outcome, target = columns.pop(roles.target), table.names[roles.target]
    kept = slice(None) if complete.all() else complete
    inputs: list[Input] = []
    values: list[Array] = []
    for j, column in columns.items():
        levels = column.present(complete) if isinstance(column, Labels) else None
        numbers = (column.among(levels or []) if isinstance(column, Labels) else column)[kept]
        if is_useless_constant(numbers, settings.intercept):
            left_out[j] = "constant"
            continue
        # Without an intercept, the first category's own indicator stands in for it.
        baseline = settings.intercept or any(source.levels for source in inputs)
        powers = settings.degree == 1 or has_powers(numbers)
        inputs.append(Input(table.names[j], levels, int(baseline), j in table.percents, powers))
        values.append(numbers)
        table.notices += _remarks(inputs[-1], numbers, len(columns) > 1 and bool(table.headings))
    table.notices += (explanations := _left_out_notices(table, left_out))
    if not inputs and not (settings.intercept and set(left_out.values()) == {"constant"}):
        raise GdexpError(
            f"{table.source} has no usable feature beside the target {target}. "
            + " ".join(explanations or ["Check its delimiter."])
        )

    y, classes = _targets(table, roles.target, outcome, complete)
    recipe = Recipe(
        inputs,
        target,
        settings.intercept,
        settings.degree,
        classes,
        na_values=as_list(settings.na_values),
        columns=table.names,
        named=table.headings is not None,
        decimal_comma=table.decimal == "comma",
        interactions=settings.interactions,
        cross_categories=settings.cross_categories,
        weight=None if roles.weight is None else table.names[roles.weight],
    )
    remedy = "Lower dataset.degree, or use fewer columns."
    check_memory(len(y), recipe.width, remedy, classes=classes)
    origin = origin_of(table).of_rows(complete)
    return Data(recipe.features(values, len(y)), y, recipe, table.notices, origin)


def _left_out_notices(table: Table, left_out: dict[int, str]) -> list[str]:
    """One notice for each reason why columns were left out."""
    notices = []
    for columns in grouped(left_out, lambda j: left_out[j]):
        why, names = left_out[columns[0]], listing(table.names[j] for j in columns)
        notices.append(f"Left out {count(len(columns), 'column')} ({why}): {names}.")
        if why == _ROW_NUMBERS and table.has_keys:
            notices[-1] += " A column that dataset.features names is kept."
    return notices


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
    table.notices += class_notices(codes, classes, f"{table.names[j]} of {table.source}")
    return codes, classes

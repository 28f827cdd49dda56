"""Reading one column as numbers or as labels."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdexp.engine.arrays import Array, Mask
from gdexp.errors import GdexpError
from gdexp.redaction import screen_only
from gdexp.tables import cells
from gdexp.tables.table import Table, Text, blank, cell_text, is_numbers
from gdexp.text import number_text

Missing = Sequence[str | float]
Kind = Literal["numbers", "dates", "text", "identifiers", "neither numbers nor text", "empty"]

_SAMPLE = 1000  # A column's kind is told from this many cells, spread evenly over it.
# A column is numeric if this share of it is numbers. The share is low, so that a column with many
# stray words gets an error, and is not quietly left out as text.
_NUMERIC_SHARE = 0.2
# Some cells read both as numbers and as dates. If this share reads as numbers, they are numbers.
_MOST_NUMBERS_AMONG_DATES = 0.8
_MOST_CODES = 20  # A column of codes such as 1Story or 3+ has at most this many different cells.
_FEWEST_WORDED_LEVELS = 4  # With fewer levels, one word among numbers is likelier a stray cell.
_VALUES_PER_IDENTIFIER = 50  # Where identifiers are rarer than this, they are typing errors.


class BadColumn(GdexpError):
    """A fault in one column. It keeps its parts, so that one message can name several columns."""

    def __init__(self, source: str, name: str, fault: str, remedy: str, strays: list[str]) -> None:
        super().__init__(f"{source}, column {name}, {fault}. {remedy}")
        self.name, self.fault, self.remedy, self.strays = name, fault, remedy, strays


class Labels(NamedTuple):
    levels: list[str]  # They are sorted.
    codes: Array  # Each row's index into `levels`, or NaN for a missing cell.

    def among(self, levels: list[str]) -> Array:
        """Each row's index into other levels, or NaN. The exact spelling wins over a near one."""
        index = {
            normalized_label(level): float(i)
            for i, level in enumerate(levels)
            if not is_code(level)
        }
        exact = {level: float(i) for i, level in enumerate(levels)}
        found = [
            exact[v] if v in exact else index.get(normalized_label(v), np.nan) for v in self.levels
        ]
        return _recode(self.codes, found)

    def present(self, rows: Mask) -> list[str]:
        return [self.levels[int(code)] for code in np.unique(self.codes[rows])]


def normalized_label(level: str) -> str:
    return cells.loose(level).rstrip(".。")


def is_code(level: str) -> bool:
    """In one or two letters, as in the genotypes Aa and aa, case may carry meaning."""
    return level.isascii() and level.isalpha() and len(level) <= 2 and level.lower() != "no"


def merge_spellings(table: Table, j: int, labels: Labels) -> Labels:
    """Give levels that differ only in how they were typed their most common spelling."""
    counts = np.bincount(
        labels.codes[~np.isnan(labels.codes)].astype(int), minlength=len(labels.levels)
    )
    kept: dict[str, str] = {}
    for index in np.argsort(-counts, kind="stable"):
        level = labels.levels[index]
        if (usual := kept.setdefault(normalized_label(level), level)) == level:
            continue
        if is_code(level) and is_code(usual):
            remedy = "Spell them alike, or keep them apart with dataset.categorical."
            problem = f"may or may not mean {screen_only(repr(usual), 'another level')}"
            _refuse(table, j, labels.codes == index, problem, remedy)
        where = f"{table.names[j]}, first in row {table.rows[(labels.codes == index).argmax()]}"
        table.notices.append(
            screen_only(
                f"Read {level!r} in {table.names[j]} as {usual!r}.",
                f"Merged another spelling of a level of {where}.",
            )
        )
    levels = [level for level in labels.levels if kept[normalized_label(level)] == level]
    return Labels(
        levels,
        _recode(labels.codes, [levels.index(kept[normalized_label(v)]) for v in labels.levels]),
    )


def _recode(codes: Array, values: Sequence[float]) -> Array:
    return np.take(np.append(values, np.nan), np.fmin(codes, len(values)).astype(int))


def _text(table: Table, j: int, missing: Missing, na_is_level: bool = False) -> Text:
    """The column with null for each missing cell."""
    words = [word for word in cells.MISSING if not (na_is_level and word == "NA")]
    words += [value for value in missing if isinstance(value, str)]
    return pc.if_else(pc.is_in(table.columns[j], pa.array(words)), None, table.columns[j])


def kind_of(table: Table, j: int, missing: Missing) -> Kind:
    """What column j holds, judged by a sample of its cells."""
    if j in table.opaque:
        return "neither numbers nor text"
    if is_numbers(column := table.columns[j]):
        return "empty" if blank(column[:1]).all() and blank(column).all() else "numbers"
    filled = _text(table, j, missing).drop_null()
    if not len(filled):
        return "empty"
    spread = np.linspace(0, len(filled) - 1, min(len(filled), _SAMPLE)).astype(int)
    sample = filled.take(spread).to_pylist()
    sample = [cell for cell in sample if cell.strip("-–—/.")] or sample  # Dashes say nothing.
    others = Counter(cell for cell in sample if not cells.is_number(cell))
    numbers = len(sample) - others.total()
    dates = sum(n for cell, n in others.items() if cells.is_date(cell))
    if 2 * dates >= len(sample) and numbers < _MOST_NUMBERS_AMONG_DATES * len(sample):
        return "dates"
    if codes := _codes(sample, others):
        return codes
    units = Counter(m[1] for cell in sample if (m := re.fullmatch(r"[\d.,]+ (\D+)", cell)))
    quantities = sum(map(cells.is_quantity, others.elements()))
    measured = max(*units.values(), 0, numbers + quantities) >= len(sample) / 2
    return "numbers" if measured or numbers >= _NUMERIC_SHARE * len(sample) else "text"


def _codes(sample: list[str], others: Counter[str]) -> Kind | None:
    """The kind of a column whose digits measure nothing, as `others`, its non-numbers, show."""
    if 2 * sum(map(cells.has_unit, others)) >= len(others):
        return None
    distinct, whole = len(set(sample)), all(cell in others or cell.isdecimal() for cell in sample)
    coded = sum(n for cell, n in others.items() if re.search(r"\d", cell))
    if distinct <= min(_MOST_CODES, len(sample) / 2 + 1) and whole:
        worded = 2 * len(others) >= max(distinct, _FEWEST_WORDED_LEVELS)  # As in f, r and 4.
        repeat = others.total() > len(others)
        return "text" if repeat and (worded or 2 * coded > others.total()) else None
    identifiers = sum(map(cells.is_identifier, others))
    is_many = identifiers > max(1, len(others) / 2, distinct / _VALUES_PER_IDENTIFIER)
    return "identifiers" if whole and is_many and others.total() < len(sample) else None


def as_numbers(table: Table, j: int, missing: Missing) -> Array:
    """The column's values, with NaN where one is missing."""
    values = table.columns[j]
    if not is_numbers(values):
        values = _parse(table, j, _text(table, j, missing))
    if (infinite := np.isinf(values)).any():
        _refuse(table, j, infinite, "is not a finite number")
    written = (str(v).replace(",", ".") if table.decimal == "comma" else str(v) for v in missing)
    codes = [float(code) for code in written if _is_plain(code)]
    return np.asarray(np.where(np.isin(values, codes), np.nan, values) if codes else values)


def as_labels(table: Table, j: int, missing: Missing, na_is_level: bool = False) -> Labels:
    """The column's levels. Numbers are spelled one way, so 1 and 1.0 are one level."""
    if is_numbers(column := table.columns[j]):  # Arrow would import pandas to convert them.
        numbers = np.unique(column[~np.isnan(column)])
        values, places = numbers.tolist(), np.asarray(numbers.searchsorted(column))  # NaN is last.
    else:
        encoded = _text(table, j, missing, na_is_level).dictionary_encode()
        values = encoded.dictionary.to_pylist()
        places = np.asarray(encoded.indices.fill_null(len(values)))
    spellings = [spelling(value) for value in values]
    levels = list(set(spellings) - {spelling(value) for value in missing})
    levels.sort(key=level_order)
    index = {level: float(i) for i, level in enumerate(levels)}
    codes = np.array([*(index.get(level, np.nan) for level in spellings), np.nan])
    return Labels(levels, codes[places])


def level_order(level: str) -> tuple[int, float, str]:
    return (0, float(level), "") if _is_plain(level) else (1, 0, level)


def _is_plain(cell: str) -> bool:
    """Whether the cell is a number, and could not be a code such as 1E5."""
    return bool(cells.PLAIN.fullmatch(cell)) and not re.search(r"[eE]\d", cell)


def spelling(value: str | float) -> str:
    """The one way in which a label is written. Integers too long for a float keep their digits."""
    if not isinstance(value, str) or (_is_plain(value) and abs(float(value)) < 2**53):
        return number_text(float(value) + 0.0)
    # Excel, pandas and Parquet each write truth values their own way.
    return value.lower() if value.lower() in ("true", "false") else value


def _parse(table: Table, j: int, text: Text) -> Array:
    if table.decimal == "point" or (table.decimal is None and not table.point_may_group):
        with suppress(pa.ArrowInvalid):
            return np.asarray(text.cast(pa.float64()))
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.utf8_normalize(text, "NFKC")
    point, comma = (_matches(text, f"^{cells.decorated(p)}$") for p in (cells.POINT, cells.COMMA))
    decimal = _decimal(table, j, text, point, comma)
    filled = np.asarray(text.is_valid())
    if (stray := filled & ~(comma if decimal == "comma" else point)).any():
        _refuse(table, j, stray, "is not a number")
    ignored = [
        _symbol(table, j, text, filled),
        " ",
        "'",
        "’",
        ")",
        "." if decimal == "comma" else ",",
    ]
    for old, new in (*((sign, "") for sign in ignored if sign), ("−", "-"), ("(", "-"), (",", ".")):
        text = pc.replace_substring(text, old, new)
    return np.asarray(text.cast(pa.float64()))


def _matches(text: Text, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))


def _decimal(table: Table, j: int, text: Text, point: Mask, comma: Mask) -> str:
    """The decimal mark: the user's word, then the column's evidence, then the file's."""
    if not table.decimal_given and (point != comma).any():
        return "comma" if comma.sum() > point.sum() else "point"
    dotted, grouped = point & _matches(text, r"\."), point & _matches(text, ",")
    doubtful = dotted * table.point_may_group | grouped * table.comma_may_be_decimal
    if doubtful.any() and not table.decimal:
        problem = "may have a decimal mark or a thousands separator"
        _refuse(table, j, doubtful, problem, "Set dataset.decimal=point or dataset.decimal=comma.")
    decimal = table.decimal or "point"
    if not table.decimal_given and (grouped.any() or (dotted.any() and decimal == "comma")):
        index = int((grouped | dotted).argmax())
        example = screen_only(text[index].as_py(), f"row {table.rows[index]}")
        table.notices.append(
            f"Read {table.names[j]} with a decimal {decimal}, though {example} allows either; "
            "dataset.decimal changes that."
        )
    return decimal


def _symbol(table: Table, j: int, text: Text, filled: Mask) -> str:
    """The currency or percent sign to drop. Every cell must have it, and no other."""
    signed = _matches(text, cells.SYMBOL)
    if not signed.any():
        return ""
    symbol = re.findall(cells.SYMBOL, text[int(signed.argmax())].as_py())[0]
    others = _matches(pc.replace_substring(text, symbol, ""), f"{cells.SYMBOL}|[A-DF-Z]")
    same = np.asarray(pc.match_substring(text, symbol).fill_null(False)) & ~others
    if (same != filled).any():
        odd = filled & ~same if 2 * same.sum() > filled.sum() else signed
        _refuse(table, j, odd, "differs from the rest in its unit", "Use one unit in the column.")
    if symbol == "%":
        table.percents.add(j)
    table.notices.append(f"Read {table.names[j]} without its {symbol} sign.")
    return str(symbol)


def _refuse(table: Table, j: int, rows: Mask, problem: str, remedy: str = "") -> NoReturn:
    index, strays = int(rows.argmax()), []
    if not remedy:
        strays = list(
            {cell_text(table.columns[j], i): 0 for i in np.flatnonzero(rows)[:_SAMPLE].tolist()}
        )
        remedy = (
            "Mend the cell, or list it in dataset.na_values."
            if table.has_keys
            else "Mend the cell."
        )
    cell = screen_only(repr(cell_text(table.columns[j], index)[:60]), "the cell")
    fault = f"row {table.rows[index]}: {cell} {problem}"
    raise BadColumn(table.source, table.names[j], fault, remedy, strays)

"""Finding the header among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gdexp.errors import GdexpError
from gdexp.redaction import screen_only
from gdexp.tables.cells import (
    MISSING,
    is_caption,
    is_comment,
    is_note,
    is_number,
    is_quantity,
    is_unit,
    loose,
)
from gdexp.tables.reading import Column, Reading, as_list
from gdexp.text import count, listing

Row = list[str]
SAMPLE_ROWS = 300  # The header and the columns are told from these.
HEADER_LIMIT = (
    f"gdexp finds the header only of a table that starts well within the first {SAMPLE_ROWS} rows. "
    "Give its row number in dataset.header=ROW, or remove the rows above it."
)
_YEARS = range(1900, 2101)  # Headings among these are taken for years.
# Headings 0, 1, 2, … cannot be told from data if the column below holds whole numbers under this.
_SMALL_COUNT = 20
_MOST_DIGITS = 9  # A longer number is no label of a column, and int() would be slow on a huge one.


class Layout(NamedTuple):
    headings: Row | None
    first: int  # The index of the first row of data.
    width: int
    skipped: list[Row]  # The titles and comments above the table.
    units: Row | None = None  # The row of units under the header, if there is one.
    is_header_short: bool = False  # Whether the header lacks a cell for the first column.

    @property
    def notices(self) -> list[str]:
        notices = []
        if self.skipped:
            opening = screen_only(f": {' '.join(filter(None, self.skipped[0]))[:40]!r}")
            notices.append(f"Skipped {count(len(self.skipped), 'line')} above the table{opening}.")
        if self.units:
            units = listing((unit[:20] for unit in self.units if unit), 6)
            which = screen_only(units, f"row {self.first}")
            notices.append(f"Left out 1 row of units under the header: {which}.")
        if self.is_header_short:
            notices.append("The header is one cell short, so the first column is called x0.")
        if self.headings is None:
            notices.append(f"No header: row {self.first + 1} is data, and columns are x0, x1, ...")
        return notices


def rows_above(reading: Reading) -> int:
    """How many rows lie above a header whose row the user gave. The sample starts below them."""
    return reading.header - 1 if type(reading.header) is int else 0


def check_table_has_begun(sample: list[Row], reading: Reading) -> None:
    """Refuse a whole sample of titles and comments, and name the limit."""
    rows = sample[rows_above(reading) :]
    if len(rows) >= SAMPLE_ROWS and all(
        not any(row) or is_comment(row) or is_note(row) for row in rows
    ):
        raise GdexpError(f"{reading.path} starts with only titles or comments. {HEADER_LIMIT}")


def find_layout(
    rows: list[Row], reading: Reading, names: Sequence[Column], quoted: bool = False
) -> Layout:
    """Where the header and the data are in these first rows of a table.

    `names` should be among the headings. `quoted` says that the rows open with a quote.
    """
    header, source = reading.header, reading.path
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        raise GdexpError(f"{source} is empty. Save the table in it, or check dataset.path.")
    lower = [rows[i] for i in filled if i >= rows_above(reading)] or [rows[filled[0]]]
    shape = _Shape(lower, set(map(str, as_list(reading.na_values))))
    if header is False:
        at = None
    elif (header is True or header == "auto") and (
        named := _named_header(rows, filled, shape, names)
    ):
        (at,) = named
    elif header is True:
        at = next((i for i in filled if shape.is_full(rows[i])), filled[0])
        if at and not shape.words(rows[at]) and _is_commented_header(rows[at - 1], shape):
            at -= 1
    elif isinstance(header, int):
        at = header - 1
        if at not in filled:
            raise GdexpError(f"Row {header} of {source} holds no header. Check dataset.header.")
    else:
        at = _guess_header(rows, filled, shape, source)

    if at is None:
        first = next((i for i in filled if shape.numbers(rows[i])), filled[0])
        return Layout(None, first, shape.width, [rows[i] for i in filled if i < first])
    below = [i for i in filled if i > at]
    units = rows[below[0]] if below[1:] and shape.is_units(rows[below[0]]) else None
    body = [rows[i] for i in below[bool(units) :]]
    written = _uncommented(rows[at], shape.width)
    headings = _aligned(written, body, shape.width, quoted)
    width = shape.width if body and len(headings) == shape.width else len(headings)
    first = (below[0] if units else at) + 1
    skipped = [rows[i] for i in filled if i < at]
    return Layout(headings, first, width, skipped, units, headings == ["", *written])


class _Shape:
    """What the lower rows of the sample say about the columns."""

    def __init__(self, rows: list[Row], missing: set[str]) -> None:
        self.missing = {*MISSING, *missing}
        counted = [row for row in rows if any(map(is_number, row))] or rows
        self.width = Counter(map(len, counted)).most_common(1)[0][0]
        lower = [row for row in counted[len(counted) // 3 :] if len(row) == self.width] or counted
        columns = [
            [c for c in column if c not in self.missing] for column in zip(*lower, strict=False)
        ]
        self.used = sum(map(bool, columns))
        self.values = dict(enumerate(columns))
        self.measured = {j for j, cells in self.values.items() if _most(map(is_quantity, cells))}
        self.numeric = self.measured | {
            j for j, cells in self.values.items() if _most(map(is_number, cells))
        }

    def is_full(self, row: Row) -> bool:
        """Whether the row fills most columns, as a header or data does and a title does not."""
        heads_row_numbers = row[0] == "#" and len(row) == self.width
        # A header's first cell may be empty, above a column of row names.
        filled = len(row) if row[1:] and all(row[1:]) else sum(map(bool, row))
        return filled > self.used / 2 and (heads_row_numbers or not is_comment(row))

    def is_data(self, row: Row) -> bool:
        return self.is_full(row) and self.numbers(row) > 0 and not self.words(row)

    def is_units(self, row: Row) -> bool:
        """Whether it has only words where numbers belong. One unknown word may be a stray cell."""
        known = any(is_unit(row[j]) for j in self.numeric if j < len(row) and row[j].strip("-"))
        return not (self.numbers(row) or is_comment(row)) and self.words(row) > (not known)

    def numbers(self, row: Row) -> int:
        """How many of the row's cells are numbers, in columns of numbers."""
        if is_comment(row):
            return 0
        return sum(
            is_number(cell) or (j in self.measured and is_quantity(cell))
            for j, cell in enumerate(row)
            if j in self.numeric
        )

    def words(self, row: Row) -> int:
        """How many of the row's cells are no numbers, in columns of numbers."""
        cells = sum(
            cell not in self.missing and cell != "-"
            for j, cell in enumerate(row)
            if j in self.numeric
        )
        return cells - self.numbers(row)


def _most(flags: "map[bool]") -> bool:
    votes = list(flags)
    return 2 * sum(votes) >= len(votes) > 0


def _named_header(
    rows: list[Row], filled: list[int], shape: _Shape, names: Sequence[Column]
) -> list[int]:
    """The last row above the data that holds all these names, if there is one."""
    wanted = {loose(str(name)) for name in names}
    found: list[int] = []
    for i in filled if wanted else ():
        row = rows[i]
        holds = wanted <= set(map(loose, _uncommented(row, shape.width)))
        if shape.is_data(row):  # It may be a header of numbers, unless the names are positions.
            by_position = any(isinstance(n, int) and abs(n) <= shape.width for n in names)
            numbered = all(map(is_number, wanted))
            trusted = numbered and (not by_position or _numbers_label_columns(row, shape))
            return [i] if holds and trusted else found
        if holds and not all(isinstance(n, int) for n in names):
            found = [i] if shape.is_full(row) or _is_commented_header(row, shape) else found
    return found if shape.numeric else []


def _guess_header(rows: list[Row], filled: list[int], shape: _Shape, source: str) -> int | None:
    data = next((i for i in filled if shape.is_data(rows[i])), None)
    above = [i for i in filled if data is None or i < data]
    full = [i for i in above if shape.is_full(rows[i])]
    if data is None:
        return full[0] if full else filled[0]
    if wordy := [i for i in full if not shape.numbers(rows[i]) and shape.words(rows[i])]:
        at = wordy[-1]
        # Of two rows of words, the lower gives units.
        if at - 1 in wordy and _could_be_headings(rows[at - 1], rows[at]):
            at -= 1
        return at
    last = rows[above[-1]] if above else [""]
    if _is_commented_header(last, shape):
        return above[-1]
    at = full[-1] if full and shape.words(rows[full[-1]]) else data
    words, numbers = shape.words(rows[at]), shape.numbers(rows[at])
    labels = _numbers_label_columns(rows[at], shape)
    if words >= max(2, numbers) or (words and labels):
        return at
    if words or labels:
        quoted = screen_only(f": {', '.join(rows[at][:6])}")
        raise GdexpError(
            f"Row {at + 1} of {source} could be a header or data{quoted}. "
            "Set dataset.header=true or dataset.header=false."
        )
    return None


def _is_commented_header(row: Row, shape: _Shape) -> bool:
    return is_comment(row) and len(_uncommented(row, shape.width)) == shape.width


def _could_be_headings(upper: Row, lower: Row) -> bool:
    alike = [bool(cell) for cell in upper] == [bool(cell) for cell in lower] or all(upper)
    return (
        alike
        and len(upper) == len(lower)
        and all(len(cell.split()) <= 2 and not is_caption(cell) for cell in upper)
    )


def _numbers_label_columns(row: Row, shape: _Shape) -> bool:
    """Whether a row's numbers are years or other labels, unlike the columns below them."""
    columns = [j for j in sorted(shape.numeric) if j < len(row) and is_number(row[j])]
    if not (columns and all(row[j].isdecimal() and len(row[j]) <= _MOST_DIGITS for j in columns)):
        return False
    labels = [int(row[j]) for j in columns]
    below = [cell for j in columns for cell in shape.values[j]]
    if all(map(_is_year, labels)) and len(set(labels)) == len(labels):
        years = sum(cell.isdecimal() and _is_year(int(cell[:_MOST_DIGITS])) for cell in below)
        return 2 * years < len(below)
    # Labels such as wavelengths stand over measurements that are all far smaller.
    small = all(
        len(re.split(r"[.,]", cell.lstrip("-"))[0]) < len(str(min(labels))) - 1 for cell in below
    )
    if len(labels) > 1 and below and small:
        return True
    counting = len(labels) > 1 + 2 * labels[0] and labels == list(
        range(labels[0], labels[0] + len(labels))
    )
    return counting and not all(
        cell.isdecimal() and int(cell[:_MOST_DIGITS]) < _SMALL_COUNT
        for cell in shape.values[columns[0]]
    )


def _is_year(value: int) -> bool:
    return value in _YEARS


def _uncommented(row: Row, width: int) -> Row:
    """The row without its leading #, since NumPy writes its header as a comment."""
    if row[0] == "#" and len(row) > width:
        return row[1:]
    return [row[0].removeprefix("# "), *row[1:]]


def _aligned(headings: Row, body: list[Row], width: int, quoted: bool) -> Row:
    """The headings, cut or padded for rows that differ by empty cells or by leading labels."""
    if len(headings) > width and not any(headings[width:]):
        return headings[:width]
    if len(headings) < width and not any(any(row[len(headings) :]) for row in body):
        return headings + [""] * (width - len(headings))
    firsts = [row[0] for row in body]
    numbered = (quoted or firsts[:3] == ["1", "2", "3"]) and len(set(firsts)) == len(firsts)
    if len(headings) == width - 1 and (numbered or not any(map(is_number, firsts))):
        return ["", *headings]
    return headings

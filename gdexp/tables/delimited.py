"""Text tables: comma, semicolon, tab, bar or aligned spaces."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gdexp.errors import GdexpError
from gdexp.redaction import screen_only
from gdexp.tables.cells import MISSING, PLAIN, decimal_votes, is_comment, is_note, is_number
from gdexp.tables.delimiters import Dialect, aligning_tabs, dialect_of
from gdexp.tables.formats import Opener
from gdexp.tables.layout import (
    HEADER_LIMIT,
    SAMPLE_ROWS,
    Layout,
    Row,
    check_table_has_begun,
    find_layout,
    rows_above,
)
from gdexp.tables.reading import Column, Reading
from gdexp.tables.table import Table, from_arrow
from gdexp.text import count

# The sample is examined in Python, so that of a wide table ends early, though with a few rows.
_SAMPLE_CHARACTERS, _FEWEST_SAMPLE_ROWS = 100_000, 5
# Arrow needs every line within one block, so a block holds many of the sample's longest line.
_LINES_PER_BLOCK, _SMALLEST_BLOCK, _LARGEST_BLOCK = 64, 2**21, 2**30


class _PaddedQuote(Exception):
    """A space stands before a quote, and Arrow takes it for the start of the cell."""


class _DoubledTab(Exception):
    """A row below the sample has all its cells, with more tabs between them than it needs."""


def lines_of(opener: Opener, encoding: str) -> Iterator[str]:
    with io.TextIOWrapper(opener(), encoding) as text:
        yield text.readline().removeprefix("\ufeff")
        yield from text


def read_delimited(
    opener: Opener, encoding: str, reading: Reading, names: Sequence[Column], verbatim: bool
) -> Table:
    sample, size, above = [], 0, rows_above(reading)
    for line in islice(lines_of(opener, encoding), above + SAMPLE_ROWS):
        sample.append(line)
        size += len(line) * (len(sample) > above)
        if size > _SAMPLE_CHARACTERS and len(sample) > above + _FEWEST_SAMPLE_ROWS:
            break
    dialect = dialect_of(sample[above:], reading)
    # New rows for a fit of one feature may be a heading over numbers such as 1,5.
    if verbatim and "," not in sample[0] and all(is_number(line.strip()) for line in sample[1:]):
        dialect = Dialect(";") if dialect.delimiter == "," and "," in "".join(sample) else dialect
    rows, ends = dialect.split(sample)
    delimiter = dialect.delimiter
    if not verbatim:  # New rows may be a single column of words.
        check_table_has_begun(rows, reading)
    quoted = any(line.startswith('"') for line in sample[1:][-3:])
    layout = find_layout(rows, reading, names, quoted)
    body = [row for row in rows[layout.first :] if len(row) == layout.width]

    votes = decimal_votes(cell for row in body for cell in row)
    decimal = next(iter(votes)) if len(votes) == 1 else None
    decimal = decimal if reading.decimal == "auto" else reading.decimal
    # Without evidence, 1.234 may be a thousand among semicolons or beside decimal commas.
    style = decimal or (None if delimiter == ";" or votes else "point")
    reader = _Reader(reading.path, opener, encoding, dialect, layout, ends, max(map(len, sample)))
    try:
        columns, numbers = reader.read(body, None if verbatim else style)
    except _PaddedQuote:
        reader.rewrite()
        columns, numbers = reader.read(body, None if verbatim else style)
    except _DoubledTab:
        reader.tidy(aligning_tabs(layout.width))
        columns, numbers = reader.read(body, None if verbatim else style)
    return Table(
        reading.path,
        layout.headings,
        columns,
        numbers,
        point_may_group=delimiter == ";",
        comma_may_be_decimal=delimiter != ",",
        decimal=decimal,
        titled=bool(layout.skipped),
        notices=layout.notices + reader.notices,
    )


class _Reader:
    """Reads the body with Arrow: at full speed if it is like the sample, else as text."""

    def __init__(
        self,
        source: str,
        opener: Opener,
        encoding: str,
        dialect: Dialect,
        layout: Layout,
        ends: list[int],
        longest: int,
    ) -> None:
        self.opener, self.layout, self.delimiter = opener, layout, dialect.delimiter
        self.source = source
        self.skipped_lines = ends[layout.first - 1] if layout.first else 0
        self.empty = layout.first >= len(ends)
        self.names = [str(j) for j in range(layout.width)]
        self.options = {
            "column_names": self.names,
            "skip_rows": self.skipped_lines,
            "encoding": encoding,
            "block_size": min(max(_SMALLEST_BLOCK, _LINES_PER_BLOCK * longest), _LARGEST_BLOCK),
        }
        self.notices: list[str] = []
        self.rewritten = False
        self.tidy(dialect)

    def tidy(self, dialect: Dialect) -> None:
        if dialect.tidy:
            lines = lines_of(self.opener, str(self.options["encoding"]))
            self._read_instead("\n".join(map(dialect.tidy, lines)))
            self.notices += filter(None, [dialect.notice])

    def _read_instead(self, text: str) -> None:
        content, self.options["encoding"], self.rewritten = text.encode(), "utf8", True
        self.opener = lambda: pa.BufferReader(content)

    def rewrite(self) -> None:
        """Rewrite the text through Python's slower reader, which drops spaces before quotes."""
        lines, text = lines_of(self.opener, str(self.options["encoding"])), io.StringIO()
        csv.writer(text, delimiter=self.delimiter).writerows(Dialect(self.delimiter).reader(lines))
        self._read_instead(text.getvalue())

    def read(self, sample: list[Row], style: str | None) -> tuple[list[Any], Any]:
        """The columns, and each row's number."""
        try:
            return self._typed(sample, style)
        except pa.ArrowInvalid:
            return self._as_text()

    def _typed(self, sample: list[Row], style: str | None) -> tuple[list[Any], Any]:
        swap = str.maketrans(",.", ".," if style == "comma" else ",.")
        types = dict.fromkeys(self.names, pa.string())
        for name, cells in zip(self.names, zip(*sample, strict=True), strict=False):
            values = [cell.translate(swap) for cell in cells if cell not in MISSING]
            if style and values and all(map(PLAIN.fullmatch, values)):
                types[name] = pa.float64()
        point = "," if style == "comma" else "."
        # Only an empty cell is null here, so that a row of NA still counts as a row.
        convert = pa.csv.ConvertOptions(column_types=types, null_values=[""], decimal_point=point)
        columns = self._read(convert, threads=True)
        return columns, self.layout.first + 1 + np.arange(len(columns[0]))

    def _as_text(self) -> tuple[list[Any], Any]:
        odd: list[Any] = []

        def set_aside(row: Any) -> str:
            odd.append(row)
            return "skip"

        convert = pa.csv.ConvertOptions(column_types=dict.fromkeys(self.names, pa.binary()))
        columns = self._read(
            convert, threads=False, newlines_in_values=True, invalid_row_handler=set_aside
        )
        total = len(columns[0]) + len(odd)
        indices = [row.number - self.skipped_lines - 1 for row in odd]
        notes = 0
        for rank, (index, row) in enumerate(zip(indices, odd, strict=True)):
            if not self.rewritten and ' "' in row.text:
                raise _PaddedQuote
            cells = Dialect(self.delimiter).cells(row.text.replace("\n", " ").strip("\x1a"))
            at_end = index + len(odd) - rank >= total
            if any(cells) and not (is_comment(cells) or (at_end and is_note(cells))):
                is_whole = sum(map(bool, cells)) == self.layout.width
                if is_whole and self.delimiter == "\t" and not self.rewritten:
                    raise _DoubledTab
                raise self._misfit(index, cells, 2 * (len(odd) - rank) > total - index > 2)
            notes += any(cells)
        if notes:
            self.notices.append(f"Skipped {count(notes, 'line')} of comments.")
        return columns, self.layout.first + 1 + np.delete(np.arange(total), indices)

    def _misfit(self, index: int, cells: Row, most_below_misfit: bool) -> GdexpError:
        number = self.layout.first + 1 + index
        remedy = "Mend the row; a cell with a delimiter needs quotes."
        if most_below_misfit and number > SAMPLE_ROWS / 2:  # Titles filled most of the sample.
            remedy = f"The table may only start there. {HEADER_LIMIT}"
        quoted = screen_only(f": {', '.join(cells)[:60]}")
        return GdexpError(
            f"Row {number} of {self.source} has {count(len(cells), 'cell')} where the table has "
            f"{self.layout.width}{quoted}. {remedy}"
        )

    def _read(self, convert: Any, threads: bool, **parsing: Any) -> list[Any]:
        if self.empty:
            return [np.empty(0) for _ in self.names]
        parse = pa.csv.ParseOptions(delimiter=self.delimiter, ignore_empty_lines=False, **parsing)
        with self.opener() as stream:
            reading = pa.csv.ReadOptions(use_threads=threads, **self.options)
            columns = pa.csv.read_csv(stream, reading, parse, convert).columns
        for j, column in enumerate(columns):  # Replacing each column frees its chunks.
            column = _decoded(column) if column.type == pa.binary() else column
            if column.type == pa.string():
                self._check_quotes(column)
            columns[j] = from_arrow(column)
        return list(columns)

    def _check_quotes(self, column: Any) -> None:
        """A quote that is never closed swallows the rows below it into one cell."""
        for index in np.flatnonzero(pc.match_substring_regex(column, '[\r\n]|^ +"')).tolist():
            if not self.rewritten and column[index].as_py().startswith(" "):
                raise _PaddedQuote
            for line in column[index].as_py().splitlines()[1:]:
                pieces = [piece.strip() for piece in line.split(self.delimiter)]
                if len(pieces) >= self.layout.width and any(map(is_number, pieces)):
                    raise GdexpError(
                        f"A quote opens in row {self.layout.first + 1 + index} of {self.source} "
                        "and runs on through the rows below. Close it, or remove it."
                    )


def _decoded(column: Any) -> Any:
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid as error:
        raise UnicodeError("a cell holds other bytes") from error

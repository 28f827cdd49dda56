"""The one sheet of a workbook that holds a table."""

import re
import zipfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from gdexp.engine.memory import memory_limit
from gdexp.errors import GdexpError
from gdexp.redaction import screen_only
from gdexp.tables.cells import decimal_votes, is_number
from gdexp.tables.layout import SAMPLE_ROWS, check_table_has_begun, find_layout, rows_above
from gdexp.tables.reading import Column, Reading
from gdexp.tables.table import Cells, Table
from gdexp.text import listing, number_text, suggestion

# Calamine holds every cell of the rectangle that a sheet spans, empty or not, in this many bytes.
_BYTES_PER_CELL = 32
_EXTENT = re.compile(rb'<(?:\w+:)?dimension ref="(?:[A-Z]+\d+:)?([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c\s[^>]*?\br="([A-Z]+)(\d+)"[^>/]*>\s*<[^/]')
_LONGEST_TAG = 200  # No cell's opening tag has more bytes than this.
_HEAD_BYTES = 4096  # A sheet declares its extent within these.
_VOTING_ROWS = 200  # Text cells in these first rows tell the decimal mark.

Sheet = dict[int, list[Any]]  # The rows that are not empty, by their index.


def read_workbook(path: Path, reading: Reading, names: Sequence[Column]) -> Table:
    try:
        with path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        _check_extents(path, reading.path)
        sheets = {name: _sheet(book, name) for name in _named_sheets(book.sheets_metadata, reading)}
    except CalamineError as error:
        raise GdexpError(
            f"{reading.path} is no readable workbook{screen_only(f': {error}')}. "
            "Save it again as xlsx or CSV."
        ) from error
    tables = [name for name, rows in sheets.items() if _holds_a_table(rows)]
    if len(tables) > 1:
        raise GdexpError(
            f"{reading.path} has tables on several sheets: {listing(tables)}. "
            f"Choose one, as in dataset.sheet={tables[0]}."
        )
    rows = sheets[tables[0]] if tables else max(sheets.values(), key=len, default={})
    empty = [""] * max(map(len, rows.values()), default=0)
    end = min(rows_above(reading) + SAMPLE_ROWS, max(rows, default=-1) + 1)
    sample = [list(map(_sheet_text, rows.get(index, empty))) for index in range(end)]
    check_table_has_begun(sample, reading)
    layout = find_layout(sample, reading, names)
    # In a single column, an empty row is a missing value.
    every = range(max(rows) + 1) if sum(map(any, zip(*sample, strict=True))) == 1 else rows
    indices = [index for index in every if index >= layout.first]
    body = [rows.get(index, empty) for index in indices]
    votes = decimal_votes(
        cell for row in body[:_VOTING_ROWS] for cell in row if isinstance(cell, str)
    )
    return Table(
        reading.path,
        layout.headings,
        [_sheet_column([row[j] for row in body]) for j in range(layout.width)],
        np.array(indices, int) + 1,
        decimal=next(iter(votes)) if len(votes) == 1 else None,
        titled=bool(layout.skipped),
        notices=layout.notices,
    )


def _sheet(book: CalamineWorkbook, name: str) -> Sheet:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    if not sheet.start:
        return {}
    empty = [""] * sheet.width
    return {index: row for index, row in enumerate(sheet.iter_rows()) if row != empty}


def _check_extents(path: Path, source: str) -> None:
    """One cell in a far corner could ask for more memory than there is, which ends the process."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", member):
                continue
            with archive.open(member) as sheet:
                declared = _EXTENT.search(sheet.read(_HEAD_BYTES))
                if not declared or _fits(declared[1], int(declared[2])):
                    continue
                # The declared extent counts cells that are only formatted, which take no memory.
                sheet.seek(0)
                letters, rows = _filled_extent(sheet)
            if not _fits(letters, rows):
                raise GdexpError(
                    f"A sheet of {source} reaches as far as {letters.decode()}{rows}, which is too "
                    "much for memory. Delete the rows and columns beyond the table, or copy the "
                    "table to a new workbook."
                )


def _fits(letters: bytes, rows: int) -> bool:
    return _BYTES_PER_CELL * rows * _column_number(letters) <= memory_limit()


def _column_number(letters: bytes) -> int:
    return sum(int(26**k) * (code - ord("A") + 1) for k, code in enumerate(reversed(letters)))


def _filled_extent(sheet: IO[bytes]) -> tuple[bytes, int]:
    """The last column and the last row that hold a value."""
    last_letters, last_row, text = b"A", 0, b""
    while block := sheet.read(2**20):
        text = text[-_LONGEST_TAG:] + block  # A block may end within a tag.
        if cells := _FILLED_CELL.findall(text):
            last_letters = max({last_letters, *(cell[0] for cell in cells)}, key=_column_number)
            last_row = max(last_row, *(int(cell[1]) for cell in cells))
    return last_letters, last_row


def _named_sheets(sheets: list[Any], reading: Reading) -> list[str]:
    names = [sheet.name for sheet in sheets]
    if (sheet := reading.sheet) is None:
        return [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible] or names
    if str(sheet) in names:
        return [str(sheet)]
    if isinstance(sheet, int) and 0 <= sheet < len(names):
        return [names[sheet]]
    raise GdexpError(
        f"dataset.sheet={sheet} is no sheet of {reading.path}. {suggestion(str(sheet), names)}"
    )


def _holds_a_table(sheet: Sheet) -> bool:
    rows = islice(sheet.values(), SAMPLE_ROWS)
    return sum(any(is_number(_sheet_text(cell)) for cell in row) for row in rows) > 1


def _sheet_text(cell: Any) -> str:
    return number_text(cell) if isinstance(cell, float) else str(cell).strip()


def _sheet_column(cells: Sequence[Any]) -> Cells:
    if all(type(cell) in (float, int) or cell == "" for cell in cells):
        return np.array([np.nan if cell == "" else cell for cell in cells], dtype=float)
    # Among text, a true number is written so that its point cannot be taken for a thousand.
    return pa.array([_sheet_text(cell) + "0" * _looks_grouped(cell) for cell in cells], pa.string())


def _looks_grouped(cell: Any) -> bool:
    return isinstance(cell, float) and bool(re.fullmatch(r"-?\d+\.\d{3}", repr(cell)))

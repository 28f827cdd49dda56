"""The one sheet of a workbook that holds a table."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from gdexp.errors import GdexpError
from gdexp.redaction import screen_only
from gdexp.tables.cells import decimal_votes, is_number
from gdexp.tables.layout import find_layout
from gdexp.tables.reading import Column, Reading
from gdexp.tables.table import Cells, Table
from gdexp.text import listing, number_text, suggestion


def read_workbook(path: Path, reading: Reading, names: Sequence[Column]) -> Table:
    try:
        with path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for name in _named_sheets(book.sheets_metadata, reading)
        }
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
    rows = sheets[tables[0]] if tables else max(sheets.values(), key=len, default=[])
    sample = [[_sheet_text(cell) for cell in row] for row in rows[:200]]
    layout = find_layout(sample, reading, names)
    body = rows[layout.first :]
    votes = decimal_votes(cell for row in body[:200] for cell in row if isinstance(cell, str))
    return Table(
        reading.path,
        layout.headings,
        [_sheet_column([row[j] for row in body]) for j in range(layout.width)],
        layout.first + 1 + np.arange(len(body)),
        decimal=next(iter(votes)) if len(votes) == 1 else None,
        titled=bool(layout.skipped),
        notices=layout.notices,
    )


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


def _holds_a_table(rows: list[list[Any]]) -> bool:
    return sum(any(is_number(_sheet_text(cell)) for cell in row) for row in rows[:200]) > 1


def _sheet_text(cell: Any) -> str:
    return number_text(cell) if isinstance(cell, float) else str(cell).strip()


def _sheet_column(cells: Sequence[Any]) -> Cells:
    if all(type(cell) in (float, int) or cell == "" for cell in cells):
        return np.array([np.nan if cell == "" else cell for cell in cells], dtype=float)
    # Among text, a true number is written so that its point cannot be taken for a thousand.
    return pa.array([_sheet_text(cell) + "0" * _looks_grouped(cell) for cell in cells], pa.string())


def _looks_grouped(cell: Any) -> bool:
    return isinstance(cell, float) and bool(re.fullmatch(r"-?\d+\.\d{3}", repr(cell)))

"""Opening a table file of any supported format."""

import csv
import lzma
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pyarrow as pa

from gdexp.engine.memory import text_limits
from gdexp.errors import GdexpError
from gdexp.redaction import screen_only
from gdexp.tables.delimited import lines_of, read_delimited
from gdexp.tables.formats import Opener, codec_of, format_of, opener_of
from gdexp.tables.libsvm import SparseTable, is_libsvm, read_libsvm
from gdexp.tables.reading import Column, Reading
from gdexp.tables.table import Table
from gdexp.tables.typed import SMALLER, read_parquet
from gdexp.tables.workbook import read_workbook

_START_BYTES = 2**18  # These tell the format and the encoding.
_ENCODINGS = ["ascii", "utf-8", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]
_NUMBERS = re.compile(rb"(?<![\x80-\xff])[-\d.,;:\s]{4,}")
_DAMAGE = OSError, EOFError, csv.Error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException


def read_table(
    path: Path, reading: Reading, names: Sequence[Column] = (), verbatim: bool = False
) -> Table | SparseTable:
    """Read the file at `path`, whose format is told by its content.

    `names` are columns that the table should have, which show the header. `verbatim` keeps the
    cells of a text file as text, so that 007 can be written out again.
    """
    try:
        with (opener := opener_of(path))() as stream:
            kind = format_of(path, start := stream.read(_START_BYTES), reading.path)
        if reading.sheet is not None and kind != "workbook":
            raise GdexpError(
                f"{reading.path} is no workbook, so it has no sheets. Remove dataset.sheet."
            )
        if kind == "text":
            opener = _within_memory(opener, path, start, reading.path)
            table = _read_text(opener, start, reading, names, verbatim)
        elif kind == "workbook":
            table = read_workbook(path, reading, names)
        else:
            table = read_parquet(path, reading.path)
    except _DAMAGE as error:
        cause = screen_only(error, type(error).__name__)  # Arrow quotes the row that stopped it.
        raise GdexpError(
            f"Cannot read {reading.path}: {cause}. Check that the file is whole, or save it again."
        ) from error
    if reading.decimal != "auto" and isinstance(table, Table):
        table.decimal, table.decimal_given = reading.decimal, True
    return table


def _within_memory(opener: Opener, path: Path, start: bytes, source: str) -> Opener:
    """Refuse a text that is too long. A packed file shows its length only as it is read."""
    most_lines, most_bytes = text_limits()

    def check(lines: int, size: int) -> None:
        if lines > most_lines or size > most_bytes:
            excess = f"{most_lines:,} rows" if lines > most_lines else f"{most_bytes:,} bytes"
            raise GdexpError(
                f"{source} has over {excess} of text, the most that fit in the memory that this "
                f"process may use. {SMALLER}"
            )

    def counting() -> Any:
        lines = size = 0

        def count(block: Any) -> Any:
            nonlocal lines, size
            lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            check(lines, size := size + len(block))
            return block

        return pa.TransformInputStream(opener(), count)

    check(0, stored := path.stat().st_size)
    is_short = len(start) < _START_BYTES or (not codec_of(path) and stored <= most_lines)
    return opener if is_short else counting


def _read_text(
    opener: Opener, start: bytes, reading: Reading, names: Sequence[Column], verbatim: bool
) -> Table | SparseTable:
    encoding = reading.encoding
    if encoding == "auto":  # Numbers would drown the evidence.
        found = chardet.detect(_NUMBERS.sub(b" ", start), include_encodings=_ENCODINGS)["encoding"]
        encoding = found if found and found != "ascii" else "utf-8"
    try:
        if is_libsvm(lines_of(opener, encoding)):
            return read_libsvm(opener, reading.path, encoding)
        table = read_delimited(opener, encoding, reading, names, verbatim)
    except (UnicodeError, LookupError) as error:
        raise GdexpError(
            f"{reading.path} is not {encoding} text{screen_only(f' ({error})')}. Name its "
            "encoding, as in dataset.encoding=gbk, or save it as UTF-8 CSV, xlsx or Parquet."
        ) from error
    if reading.encoding == "auto" and not encoding.lower().startswith("utf"):
        table.guessed_encoding = encoding
        table.notices.insert(0, f"Read the text as {encoding}; dataset.encoding changes that.")
    return table

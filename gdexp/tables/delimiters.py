"""How the lines of a text table are cut into cells."""

import csv
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from gdexp.errors import GdexpError
from gdexp.redaction import screen_only
from gdexp.tables.cells import decimal_votes, is_number
from gdexp.tables.layout import Row
from gdexp.tables.reading import Reading

_WORD = re.compile(r'"[^"]*"|\S+')
_WORD_BETWEEN_COMMAS = re.compile(r'"[^"]*"|[^\s,]+')
_JUDGED_LINES = 50  # They are the last of the sample, which are least likely to be titles.
_JUDGED_CHARACTERS = 2000  # The start of a long line shows its delimiter well enough.


class Dialect(NamedTuple):
    delimiter: str
    # It rewrites a line so that the delimiter alone cuts it.
    tidy: Callable[[str], str] | None = None
    notice: str = ""

    def reader(self, lines: Iterable[str]) -> Any:
        tidied = map(self.tidy, lines) if self.tidy else lines
        return csv.reader(tidied, delimiter=self.delimiter, skipinitialspace=True)

    def split(self, lines: Iterable[str]) -> tuple[list[Row], list[int]]:
        """Rows of trimmed cells, and the line on which each ends."""
        reader = self.reader(lines)
        pairs = [([cell.strip() for cell in row] or [""], reader.line_num) for row in reader]
        return [row for row, _ in pairs], [end for _, end in pairs]

    def cells(self, line: str) -> Row:
        return self.split([line])[0][0]


def _spaces_to_tabs(line: str) -> str:
    return "\t".join(_WORD.findall(line) if '"' in line else line.split())


def _without_doubled_tabs(line: str, width: int) -> str:
    filled = [cell for cell in line.rstrip("\r\n").split("\t") if cell.strip()]
    return "\t".join(filled) if len(filled) == width else line.rstrip("\r\n")


_SPACES = Dialect("\t", _spaces_to_tabs)
_SPACES_AND_COMMAS = Dialect(
    "\t",
    lambda line: "\t".join(_WORD_BETWEEN_COMMAS.findall(line)),
    "Read both commas and spaces as delimiters.",
)
_TABS = Dialect("\t")
_DIALECTS = _TABS, Dialect(";"), Dialect(","), Dialect("|"), _SPACES


def aligning_tabs(width: int) -> Dialect:
    """The dialect of tabs in which a row with all its `width` cells may have spare tabs."""
    return Dialect("\t", partial(_without_doubled_tabs, width=width), "Read doubled tabs as one.")


def dialect_of(sample: list[str], reading: Reading) -> Dialect:
    """The first delimiter that cuts numbers out of most lines, and leaves none stuck together.

    General sniffers go by regularity, which titles and decimal commas defeat.
    """
    uncommented = [line for line in sample if line.strip() and not line.startswith("#")]
    lines = [line for line in uncommented if re.search(r"\d", line)][-_JUDGED_LINES:]
    for dialect in _DIALECTS:
        rows = [line for line in lines if _cuts_numbers(line, dialect)]
        if 2 * len(rows) >= len(lines) > 0:
            header = _line_above_the_numbers(uncommented, dialect)
            if dialect is _SPACES and _commas_separate(header, rows, reading):
                return _SPACES_AND_COMMAS
            return _tabs(header, rows) if dialect is _TABS else dialect
    filled = [line for line in sample if line.strip()]
    return Dialect(
        next((d for d in "\t;,|" if 2 * sum(d in line for line in filled) > len(filled)), ",")
    )


def _cuts_numbers(line: str, dialect: Dialect) -> bool:
    pieces = dialect.cells(line[:_JUDGED_CHARACTERS])
    others = [re.split(r"[\s;]+", piece) for piece in pieces if not is_number(piece)]
    stuck = any(len(words) > 1 and all(map(is_number, words)) for words in others)
    stuck = stuck or any(piece.startswith(",") for piece in pieces)  # A tab pads, as in 1⇥,2.
    return len(pieces) > max(1, len(others)) and not stuck


def _line_above_the_numbers(lines: list[str], dialect: Dialect) -> str:
    """The header or a title. It is empty if the numbers come first."""
    first = next(i for i, line in enumerate(lines) if _cuts_numbers(line, dialect))
    return lines[first - 1] if first else ""


def _tabs(header: str, rows: list[str]) -> Dialect:
    """Spare tabs only align if the lines differ in their tabs, and not in their filled cells."""
    table = [line.split("\t") for line in (header, *rows)]
    heading_count, *counts = (sum(bool(cell.strip()) for cell in row) for row in table)
    lengths = {len(row) for row in table[heading_count != counts[0] :]}
    aligned = len(set(counts)) == 1 and len(lengths) > 1 and heading_count <= counts[0]
    return aligning_tabs(counts[0]) if aligned else _TABS


def _commas_separate(header: str, rows: list[str], reading: Reading) -> bool:
    """Among spaces, whether a comma in every row parts two cells, as in `3,1 0.5 2`."""
    words = [_spaces_to_tabs(line).split("\t") for line in rows]
    places = {tuple(j for j, word in enumerate(row) if "," in word) for row in words}
    if len(places) > 1 or len(place := places.pop()) != 1 or reading.decimal == "comma":
        return False
    joined = [row[place[0]] for row in words]
    if any('"' in word or word.count(",") > 1 for word in joined):
        return False
    if not all(map(is_number, joined)):  # It parts cat,1 and 3,1.5, but not Smith,John.
        return all(word.endswith(",") or any(map(is_number, word.split(","))) for word in joined)
    if not decimal_votes(joined)["comma"]:  # They may all be thousands.
        return False
    headings = len(_SPACES_AND_COMMAS.cells(header))
    if reading.decimal == "point" or headings == len(words[0]) + 1:
        return True
    has_points = decimal_votes(word for row in words for word in row)["point"] > 0
    if headings == len(words[0]) or not (has_points or place == (0,)):
        return False
    raise GdexpError(
        f"In {reading.path}, {screen_only(joined[0], f'cell {place[0] + 1} of each row')} may be "
        "two numbers with a comma between them, or one number with a decimal comma. Set "
        "dataset.decimal=point for the first reading, or dataset.decimal=comma for the second."
    )

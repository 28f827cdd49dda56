"""CSV that opens safely in a spreadsheet."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable

# Python and Arrow read these patterns alike.
FORMULA = r"^ *[=+\-@\t\r]"
SIGNED_NUMBER = r"[+-][0-9.,]+([eE][+-]?[0-9]+)?%?"
NEEDS_QUOTES = r'[",\r\n]'
_starts_formula, _needs_quotes = re.compile(FORMULA).match, re.compile(NEEDS_QUOTES).search
_is_signed_number = re.compile(SIGNED_NUMBER).fullmatch


def safe_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    if _starts_formula(text) and not _is_signed_number(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _needs_quotes(text) else text


def csv_line(cells: Iterable[str]) -> str:
    return ",".join(map(safe_cell, cells)) + "\n"


def for_excel(parts: list[bytes]) -> bytes:
    """Join UTF-8, with the byte-order mark that Excel needs if it is not all ASCII."""
    return b"".join(parts if all(map(bytes.isascii, parts)) else [BOM_UTF8, *parts])

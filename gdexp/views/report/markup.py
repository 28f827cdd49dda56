"""Pieces of HTML in which users' words stay text."""

import json
import math
from collections.abc import Container, Iterable, Sequence
from html import escape
from typing import Any

from gdexp.text import printable
from gdexp.views.figures.plot import Figure
from gdexp.views.files.spreadsheet import safe_cell
from gdexp.views.summary.cells import Cell

_BLANKS = "", "-"


def paragraph(text: str, kind: str = "note") -> str:
    return f'<p class="{kind}">{escape(text)}</p>' if text else ""


def figure(drawn: Figure) -> str:
    # No "<" is left in the data, so nothing in it can end its script element.
    data = json.dumps({"data": drawn.traces, "layout": drawn.layout}, allow_nan=False)
    data = data.replace("<", "\\u003c")
    return (
        f'<figure><h3>{escape(drawn.title)}</h3><button class="tool">Save as SVG</button>'
        f'<div class="plot"></div><script type="application/json">{data}</script>'
        f"<figcaption>{escape(drawn.caption)}</figcaption></figure>"
    )


def row(cells: Iterable[str], tag: str = "td") -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def table(
    title: str, cells: Sequence[Sequence[str]], starred: Container[int] = (), kind: str = ""
) -> str:
    """A table that can be sorted and copied, from its header and its rows.

    A row that is longer than the header ends in a remark, which gets a line of its own.
    """
    header, *rows = cells
    width = len(header)
    ranks = zip(*(_ranks([cells[j] for cells in rows]) for j in range(width)), strict=True)
    head = "".join(f"<th{_pasted(name)}><button>{escape(name)}</button></th>" for name in header)
    parts = [f"<thead><tr>{head}</tr></thead>"]
    for index, (own, rank) in enumerate(zip(rows, ranks, strict=True)):
        star = ' class="best"' * (index in starred)
        line = "".join(f"<td{_pasted(cell)}>{escape(cell)}</td>" for cell in own[:width])
        remark = "".join(
            f'<tr class="remark"><td colspan="{width}"><p>{escape(text)}</p></td></tr>'
            for text in own[width:]
        )
        parts.append(
            f'<tbody{star} data-ranks="{json.dumps(rank)}"><tr>{line}</tr>{remark}</tbody>'
        )
    return (
        f'<div class="table {kind}"><h3>{escape(title)}</h3><button class="tool">Copy</button>'
        f'<div class="scroll" role="region" tabindex="0" aria-label="{escape(title)}">'
        f"<table>{''.join(parts)}</table></div></div>"
    )


def _value(cell: str) -> Any:
    """What a cell sorts by, or None if it is empty."""
    if cell in _BLANKS:
        return None
    value = cell.value if isinstance(cell, Cell) else cell
    return None if isinstance(value, float) and math.isnan(value) else value


def _ranks(column: list[str]) -> list[int | None]:
    """Each cell's place in its column's ascending order. Equal values share a place."""
    keys = [None if (value := _value(cell)) is None else _sort_key(value) for cell in column]
    places = {key: place for place, key in enumerate(sorted(set(filter(None, keys))))}
    return [places[key] if key else None for key in keys]


def _sort_key(value: Any) -> tuple[int, Any]:
    """Numbers come before lists, and lists before words, so that any two values compare."""
    if isinstance(value, int | float):
        return 0, value
    if isinstance(value, list | tuple):
        return 1, tuple(map(_sort_key, value))
    return 2, str(value).casefold()


def _pasted(cell: str) -> str:
    """An attribute with the cell's text for a spreadsheet, unless that is the text shown."""
    if cell in _BLANKS:
        text = ""
    elif isinstance(_value(cell), int | float):
        text = safe_cell(cell.replace(",", "").removesuffix("×"))
    else:
        text = safe_cell(printable(cell))
    return "" if text == cell else f' data-copy="{escape(text)}"'

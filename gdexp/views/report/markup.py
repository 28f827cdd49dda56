"""Pieces of HTML in which users' words stay text."""

import json
from collections.abc import Iterable, Sequence
from html import escape

from gdexp.views.figures.plot import Figure


def paragraph(text: str, kind: str = "note") -> str:
    return f'<p class="{kind}">{escape(text)}</p>' if text else ""


def figure(drawn: Figure) -> str:
    # No "<" is left in the data, so nothing in it can end its script element.
    data = json.dumps({"data": drawn.traces, "layout": drawn.layout}, allow_nan=False)
    data = data.replace("<", "\\u003c")
    return (
        f'<figure><h3>{escape(drawn.title)}</h3><div class="plot"></div>'
        f'<script type="application/json">{data}</script>'
        f"<figcaption>{escape(drawn.caption)}</figcaption></figure>"
    )


def row(cells: Iterable[str], tag: str = "td") -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "") -> str:
    """A row that is longer than the header has its last cell on a line of its own."""
    bodies = (
        row(cells[: len(header)])
        + "".join(
            f'<tr class="remark"><td colspan="{len(header)}"><p>{escape(remark)}</p></td></tr>'
            for remark in cells[len(header) :]
        )
        for cells in rows
    )
    inner = f"<thead>{row(header, 'th')}</thead>" + "".join(f"<tbody>{b}</tbody>" for b in bodies)
    return f'<h3>{escape(title)}</h3><div class="scroll {kind}"><table>{inner}</table></div>'

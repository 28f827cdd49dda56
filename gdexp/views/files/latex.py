"""The summary as LaTeX tables that need no package."""

import re

from gdexp.store.sweeps import Sweep
from gdexp.text import printable
from gdexp.views.summary import models
from gdexp.views.summary.cells import summary_cells

_SPECIAL = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At the start of a row, LaTeX would read [ or * as an option of the \\ before it.
    "*": "{*}",
    "–": "--",
    "η": r"$\eta$",
    "±": r"$\pm$",
    "²": "$^2$",
}


def escaped(text: str) -> str:
    # LaTeX would join two hyphens into a dash, so an invisible character marks the place for {}.
    plain = "".join(_SPECIAL.get(sign, sign) for sign in printable(text).replace("--", "-\u200c-"))
    return plain.replace("\u200c", "{}")


def _number_cell(text: str) -> str:
    return re.sub(r"(-?[\d.]+)e(-?\d+)", r"$\1\\times10^{\2}$", escaped(text))


def summary_table(sweep: Sweep) -> str:
    """One tabular, with a block for each choice among models or for each problem."""
    blocks = [(c.name, len(c.keys) + 1, models.table(c, c.candidates)) for c in sweep.choices]
    blocks = blocks or [(c.name, 1, summary_cells(c)) for c in sweep.comparisons]
    text_columns, width = blocks[0][1], max(len(rows[0]) for *_, rows in blocks)
    lines = [rf"\begin{{tabular}}{{{'l' * text_columns}{'r' * (width - text_columns)}}}", r"\hline"]
    for name, _, (header, *rows) in blocks:
        if len(blocks) > 1:
            lines.append(rf"\multicolumn{{{width}}}{{l}}{{\textbf{{{escaped(name)}}}}} \\")
        lines += [" & ".join(map(escaped, header)) + r" \\", r"\hline"]
        for row in rows:
            lines.append(
                " & ".join(
                    [*map(escaped, row[:text_columns]), *map(_number_cell, row[text_columns:])]
                )
                + r" \\"
            )
        lines.append(r"\hline")
    table = "\n".join([*lines, r"\end{tabular}", ""])
    hint = "% Names beyond ASCII need XeLaTeX or LuaLaTeX; for Chinese, \\usepackage{ctex}.\n"
    return table if table.isascii() else hint + table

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
    "[": "{[}",  # After a row's end, these two would be its options.
    "*": "{*}",
    "–": "--",
    "η": r"$\eta$",
    "²": "$^2$",
}


def escaped(text: str) -> str:
    plain = "".join(_SPECIAL.get(sign, sign) for sign in printable(text).replace("--", "-\u200c-"))
    return plain.replace("\u200c", "{}")


def _figure(text: str) -> str:
    return re.sub(r"(-?[\d.]+)e(-?\d+)", r"$\1\\times10^{\2}$", escaped(text))


def summary_table(sweep: Sweep) -> str:
    """One tabular, with a block for each choice among models or for each problem."""
    blocks = [(c.name, len(c.keys) + 1, models.table(c, c.candidates)) for c in sweep.choices]
    blocks = blocks or [(c.name, 1, summary_cells(c)) for c in sweep.comparisons]
    words, width = blocks[0][1], max(len(rows[0]) for *_, rows in blocks)
    lines = [rf"\begin{{tabular}}{{{'l' * words}{'r' * (width - words)}}}", r"\hline"]
    for name, _, (header, *rows) in blocks:
        if len(blocks) > 1:
            lines.append(rf"\multicolumn{{{width}}}{{l}}{{\textbf{{{escaped(name)}}}}} \\")
        lines += [" & ".join(map(escaped, header)) + r" \\", r"\hline"]
        for row in rows:
            lines.append(
                " & ".join([*map(escaped, row[:words]), *map(_figure, row[words:])]) + r" \\"
            )
        lines.append(r"\hline")
    table = "\n".join([*lines, r"\end{tabular}", ""])
    hint = "% Names beyond ASCII need XeLaTeX or LuaLaTeX; for Chinese, \\usepackage{ctex}.\n"
    return table if table.isascii() else hint + table

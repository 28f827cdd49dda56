"""The summary as LaTeX tables that need no package."""

import re
from itertools import zip_longest
from typing import NamedTuple

from gdexp.store.sweeps import Sweep
from gdexp.text import printable
from gdexp.views.summary import models
from gdexp.views.summary.cells import best_of_each, race_cells, race_legend
from gdexp.views.summary.fairness import inequalities
from gdexp.views.summary.overall import overall_cells, overall_legend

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
    "×": r"$\times$",
}


class Block(NamedTuple):
    name: str
    cells: list[list[str]]  # a header and its rows
    bold: list[bool]  # for each row


def escaped(text: str) -> str:
    # LaTeX would join two hyphens into a dash, so an invisible character marks the place for {}.
    plain = "".join(_SPECIAL.get(sign, sign) for sign in printable(text).replace("--", "-\u200c-"))
    return plain.replace("\u200c", "{}")


def _number_cell(text: str) -> str:
    return re.sub(r"(-?[\d.]+)e(-?\d+)", r"$\1\\times10^{\2}$", escaped(text))


def summary_table(sweep: Sweep) -> str:
    """One tabular, with a block for each choice among models or for each problem."""
    blocks = [Block(c.name, models.table(c, c.candidates), []) for c in sweep.choices]
    if blocks:
        return _tabular(blocks, len(sweep.choices[0].keys) + 1, [])
    for comparison in sweep.comparisons:
        entrants = best_of_each(comparison)
        leads = [setting in comparison.leaders for _, setting in entrants]
        blocks.append(Block(comparison.name, race_cells(comparison, entrants), leads))
    return _tabular(blocks, 1, [race_legend(sweep.comparisons, "Bold"), *inequalities(sweep)])


def overall_table(sweep: Sweep) -> str:
    notes = [overall_legend(sweep), *inequalities(sweep)]
    return _tabular([Block("", overall_cells(sweep.records), [])], 1, notes)


def _tabular(blocks: list[Block], text_columns: int, notes: list[str]) -> str:
    """The notes become comments, from which an author can write the caption."""
    width = max(len(block.cells[0]) for block in blocks)
    lines = [rf"\begin{{tabular}}{{{'l' * text_columns}{'r' * (width - text_columns)}}}", r"\hline"]
    for name, (header, *rows), bold in blocks:
        if len(blocks) > 1:
            lines.append(rf"\multicolumn{{{width}}}{{l}}{{\textbf{{{escaped(name)}}}}} \\")
        lines += [" & ".join(map(escaped, header)) + r" \\", r"\hline"]
        for row, is_bold in zip_longest(rows, bold):
            cells = [*map(escaped, row[:text_columns]), *map(_number_cell, row[text_columns:])]
            cells[0] = rf"\textbf{{{cells[0]}}}" if is_bold else cells[0]
            lines.append(" & ".join(cells) + r" \\")
        lines.append(r"\hline")
    table = "\n".join([*lines, r"\end{tabular}", ""])
    if not table.isascii():
        notes = [
            "Names beyond ASCII need XeLaTeX or LuaLaTeX; for Chinese, \\usepackage{ctex}.",
            *notes,
        ]
    return "".join(f"% {printable(note)}\n" for note in notes if note) + table

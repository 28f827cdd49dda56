"""Lines for the terminal, 80 columns wide."""

import shutil
import sys
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from gdexp.text import command_line, printable

WIDTH = 80
_NARROW = 12  # A column of a table is not made narrower than this.


class Page:
    """Lines for standard output. Users' text is never read as markup or as control codes."""

    def __init__(self) -> None:
        self.console = Console(width=WIDTH, highlight=False, force_jupyter=False)
        self.lines: list[Text] = []
        self.paragraphs: list[str] = []  # as they were before wrapping

    def line(self, text: str = "", style: str = "") -> Text:
        self.lines.append(Text(printable(text), style))
        return self.lines[-1]

    def paragraph(self, text: str, style: str = "") -> None:
        self.paragraphs.append(text)
        first, *rest = Text(printable(text)).wrap(self.console, WIDTH - 2)
        for line in (first.plain, *(f"  {line.plain}" for line in rest)):
            self.line(line.rstrip(), style)

    def _row(
        self, mark: str, cells: Sequence[str], widths: list[int], figures: int, style: str = ""
    ) -> Text:
        """Add a table's row. The last `figures` cells align to the right.

        A cell may have several lines, and all cells end on the row's last line.
        """
        between = "  " if _excess(widths, 2) <= 0 else " "
        stacks = [cell.split("\n") for cell in cells]
        for level in range(-max(map(len, stacks)), 0):
            padded = []
            for j, (stack, width) in enumerate(zip(stacks, widths, strict=True)):
                text = stack[level] if -level <= len(stack) else ""
                space = " " * (width - cell_len(text))
                padded.append(space + text if j >= len(cells) - figures else text + space)
            line = self.line(
                f"{mark if level == -1 else ' '} {between.join(padded)}".rstrip(), style
            )
        return line

    def table(
        self, cells: list[list[str]], figures: int, marked: Sequence[bool] = ()
    ) -> list[Text]:
        """Add a header and its rows, and return the rows' lines. `marked` rows get a star.

        Where the table is too wide, its widest column goes over several lines.
        """
        widths = _column_widths(cells)
        while (excess := _excess(widths)) > 0 and max(widths) > _NARROW:
            widest = widths.index(max(widths))
            room = max(widths[widest] - excess, _NARROW)
            cells = [
                [*row[:widest], packed(row[widest].split(), room, " "), *row[widest + 1 :]]
                for row in cells
            ]
            widths = _column_widths(cells)
        self._row(" ", cells[0], widths, figures, "bold")
        return [
            self._row("*" if star else " ", row, widths, figures, "bold" if star else "")
            for row, star in zip_longest(cells[1:], marked)
        ]

    def show(self) -> None:
        if self.console.is_terminal:
            self.console.print(Text("\n").join(self.lines), soft_wrap=True)
        elif self.lines:
            print("\n".join(line.plain for line in self.lines), flush=True)


def fits(cells: list[list[str]], between: int = 1) -> bool:
    """Whether a table is narrow enough, with so many spaces between its columns."""
    return _excess(_column_widths(cells), between) <= 0


def _excess(widths: list[int], between: int = 1) -> int:
    """By how much a table is too wide, with the two columns that hold its marks."""
    return 2 + sum(widths) + between * (len(widths) - 1) - WIDTH


def _column_widths(rows: list[list[str]]) -> list[int]:
    return [
        max(cell_len(line) for cell in set(column) for line in cell.split("\n"))
        for column in zip(*rows, strict=True)
    ]


def packed(items: Iterable[str], room: int, between: str) -> str:
    """Join the items into lines of at most `room` columns, with as many on each as fit."""
    lines = [""]
    for item in items:
        joined = between.join(filter(None, [lines[-1], item]))
        if cell_len(joined) <= room:
            lines[-1] = joined
        else:
            lines += chop_cells(item, room)
    return "\n".join(filter(None, lines))


def near(path: Path) -> Path:
    """The path relative to the current folder, if it lies within that."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def program() -> str:
    """The program as it was started, so that a printed command can be pasted."""
    if not sys.argv[0].endswith("__main__.py"):
        return "gdexp" if shutil.which("gdexp") else command_line([sys.argv[0]])
    return command_line([sys.orig_argv[0], "-m", "gdexp"])

"""What a sweep prints: one table that fits 80 columns, and what to make of it."""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from gdexp.errors import listing
from gdexp.store.files import read_theta
from gdexp.store.store import Store
from gdexp.store.sweeps import Sweep
from gdexp.text import command_line, count, number, without_secrets
from gdexp.verdict.labels import short_key, short_value, subject
from gdexp.verdict.ranking import Comparison, grouped
from gdexp.verdict.record import Run
from gdexp.verdict.status import Status
from gdexp.views.tables import figure_cells

WIDTH = 80
_MOST_DETAILED, _MOST_REASONS, _MOST_THETAS = 4, 8, 16
_STYLES = {"converged": "green", "diverged": "red", "noise_floor": "cyan"}
_FIGURES = ["iterations", "epochs to\n99.99%", "loss", "gap"]


class Page:
    """Lines for standard output. Users' text is never read as markup or as control codes."""

    def __init__(self) -> None:
        self.console = Console(width=WIDTH, highlight=False, force_jupyter=False)
        self.lines: list[Text] = []

    def line(self, text: str = "", style: str = "") -> Text:
        self.lines.append(Text(_printable(text), style))
        return self.lines[-1]

    def paragraph(self, text: str, style: str = "") -> None:
        first, *rest = Text(_printable(text)).wrap(self.console, WIDTH - 2)
        for line in (first.plain, *(f"  {line.plain}" for line in rest)):
            self.line(line.rstrip(), style)

    def show(self) -> None:
        if self.console.is_terminal:
            self.console.print(Text("\n").join(self.lines), soft_wrap=True)
        elif self.lines:
            print("\n".join(line.plain for line in self.lines), flush=True)


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def show_sweep(sweep: Sweep, store: Store, notices: list[str]) -> None:
    page, groups = Page(), sweep.comparisons
    several_files = len({subject(run.config) for run in sweep.results}) > 1
    about_data = (
        f"{subject(run.config)}: " * several_files + notice
        for run in sweep.results
        for notice in run.notices
    )
    for notice in dict.fromkeys([*notices, *about_data]):
        page.paragraph(notice, "dim")
    if groups:
        page.lines += [Text()] * bool(page.lines)
        _table(page, groups)
        for comparison in groups[:_MOST_DETAILED]:
            page.line()
            _details(page, comparison, store, named=len(groups) > 1)
        _reasons(
            page,
            [run for run in sweep.results if run.status != "converged" or len(sweep.entries) == 1],
        )
        page.line()
        _next_steps(page, sweep, groups)
    page.show()
    failures = grouped((run for run in sweep.entries if not run.metrics), lambda run: run.reason)
    for runs in failures:
        which = f" in {listing((run.name for run in runs), 3)}" * (len(runs) < len(sweep.entries))
        kind = "Skipped" if runs[0].status == Status.SKIPPED and groups else "Error"
        print(_printable(f"{kind}{which}: {runs[0].reason}"), file=sys.stderr)


def _table(page: Page, groups: list[Comparison]) -> None:
    keys = groups[0].varied or ["optimizer.name"]
    header = [*(short_key(key, keys) for key in keys), "status", *_FIGURES]
    rows = {id(run): _cells(run, keys) for comparison in groups for run in comparison.runs}
    widths = _widths([header, *rows.values()])
    if 2 + sum(widths) + len(widths) - 1 > WIDTH:
        # Too many keys for a column each: one column holds them all, over several lines.
        room = WIDTH - 2 - sum(width + 1 for width in widths[len(keys) :])
        for cells in (header, *rows.values()):
            cells[: len(keys)] = [_packed(cells[: len(keys)], room, " ")]
        widths = _widths([header, *rows.values()])
    _row(page, " ", header, widths, "bold")
    for comparison in groups:
        if len(groups) > 1:
            page.paragraph(comparison.name, "bold")
        for run in comparison.runs:
            best = run is comparison.best and len(comparison.runs) > 1
            line = _row(page, "*" if best else " ", rows[id(run)], widths, "bold" * best)
            line.highlight_words([f" {run.status} "], _STYLES.get(run.status, "yellow"))


def _cells(run: Run, keys: list[str]) -> list[str]:
    varied = (short_value(run.flat[key]) if key in run.flat else "-" for key in keys)
    return [*varied, run.status, *figure_cells(run)]


def _widths(rows: list[list[str]]) -> list[int]:
    return [
        max(cell_len(line) for cell in set(column) for line in cell.split("\n"))
        for column in zip(*rows, strict=True)
    ]


def _packed(items: Iterable[str], room: int, between: str) -> str:
    """As many items on each line as fit."""
    lines = [""]
    for item in items:
        joined = between.join(filter(None, [lines[-1], item]))
        if cell_len(joined) <= room:
            lines[-1] = joined
        else:
            lines += chop_cells(item, room)
    return "\n".join(filter(None, lines))


def _row(page: Page, mark: str, cells: list[str], widths: list[int], style: str) -> Text:
    """Figures align to the right, and everything to the row's last line."""
    between = "  " if sum(widths) + 2 * len(widths) <= WIDTH else " "
    stacks = [cell.split("\n") for cell in cells]
    for level in range(-max(map(len, stacks)), 0):
        padded = []
        for j, (stack, width) in enumerate(zip(stacks, widths, strict=True)):
            text = stack[level] if -level <= len(stack) else ""
            space = " " * (width - cell_len(text))
            padded.append(space + text if j >= len(cells) - len(_FIGURES) else text + space)
        line = page.line(f"{mark if level == -1 else ' '} {between.join(padded)}".rstrip(), style)
    return line


def _details(page: Page, comparison: Comparison, store: Store, named: bool) -> None:
    where = f" on {comparison.name}" * named
    if run := comparison.best or comparison.reference:
        alone = len(comparison.runs) == 1 or run is comparison.reference
        scores = {
            "r2": "R²",
            "test_r2": "test R²",
            "accuracy": "accuracy",
            "test_accuracy": "test accuracy",
        }
        facts = [f"{scores[k]} = {number(run.metrics[k], 6)}" for k in scores if k in run.metrics]
        title = (
            f"Run {run.run_id[:8]}{where}"
            if alone
            else f"Best{where}: {run.name}, run {run.run_id[:8]}"
        )
        page.paragraph(", ".join([title, *facts]), "bold")
        model = read_theta(store.artifacts(run.run_id))
        pairs = list(zip(model["names"], model["theta"], strict=True))
        items = [
            f"{name} = {number(value, 9 if alone else 6)}" for name, value in pairs[:_MOST_THETAS]
        ]
        items += [f"and {len(pairs) - _MOST_THETAS:,} more in theta.json"] * (
            len(pairs) > _MOST_THETAS
        )
        for index, line in enumerate(_packed(map(_printable, items), WIDTH - 3, "   ").split("\n")):
            page.line(("   " if index else "θ: ") + line)
    else:
        page.paragraph(f"No best run{where}: every setting diverged.", "bold")
    limited = (run for run in comparison.runs if "lr_limit" in run.metrics)
    for runs in grouped(limited, lambda run: (run.flat["optimizer.name"], run.metrics["lr_limit"]))[
        :6
    ]:
        metrics = runs[0].metrics
        page.paragraph(
            f"{runs[0].flat['optimizer.name']} is stable for 0 < η < {number(metrics['lr_limit'])}"
            + ("." if runs[0].limit_is_sharp else ", and may be beyond.")
        )
    if edges := [method for method in comparison.methods if method.edge]:
        cases = (
            f"{method.best.runs[0].flat['optimizer.name']} at {number(method.best.lr or 0)}, "
            f"the {method.edge} tried"
            for method in edges
        )
        page.paragraph(
            f"The best η is on the edge of the grid: {'; '.join(list(dict.fromkeys(cases))[:8])}."
        )


def _reasons(page: Page, runs: list[Run]) -> None:
    """Where there are too many, some of each status."""
    statuses = grouped(runs, lambda run: run.status)
    turns = {id(run): turn for group in statuses for turn, run in enumerate(group)}
    chosen = {id(run) for run in sorted(runs, key=lambda run: turns[id(run)])[:_MOST_REASONS]}
    page.lines += [Text()] * bool(runs)
    for run in (run for run in runs if id(run) in chosen):
        page.paragraph(f"{run.name}: {run.reason}")
    if len(runs) > len(chosen):
        page.line(f"results.csv has the reasons of {len(runs) - len(chosen):,} more.")


def _next_steps(page: Page, sweep: Sweep, groups: list[Comparison]) -> None:
    if reused := sum(run.reused for run in sweep.entries):
        page.line(
            f"Reused {reused:,} of {count(len(sweep.entries), 'run')}; "
            "tracking.reuse=false repeats them."
        )
    page.line(f"Results: {near(sweep.folder / 'results.csv')}")
    page.line(f"Compare: {program()} ui")
    page.line(f"Report:  {program()} report")
    uri = sweep.location.named
    typed = uri and uri != os.environ.get("MLFLOW_TRACKING_URI")
    for comparison in groups[:_MOST_DETAILED]:
        run = comparison.reference or comparison.best
        if run and (path := run.flat.get("dataset.path")):
            store = [f"tracking.uri={without_secrets(str(uri))}"] if typed else []
            page.line(
                f"Predict: {program()} {command_line(['predict', run.run_id[:8], path, *store])}"
            )


def near(path: Path) -> Path:
    """A path from the current folder, if it lies within it."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def program() -> str:
    """The program as it was started, so that a printed command can be pasted."""
    if not sys.argv[0].endswith("__main__.py"):
        return "gdexp" if shutil.which("gdexp") else command_line([sys.argv[0]])
    return command_line([sys.orig_argv[0], "-m", "gdexp"])

"""The table of a sweep's runs, as the terminal shows it."""

from gdexp.ranking.comparison import Comparison
from gdexp.ranking.labels import short_key, short_value
from gdexp.ranking.record import Run
from gdexp.settings import LEVELS
from gdexp.verdict.status import Status
from gdexp.views.summary.cells import figure_cells
from gdexp.views.terminal.page import WIDTH, Page, column_widths, packed

MOST_ROWS = 24  # This is the height of a small terminal.
_FIGURE_COLUMNS = 4  # iterations, epochs, loss and gap
_STYLES = {Status.CONVERGED: "green", Status.DIVERGED: "red", Status.NOISE_FLOOR: "cyan"}


def _shown_runs(groups: list[Comparison]) -> tuple[list[list[Run]], str]:
    """The runs to list for each problem, and a note if some are left out.

    If there is no room for all, each method is listed at its best setting, the best method first.
    """
    if sum(len(comparison.runs) for comparison in groups) <= MOST_ROWS:
        return [comparison.runs for comparison in groups], ""
    chosen, room = [], max(MOST_ROWS // len(groups), 1)
    for comparison in groups[:MOST_ROWS]:
        places = {setting: place for place, setting in enumerate(comparison.ranking())}
        bests = sorted(
            (m.best for m in comparison.methods), key=lambda s: places.get(s, len(places))
        )
        runs = [setting.typical for setting in bests] + list(filter(None, [comparison.reference]))
        chosen.append(runs[:room])
    total = sum(len(comparison.runs) for comparison in groups)
    return chosen, f"Each method at its best; results.csv has all {total:,} runs."


def run_table(page: Page, groups: list[Comparison]) -> None:
    keys, (chosen, note) = groups[0].varied or ["optimizer.name"], _shown_runs(groups)
    rows, headers = {}, {}
    for comparison, runs in zip(groups, chosen, strict=False):
        figures = ["iterations", f"epochs to\n{LEVELS[comparison.level]}%", "loss", "gap"]
        headers[comparison.level] = [*(short_key(key, keys) for key in keys), "status", *figures]
        for run in runs:
            varied = (short_value(run.flat[key]) if key in run.flat else "-" for key in keys)
            rows[id(run)] = [*varied, run.status, *figure_cells(run, comparison.level)]
    everything = [*headers.values(), *rows.values()]
    widths = column_widths(everything)
    if 2 + sum(widths) + len(widths) - 1 > WIDTH:
        # Too many keys for a column each: one column holds them all, over several lines.
        room = WIDTH - 2 - sum(width + 1 for width in widths[len(keys) :])
        for cells in everything:
            cells[: len(keys)] = [packed(cells[: len(keys)], room, " ")]
        widths = column_widths(everything)
    level = None
    for comparison, runs in zip(groups, chosen, strict=False):
        if level != comparison.level:
            page.row(" ", headers[level := comparison.level], widths, _FIGURE_COLUMNS, "bold")
        if len(groups) > 1:
            page.paragraph(comparison.name, "bold")
        for run in runs:
            best = run is comparison.best and len(comparison.runs) > 1
            line = page.row(
                "*" if best else " ", rows[id(run)], widths, _FIGURE_COLUMNS, "bold" if best else ""
            )
            line.highlight_words([f" {run.status} "], _STYLES.get(run.status, "yellow"))
    if note:
        page.line(note, "dim")

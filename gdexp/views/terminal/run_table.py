"""The table of a sweep's runs, as the terminal shows it."""

from rich.text import Text

from gdexp.ranking.comparison import Comparison
from gdexp.ranking.labels import short_key, short_value
from gdexp.ranking.record import Run
from gdexp.text import amount, number
from gdexp.verdict.status import Status
from gdexp.views.summary.cells import Entrants, best_of_each, figure_cells, race_cells
from gdexp.views.summary.overall import problem_cells
from gdexp.views.terminal.page import WIDTH, Page, column_widths, packed

MOST_ROWS = 24  # This is the height of a small terminal.
_FIGURE_COLUMNS = 4  # iterations, cost, loss and gap
_STYLES = {Status.CONVERGED: "green", Status.DIVERGED: "red", Status.NOISE_FLOOR: "cyan"}


def run_table(page: Page, groups: list[Comparison]) -> None:
    """Show the finest table that fits: of runs, of settings, of methods or of problems.

    Seeds are never listed one by one, since a reader would pick the luckiest.
    """
    total = sum(len(comparison.runs) for comparison in groups)
    has_seeds = any(setting.tried[1:] for comparison in groups for setting in comparison.settings)
    if total <= MOST_ROWS and not has_seeds:
        _runs(page, groups)
        return
    entrants = list(map(_entrants, groups))
    if len(groups) == 1 or sum(len(some) + 3 for some in entrants) <= MOST_ROWS:
        for comparison, some in zip(groups, entrants, strict=True):
            if len(groups) > 1:
                page.paragraph(comparison.name, "bold")
            _race(page, comparison, some[:MOST_ROWS])
    else:
        page.table(problem_cells(groups[:MOST_ROWS]), figures=2)
    medians = "Figures are medians over seeds; " if has_seeds else ""
    page.line(f"{medians}results.csv has all {total:,} runs.", "dim")


def _entrants(comparison: Comparison) -> Entrants:
    """Each method at its best η, or each η of a sole method if there is room."""
    if len(comparison.methods) == 1 and len(comparison.settings) <= MOST_ROWS:
        (method,) = comparison.methods
        return [(method.name, setting) for setting in comparison.in_order]
    return best_of_each(comparison)


def _race(page: Page, comparison: Comparison, entrants: Entrants) -> None:
    if reference := comparison.reference:
        page.line(f"  analytic: loss {short_value(reference.metrics['final_loss'])}")
    if not entrants:
        return
    header, *rows = race_cells(comparison, entrants, without=["tuned"])  # They get a line.
    header = [name.replace(" to ", " to\n").replace(" there", "\nthere") for name in header]
    statuses = ["status", *(setting.typical.status for _, setting in entrants)]
    cells = [[row[0], s, *row[1:]] for row, s in zip([header, *rows], statuses, strict=True)]
    leaders = comparison.leaders if comparison.settings[1:] else []
    marked = [setting in leaders for _, setting in entrants]
    for line, (_, setting) in zip(
        page.table(cells, len(header) - 1, marked), entrants, strict=True
    ):
        _colour(line, setting.typical)


def _colour(line: Text, run: Run) -> None:
    line.highlight_words([f" {run.status} "], _STYLES.get(run.status, "yellow"))


def _in_order(comparison: Comparison) -> list[Run]:
    """The runs as they were asked for, except that the methods of a race stand best first."""
    if "optimizer.name" not in comparison.varied:
        return comparison.runs
    ranked = [run for m in comparison.standings for setting in m.settings for run in setting.runs]
    return ranked + [run for run in comparison.runs if run.is_analytic]


def _cost_heading(comparison: Comparison) -> str:
    """Without an optimum there are no levels, so the cost is that of the whole run."""
    level = f" to\n{number(comparison.level)}" if comparison.has_optimum else ""
    return comparison.unit + level


def _runs(page: Page, groups: list[Comparison]) -> None:
    keys, rows, headers = groups[0].varied or ["optimizer.name"], {}, {}
    for comparison in groups:
        level, unit = comparison.level, comparison.unit
        figures = ["iterations", _cost_heading(comparison), "loss", "gap"]
        headers[_cost_heading(comparison)] = [
            *(short_key(key, keys) for key in keys),
            "status",
            *figures,
        ]
        for run in comparison.runs:
            varied = (short_value(run.flat[key]) if key in run.flat else "-" for key in keys)
            rows[id(run)] = [*varied, run.status, *figure_cells(run, level, unit)]
            if not (comparison.has_optimum or run.is_analytic):
                rows[id(run)][-3] = amount(run.total(unit))
    everything = [*headers.values(), *rows.values()]
    widths = column_widths(everything)
    if 2 + sum(widths) + len(widths) - 1 > WIDTH:
        # Too many keys for a column each: one column holds them all, over several lines.
        room = WIDTH - 2 - sum(width + 1 for width in widths[len(keys) :])
        for cells in everything:
            cells[: len(keys)] = [packed(cells[: len(keys)], room, " ")]
        widths = column_widths(everything)
    headed = None
    for comparison in groups:
        if headed != (heading := _cost_heading(comparison)):
            page.row(" ", headers[headed := heading], widths, _FIGURE_COLUMNS, "bold")
        if len(groups) > 1:
            page.paragraph(comparison.name, "bold")
        leaders = [comparison.best, *(setting.typical for setting in comparison.leaders)]
        for run in _in_order(comparison):
            leads = len(comparison.runs) > 1 and any(run is leader for leader in leaders)
            mark, style = ("*", "bold") if leads else (" ", "")
            _colour(page.row(mark, rows[id(run)], widths, _FIGURE_COLUMNS, style), run)

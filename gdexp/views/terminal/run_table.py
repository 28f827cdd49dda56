"""The one table of a sweep's runs, as the terminal shows it."""

from rich.text import Text

from gdexp.ranking.comparison import Comparison, SeedGroup
from gdexp.ranking.labels import short_key, short_value
from gdexp.ranking.record import Run
from gdexp.store.sweeps import Sweep
from gdexp.text import power
from gdexp.verdict.status import Status
from gdexp.views.summary.cells import (
    Entrants,
    best_of_each,
    cost_cell,
    cost_heading,
    figure_cells,
    race_cells,
    tuned_cell,
)
from gdexp.views.summary.overall import overall_cells, overall_legend
from gdexp.views.terminal.page import Page, fits

MOST_ROWS = 24  # This is the height of a small terminal.
_STYLES = {Status.CONVERGED: "green", Status.DIVERGED: "red", Status.NOISE_FLOOR: "cyan"}


def run_table(page: Page, sweep: Sweep) -> list[Run]:
    """Show the finest table that fits, and return the runs that its cells stand for.

    Seeds are never listed one by one, since a reader would pick the luckiest.
    """
    first, *others = problems = sweep.comparisons
    has_seeds = any(setting.tried[1:] for problem in problems for setting in problem.settings)
    if sweep.records:
        shown = _races(page, sweep)
    elif others:
        shown = _fits(page, problems)
    elif has_seeds or len(first.runs) > MOST_ROWS:
        shown = _race(page, first)
    else:
        shown = _runs(page, first)
    if len(shown) < len(sweep.results):
        medians = "Numbers are medians over seeds; " if has_seeds else ""
        page.line(f"{medians}results.csv has all {len(sweep.results):,} runs.", "dim")
    return shown


def _runs(page: Page, comparison: Comparison) -> list[Run]:
    """A row for each run on one problem."""
    keys, runs = comparison.varied or ["optimizer.name"], _in_order(comparison)
    header = [*(short_key(key, keys) for key in keys), "tuned", "status"]
    header += ["iterations", cost_heading(comparison), "loss", "gap"]
    rows = [
        [
            *(short_value(run.flat[key]) if key in run.flat else "-" for key in keys),
            tuned_cell(run, run.searched_keys),
            run.status,
            *figure_cells(run, comparison.unit, cost=comparison.cost(run)),
        ]
        for run in runs
    ]
    cells = _without_empty_columns(_without_steps([header, *rows], runs))
    aligned = cells[0][::-1].index("status")  # The figures are the columns after the status.
    if not fits(_stacked(cells)):  # One column then holds all the keys, over several lines.
        cells = [[" ".join(row[: len(keys)]), *row[len(keys) :]] for row in cells]
    leaders = [comparison.best, *(setting.typical for setting in comparison.leaders)]
    marked = [len(runs) > 1 and any(run is leader for leader in leaders) for run in runs]
    _colour(page.table(_stacked(cells), aligned, marked), runs)
    return runs


def _in_order(comparison: Comparison) -> list[Run]:
    """The runs as they were asked for, except that the methods of a race stand best first."""
    if "optimizer.name" not in comparison.varied:
        return comparison.runs
    ranked = [run for m in comparison.standings for setting in m.settings for run in setting.runs]
    return ranked + [run for run in comparison.runs if run.is_analytic]


def _race(page: Page, comparison: Comparison) -> list[Run]:
    """A row for each method at its best η, or for each η of a sole method if there is room."""
    entrants: Entrants = best_of_each(comparison)[:MOST_ROWS]
    if len(entrants) == 1 and 1 < len(comparison.settings) <= MOST_ROWS:
        entrants = [(entrants[0][0], setting) for setting in comparison.in_order]
    runs = [setting.typical for _, setting in entrants]
    if entrants:
        statuses = ["status", *(run.status for run in runs)]
        cells = [
            [name, status, *figures]
            for (name, *figures), status in zip(
                race_cells(comparison, entrants), statuses, strict=True
            )
        ]
        leaders = comparison.leaders if comparison.settings[1:] else []
        marked = [setting in leaders for _, setting in entrants]
        _colour(page.table(_stacked(cells), len(cells[0]) - 2, marked), runs)
    if reference := comparison.reference:
        page.line(f"  analytic: loss {short_value(reference.metrics['final_loss'])}")
    return runs


def _fits(page: Page, problems: list[Comparison]) -> list[Run]:
    """A row for each problem, where no methods compete."""
    header = ["problem", "status", "goal", "iterations", problems[0].unit, "loss", "gap"]
    rows, runs = [], []
    for problem in problems[:MOST_ROWS]:
        best = next(iter(problem.in_order), None)  # There is none if it was only solved exactly.
        runs.append(run := best.typical if best else problem.runs[0])
        figures = figure_cells(run, problem.unit, cost=problem.costs(best).median if best else None)
        rows.append([problem.name, run.status, _goal(problem) if best else "", *figures])
    cells = _without_empty_columns(_without_steps([header, *rows], runs))
    _colour(page.table(cells, len(cells[0]) - 2), runs)
    return runs


def _races(page: Page, sweep: Sweep) -> list[Run]:
    """Each method's cost on each problem, or its record over them all if that is too much."""
    names = [record.name for record in sweep.records]
    cells, runs = [["problem", "goal", *(f"{name} " for name in names)]], []
    for problem in sweep.comparisons:
        entrants = {s.name: s for s in problem.settings} | dict(best_of_each(problem))
        costs = (_outcome(problem, entrants.get(name)) for name in names)
        cells.append([problem.name, _goal(problem), *costs])
        runs += [entrants[name].typical for name in names if name in entrants]
    if len(sweep.comparisons) <= MOST_ROWS and fits(cells):
        page.table(cells, len(names) + 1)
        page.line(f"Under each method are the {sweep.cost} that it needs to reach the goal.", "dim")
        return runs
    page.table(overall_cells(sweep.records[:MOST_ROWS]), figures=5)
    page.paragraph(overall_legend(sweep), "dim")
    return []


def _goal(problem: Comparison) -> str:
    return power(problem.level) if problem.has_optimum else "converge"


def _outcome(problem: Comparison, setting: SeedGroup | None) -> str:
    """A cost, with a star if it leads. A false stop has no cost that could be compared."""
    if not setting:
        return "not run "
    if problem.is_unmeasured(setting):
        return "not counted "
    if setting in problem.outclassed or setting.typical.status == Status.DIVERGED:
        return f"{setting.typical.status} "
    return cost_cell(problem.costs(setting).median) + ("*" if setting in problem.leaders else " ")


def _without_steps(cells: list[list[str]], runs: list[Run]) -> list[list[str]]:
    """A table that ends in `figure_cells`, without iterations and cost if no run takes steps."""
    if all(run.is_analytic for run in runs):
        return [[*row[:-4], *row[-2:]] for row in cells]
    return cells


def _without_empty_columns(cells: list[list[str]]) -> list[list[str]]:
    kept = (column for column in zip(*cells, strict=True) if any(column[1:]))
    return list(map(list, zip(*kept, strict=True)))


def _stacked(cells: list[list[str]]) -> list[list[str]]:
    """The table with its longer headings over two lines, if it does not fit otherwise."""
    if fits(cells, between=2):
        return cells
    header = [name.replace(" to ", " to\n").replace(" that ", " that\n") for name in cells[0]]
    return [header, *cells[1:]]


def _colour(lines: list[Text], runs: list[Run]) -> None:
    for line, run in zip(lines, runs, strict=True):
        line.highlight_words([f" {run.status} "], _STYLES.get(run.status, "yellow"))

"""The report's tables."""

from typing import Any

from gdexp.ranking.choice import Choice
from gdexp.ranking.comparison import Comparison
from gdexp.ranking.record import Run
from gdexp.store.files import named_thetas
from gdexp.store.sweeps import Sweep
from gdexp.text import listing, power
from gdexp.views.report.markup import paragraph, table
from gdexp.views.summary import models
from gdexp.views.summary.cells import (
    Cell,
    best_of_each,
    figure_cells,
    number_cell,
    race_cells,
    race_legend,
)
from gdexp.views.summary.overall import overall_cells, overall_legend, problem_cells
from gdexp.views.summary.race import with_symbols

_MOST_THETAS = 100  # theta.json has the rest.
_FIRST_STEPS = 5  # A student can check about so many by hand.
_MOST_RUNS_WITH_EVERY_REASON = 12  # In a longer table, converged runs go without theirs.


def _name_cell(name: str, run: Run, keys: list[str]) -> Cell:
    """A name sorts by the values of the keys that it is made of."""
    return Cell(name, [run.flat[key] for key in keys if key in run.flat])


def records(sweep: Sweep) -> str:
    return table("All problems", overall_cells(sweep.records)) + paragraph(overall_legend(sweep))


def leaders(sweep: Sweep) -> str:
    cells = problem_cells(sweep.comparisons)
    for row, problem in zip(cells[1:], sweep.comparisons, strict=True):
        keys = [key for key in sweep.varied if key not in problem.varied]
        row[0] = _name_cell(row[0], problem.runs[0], keys)
    return table("The best on each problem", cells)


def standings(comparison: Comparison) -> str:
    entrants = best_of_each(comparison)
    cells = race_cells(comparison, entrants)
    keys = ["optimizer.name", *(key for key in comparison.varied if key != "optimizer.lr")]
    for row, (_, setting) in zip(cells[1:], entrants, strict=True):
        row[0] = _name_cell(row[0], setting.runs[0], keys)
    starred = [i for i, (_, setting) in enumerate(entrants) if setting in comparison.leaders]
    edges = listing(method.name for method in comparison.standings if method.edge)
    legend = race_legend([comparison], "★")
    legend += f" The best η is on the edge of the grid for {edges}." if edges else ""
    return table("Each method at its best η", cells, starred) + paragraph(legend)


def candidates(choice: Choice) -> str:
    listed = choice.ranking + [c for c in choice.candidates if c not in choice.ranking]
    return table("The models", models.table(choice, listed), [listed.index(choice.winner)])


def first_steps(run: Run, curve: dict[str, Any], names: list[str]) -> str:
    slopes = [f"J′({names[0]})"] if len(names) == 1 else [f"∂J/∂{name}" for name in names]
    header = ["k", *names, *slopes, *(f"next {name}" for name in names)]
    theta, gradient = (
        [curve[f"{kind}_{j}"] for j in range(len(names))] for kind in ("theta", "gradient")
    )
    columns = [*theta, *gradient, *(column[1:] for column in theta)]
    steps = range(min(_FIRST_STEPS, len(theta[0]) - 1))
    rows = ([number_cell(k), *(number_cell(column[k], 6) for column in columns)] for k in steps)
    return table(f"First steps: {with_symbols(run.name)}", [header, *rows])


def thetas(run: Run, model: dict[str, Any]) -> str:
    entries = named_thetas(model)
    rows: list[list[str]] = [
        [Cell(name, [place]), number_cell(value, 8), number_cell(best, 8)]
        for place, (name, value, best) in enumerate(entries[:_MOST_THETAS])
    ]
    cells = [["entry", "θ", "θ* (the optimum)"], *rows]
    cut = f", the first {len(rows)} entries" if len(rows) < len(entries) else ""
    width = 3 if model["optimum"] else 2
    return table(f"θ of {with_symbols(run.name)}{cut}", [row[:width] for row in cells])


def runs(sweep: Sweep) -> str:
    level = max(comparison.level for comparison in sweep.comparisons)
    best = set(map(id, sweep.bests)) if len(sweep.results) > len(sweep.bests) else set()
    is_long = len(sweep.entries) > _MOST_RUNS_WITH_EVERY_REASON

    def cost(run: Run) -> float | None:
        return run.cost(level, sweep.cost) if "final_gap" in run.metrics else None

    rows = (
        [
            _name_cell(with_symbols(run.name), run, sweep.varied),
            run.status,
            run.flat["optimizer.name"],
            number_cell(run.metrics.get("lr")),
            *figure_cells(run, sweep.cost, cost=cost(run)),
            number_cell(run.metrics.get("solve_seconds"), 2),
            run.run_id[:8],
            *([] if run.status == "converged" and is_long else [run.reason]),
        ]
        for run in sweep.entries
    )
    header = ["run", "status", "method", "η", "iterations", f"{sweep.cost} to {power(level)}"]
    header += ["loss", "gap", "seconds", "id"]
    starred = [index for index, run in enumerate(sweep.entries) if id(run) in best]
    each = "run of each problem" if sweep.comparisons[1:] else "run"
    note = f"★ marks the best {'model' if sweep.choices else each}." if best else ""
    return table("The runs", [header, *rows], starred, "runs") + paragraph(note)

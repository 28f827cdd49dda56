"""The cells of the tables that the terminal, the report and LaTeX all show."""

import math
from collections.abc import Callable, Iterable

from gdexp.ranking.comparison import Comparison, SeedGroup
from gdexp.ranking.record import Run
from gdexp.text import amount, number, power

Entrants = list[tuple[str, SeedGroup]]  # the rows of a table: each one's name and its setting


class Cell(str):
    """A cell's text, with the value by which the report sorts it. None is no value."""

    value: object

    def __new__(cls, text: str, value: object = None) -> "Cell":
        cell = super().__new__(cls, text)
        cell.value = value
        return cell


def number_cell(value: float | None, digits: int = 4) -> Cell:
    return Cell("-" if value is None else number(value, digits), value)


def share_cell(part: int, whole: int) -> Cell:
    return Cell(f"{part} of {whole}", part / whole)


def cost_heading(comparison: Comparison) -> str:
    goal = power(comparison.level) if comparison.has_optimum else "converge"
    return f"{comparison.unit} to {goal}"


def cost_cell(cost: float) -> Cell:
    return Cell("never" if cost == math.inf else amount(cost), cost)


def best_of_each(comparison: Comparison) -> Entrants:
    """Each method at its best η, best first."""
    return [(method.name, method.best) for method in comparison.standings]


def race_cells(comparison: Comparison, entrants: Entrants) -> list[list[str]]:
    """A header, and a row for each entrant. Columns that would say nothing are left out."""

    def cost(setting: SeedGroup) -> str:
        if comparison.is_unmeasured(setting):
            return Cell("not counted")
        return cost_cell(comparison.costs(setting).median)

    def spread(setting: SeedGroup) -> str:
        costs = comparison.costs(setting).by_seed
        least, most = cost_cell(min(costs)), cost_cell(max(costs))
        return "" if least == most else Cell(f"{least} to {most}", [least.value, most.value])

    def seeds(setting: SeedGroup) -> str:
        costs = comparison.costs(setting)
        return share_cell(costs.reached, len(costs.by_seed)) if costs.by_seed[1:] else ""

    columns: dict[str, Callable[[SeedGroup], str]] = {
        "η": lambda setting: number_cell(setting.lr, 3) if setting.lr else "",
        "tuned": lambda setting: tuned_cell(
            setting.typical, (key for key in setting.typical.tuned_values if key != "lr")
        ),
        cost_heading(comparison): cost,
        "range": spread,
        "seeds that reach it": seeds,
        "final gap" if comparison.has_optimum else "final loss": lambda setting: (
            Cell("diverged", math.inf)
            if setting.gap == math.inf
            else number_cell(setting.gap, 2 if comparison.has_optimum else 6)
        ),
    }
    cells = {name: [cell(setting) for _, setting in entrants] for name, cell in columns.items()}
    cells = {name: column for name, column in cells.items() if any(column)}
    cells = {"method": [name for name, _ in entrants]} | cells
    return [list(cells), *map(list, zip(*cells.values(), strict=True))]


def tuned_cell(run: Run, keys: Iterable[str]) -> Cell:
    """What a search chose for these keys."""
    chosen = {"lr": run.metrics.get("lr", 0)} | run.tuned_values
    pairs = [(key, chosen[key]) for key in keys]
    return Cell(" ".join(f"{key}={number(value)}" for key, value in pairs), pairs)


def race_legend(comparisons: list[Comparison], mark: str) -> str:
    """What a reader needs to know of these races' tables. `mark` is how they mark the leaders."""
    bests = [(c, method.best) for c in comparisons for method in c.methods]
    has_tie = any(comparison.is_undecided for comparison in comparisons)
    tie = ", or the leaders where the race is too close to tell" * has_tie
    sentences = {
        "Figures are medians over seeds.": any(setting.tried[1:] for _, setting in bests),
        f"{mark} marks the winner{tie}.": any(comparison.leaders for comparison in comparisons),
        "Never means not within the run's budget.": any(
            math.inf in comparison.costs(setting).by_seed for comparison, setting in bests
        ),
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def figure_cells(run: Run, unit: str, *, cost: float | None) -> list[str]:
    """A run's iterations, its cost if it has one, its loss and its gap."""
    iterations, loss, gap = map(run.metrics.get, ("iterations", "final_loss", "final_gap"))
    if cost is None or run.is_analytic:
        work = "-"
    elif unit == "epochs" and run.is_uncounted:
        work = Cell("not counted")
    else:
        work = cost_cell(cost)
    return [
        "-" if iterations is None else Cell(amount(iterations), iterations),
        work,
        number_cell(loss, 6),
        number_cell(gap, 2),
    ]

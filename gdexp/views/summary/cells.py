"""The cells of the tables that the terminal, the report and LaTeX all show."""

import math

from gdexp.ranking.comparison import Comparison
from gdexp.ranking.record import Run
from gdexp.settings import LEVELS
from gdexp.text import amount, number
from gdexp.verdict.levels import metric


def summary_cells(comparison: Comparison) -> list[list[str]]:
    """A header, and a row for each method at its best η. Costs are medians over seeds."""

    def cell(value: float | None, digits: int = 0) -> str:
        if value is None or value == math.inf:
            return "–"
        return number(value, digits) if digits else amount(value)

    level, rows = comparison.level, []
    for method in comparison.methods:
        best, costs = method.best, method.best.costs(level)
        spread = f"{cell(costs[0])} to {cell(costs[-1])}" if costs[0] != costs[-1] else "–"
        spread = spread.replace("to –", "to never")
        lr = cell(best.lr, 3) + (" (edge of the grid)" if method.edge else "")
        there = f"{sum(map(math.isfinite, costs))} of {len(costs)}"
        rows.append([method.name, lr, cell(best.cost(level)), spread, there, cell(best.gap, 2)])
    certified = comparison.has_optimum
    figures = f"epochs to {LEVELS[level]}%", "range", "seeds there"
    return [["method", "η", *figures, "final gap" if certified else "final loss"], *rows]


def figure_cells(run: Run, level: float) -> list[str]:
    """A run's iterations, its epochs to this accuracy level, its loss and its gap."""
    names = "iterations", metric(level), "final_loss", "final_gap"
    iterations, cost, loss, gap = map(run.metrics.get, names)
    return [
        "-" if iterations is None else amount(iterations),
        "-" if cost is None else amount(cost),
        "-" if loss is None else number(loss, 6),
        "-" if gap is None else number(gap, 2),
    ]

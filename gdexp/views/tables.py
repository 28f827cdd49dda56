"""A sweep's results.csv and summary.csv."""

import math
from pathlib import Path
from typing import Any

from gdexp.settings import shown
from gdexp.store.sweeps import Sweep
from gdexp.text import amount, number
from gdexp.verdict.levels import USUAL_LEVEL, metric
from gdexp.verdict.ranking import Comparison
from gdexp.verdict.record import Run


def result_rows(sweep: Sweep) -> list[dict[str, Any]]:
    best = {id(comparison.best) for comparison in sweep.comparisons}
    return [
        {"name": entry.name, "run_id": entry.run_id, "status": entry.status}
        | {key: entry.flat.get(key) for key in sweep.varied}
        | {"best": id(entry) in best, "reused": entry.reused}
        | {
            name: int(value)
            if name.endswith(("iterations", "n_samples", "n_parameters", "n_nonzero"))
            else value
            for name, value in sorted(
                entry.metrics.items(), key=lambda item: _metric_order(item[0])
            )
            if name not in ("loss", "gap")
        }
        | {"reason": entry.reason, "advice": entry.tags.get("gdexp.advice", "")}
        | entry.flat
        for entry in sweep.entries
    ]


def _metric_order(name: str) -> tuple[bool, bool, int, str]:
    theta = name.startswith("theta_")
    return theta, not name.startswith(("iterations", "epochs", "final")), len(name) * theta, name


def summary_rows(groups: list[Comparison]) -> list[dict[str, Any]]:
    """Each method at its best η. A cost is empty where the accuracy was not reached."""
    rows = []
    for comparison in groups:
        for method in comparison.methods:
            best, costs = method.best, method.best.costs(USUAL_LEVEL)
            figures = {
                "median_epochs_to_99.99": best.cost(USUAL_LEVEL),
                "min_epochs_to_99.99": costs[0],
                "max_epochs_to_99.99": costs[-1],
                "median_final_gap": best.gap if "final_gap" in best.typical.metrics else math.inf,
                "accuracy": comparison.level,
                "median_epochs_to_accuracy": best.cost(comparison.level),
            }
            rows.append(
                {"dataset": comparison.name, "method": method.name, "best_lr": best.lr}
                | {name: value if math.isfinite(value) else None for name, value in figures.items()}
                | {"seeds_reached": sum(map(math.isfinite, costs)), "seeds": len(costs)}
                | {"lr_on_edge": method.edge or "no", "run_id": best.typical.run_id}
            )
    return rows


def write_tables(sweep: Sweep) -> None:
    for outdated in ("summary.csv", "report.html"):  # of an earlier sweep in the same folder
        (sweep.folder / outdated).unlink(missing_ok=True)
    _write(sweep.folder / "results.csv", result_rows(sweep))
    if len(sweep.entries) > 1 and (summary := summary_rows(sweep.comparisons)):
        _write(sweep.folder / "summary.csv", summary)


def _write(path: Path, rows: list[dict[str, Any]]) -> None:
    from gdexp.views.spreadsheet import csv_bytes  # Arrow is too slow an import for --help.

    names = list(dict.fromkeys(name for row in rows for name in row))
    columns = [
        ["" if row.get(name) is None else shown(row[name]) for row in rows] for name in names
    ]
    path.write_bytes(csv_bytes(names, columns))


def figure_cells(run: Run, level: float) -> list[str]:
    """Iterations, epochs to this level, loss and gap."""
    names = "iterations", metric(level), "final_loss", "final_gap"
    iterations, cost, loss, gap = map(run.metrics.get, names)
    return [
        "-" if iterations is None else amount(iterations),
        "-" if cost is None else amount(cost),
        "-" if loss is None else number(loss, 6),
        "-" if gap is None else number(gap, 2),
    ]

"""The CSV files of a sweep: its results, its summary, its choice among models and its curves."""

import math
import re
from pathlib import Path
from statistics import median
from typing import Any

from gdexp.ranking.choice import Choice
from gdexp.ranking.comparison import Comparison, Method
from gdexp.ranking.overall import Record
from gdexp.settings import shown
from gdexp.store.files import curve_cells
from gdexp.store.replacing import drafting
from gdexp.store.sweeps import Sweep
from gdexp.verdict.levels import USUAL_LEVEL
from gdexp.views.files.spreadsheet import csv_line, for_excel, safe_cell

_MAY_BE_WHOLE = re.compile(r".*(iterations|n_samples|n_parameters|n_nonzero|folds)|tuned_.*")


def result_rows(sweep: Sweep) -> list[dict[str, Any]]:
    """The rows of results.csv: one for each run, with its metrics and its config."""
    best = set(map(id, sweep.bests))
    return [
        {"name": entry.name, "run_id": entry.run_id, "status": entry.status}
        | {key: entry.flat.get(key) for key in sweep.varied}
        | {"best": id(entry) in best, "reused": entry.reused}
        | {
            name: int(value) if _MAY_BE_WHOLE.fullmatch(name) and not value % 1 else value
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
    """Sort the costs and final values first, and θ's entries last and by their numbers."""
    theta = name.startswith("theta_")
    return theta, not name.startswith(("iterations", "epochs", "final")), len(name) * theta, name


def summary_rows(groups: list[Comparison]) -> list[dict[str, Any]]:
    """A row for each method at its best η, best first. A cost is empty if it never got there."""
    return [_summary_row(c, method) for c in groups for method in c.standings]


def _summary_row(comparison: Comparison, method: Method) -> dict[str, Any]:
    def spread(name: str, costs: list[float]) -> dict[str, float | None]:
        figures = {"median": median(costs), "min": min(costs), "max": max(costs)}
        return {f"{kind}_{name}": _finite(cost) for kind, cost in figures.items()}

    best, deciding = method.best, comparison.costs(method.best)
    usual = [run.cost(USUAL_LEVEL) if best.by_gap else math.inf for run in best.tried]
    standing = "too close to tell" if comparison.is_undecided else "winner"
    return {
        "dataset": comparison.name,
        "method": method.name,
        "best_lr": best.lr,
        "standing": standing if best in comparison.leaders else "",
        "accuracy": comparison.level,
        **spread(f"{comparison.unit}_to_accuracy", deciding.by_seed),
        "seeds_at_accuracy": deciding.reached,
        "seeds": len(best.tried),
        "median_final_gap": _finite(best.gap) if best.by_gap else None,
        **spread("epochs_to_99.99", usual),
        "seeds_reached": sum(map(math.isfinite, usual)),
        "lr_on_edge": method.edge or "no",
        "run_id": best.typical.run_id,
        **{
            k: v for k, v in best.typical.metrics.items() if k.startswith(("tune_epochs", "tuned_"))
        },
    }


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def write_overall(records: list[Record], folder: Path) -> None:
    """Write the table of all problems, and the corners of the performance profile."""
    overall = [
        {"method": record.name, "solved": len(record.solved), "problems": record.problems}
        | {"wins": record.wins, "typical_ratio": _finite(record.typical)}
        | {"worst_ratio": _finite(record.ratios[record.worst]), "worst_on": record.worst.name}
        for record in records
    ]
    _write(folder / "overall.csv", overall)
    corners = [
        {"method": record.name, "ratio": ratio, "share": share}
        for record in records
        for ratio, share in record.profile
    ]
    _write(folder / "profile.csv", corners)


def _model_rows(choices: list[Choice]) -> list[dict[str, Any]]:
    scores = "loss", "rmse", "r2", "accuracy"
    metrics = ["train_loss", *(f"{kind}_{score}" for kind in ("cv", "test") for score in scores)]
    return [
        {"dataset": choice.name, "model": model.name, "best": model is choice.winner}
        | {key: model.runs[0].flat.get(key) for key in choice.keys}
        | {name: value for name, value in figures.items() if not math.isnan(value)}
        | {"within_one_se": model in choice.contenders, "status": model.status}
        | {"splits": len(model.runs), "run_id": model.runs[0].run_id}
        for choice in choices
        for model in choice.candidates
        for figures in [
            {name: model.mean(name) for name in (choice.size_metric, *metrics)}
            | {"standard_error": model.standard_error}
        ]
    ]


def write_tables(sweep: Sweep, folder: Path, summary: bool = False) -> None:
    """Write the sweep's CSV files. A single run gets summary.csv only with `summary`."""
    several = summary or len(sweep.entries) > 1
    tables = {
        "results.csv": result_rows(sweep),
        "summary.csv": summary_rows(sweep.comparisons) if several else [],
        "model_choice.csv": _model_rows(sweep.choices),
    }
    with drafting(folder) as draft:
        for name, rows in tables.items():
            if rows:
                _write(draft / name, rows)
    # An earlier sweep in this folder may have left these.
    for outdated in ("summary.csv", "model_choice.csv", "report.html"):
        if not tables.get(outdated):
            (folder / outdated).unlink(missing_ok=True)


def write_curves(sweep: Sweep, path: Path) -> None:
    """Write a row for each point of each run, with only one point in memory at a time."""
    facts = {
        run.run_id: {
            "dataset": comparison.name,
            "name": run.name,
            "run_id": run.run_id,
            "method": run.flat["optimizer.name"],
            "lr": str(run.metrics.get("lr", "")),
            "seed": str(run.config["seed"]),
        }
        for comparison in sweep.comparisons
        for run in comparison.runs
    }
    names = "step", "epoch", "seconds", "loss", "gap"
    headings = "dataset", "name", "run_id", "method", "lr", "seed", *names
    is_ascii = all(text.isascii() for texts in facts.values() for text in texts.values())
    with path.open("w", encoding="utf-8" if is_ascii else "utf-8-sig", newline="") as file:
        file.write(csv_line(headings))
        for run_id, texts in facts.items():
            start = ",".join(map(safe_cell, texts.values()))
            points = curve_cells(sweep.artifacts(run_id), names)
            file.writelines(f"{start},{','.join(point)}\n" for point in points)


def _write(path: Path, rows: list[dict[str, Any]]) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    cells = (["" if row.get(name) is None else shown(row[name]) for name in names] for row in rows)
    path.write_bytes(for_excel([csv_line(row).encode() for row in (names, *cells)]))

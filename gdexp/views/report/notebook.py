"""A result as a notebook shows it."""

from typing import Any

from gdexp.ranking.labels import SCORES
from gdexp.text import amount, number
from gdexp.views.report.markup import paragraph, row

_MOST_THETAS = 12  # This keeps a cell's output short.
_FIGURES = {
    "final_loss": "loss",
    "final_gap": "gap to the optimum",
    "test_loss": "test loss",
    **SCORES,
    "cv_loss": "validation loss",
    "cv_loss_se": "its standard error",
    "cv_rmse": "validation RMSE",
    "cv_accuracy": "validation accuracy",
}


def display(result: Any) -> str:
    metrics, names = result.metrics, result.names[:_MOST_THETAS]
    facts = [("status", result.status), ("iterations", amount(result.iterations))]
    facts += [(name, number(metrics[key], 6)) for key, name in _FIGURES.items() if key in metrics]
    if result.theta.ndim > 1:
        names = [f"{label}: {name}" for label in result.classes for name in names][:_MOST_THETAS]
    columns = {"θ": result.theta} | ({} if result.optimum is None else {"θ*": result.optimum})
    values = ((number(value, 6) for value in column.flat) for column in columns.values())
    thetas = list(zip(names, *values, strict=False))
    if result.theta.size > len(thetas):
        thetas.append((f"and {result.theta.size - len(thetas):,} more",))
    remarks = [result.reason, *result.notices]
    if result.standardized and result.iterations:
        remarks.append(
            "The optimizer ran on standardized data, so η and the steps differ from a textbook's; "
            "θ and the loss are in your units. standardize=False gives the textbook's numbers."
        )
    rows = [
        row(["method", result.label], "th"),
        *map(row, facts),
        row(["", *columns], "th"),
        *map(row, thetas),
    ]
    # The classes keep MathJax from reading a name with $ in it as a formula.
    opening = '<div class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}<table>{''.join(rows)}</table>{''.join(map(paragraph, remarks))}</div>"

"""Summing up scores on held-out rows, over a run's folds and over a sweep's splits alike."""

import math

from gdexp.verdict.status import Status

_NEAR_OPTIMUM = 1e-3  # of J*. A gap this small is far below the standard error of a usual table.


def mean_score(metric: str, values: list[float]) -> float:
    """The mean over splits. An RMSE or a standard error is averaged as its square."""
    if metric.endswith(("rmse", "_se")):
        return math.hypot(*values) / math.sqrt(len(values))
    return sum(values) / len(values)


def standard_error(losses: list[float], share: float) -> float:
    """That of the mean over splits which each hold out this share of the rows. NaN for one split.

    Splits that overlap bring no new rows, so no more count than fit into the table side by side.
    """
    if len(losses) < 2:
        return math.nan
    mean = sum(losses) / len(losses)
    deviation = math.hypot(*(loss - mean for loss in losses)) / math.sqrt(len(losses) - 1)
    return deviation / math.sqrt(min(len(losses), 1 / share))


def is_at_optimum(status: Status, metrics: dict[str, float]) -> bool:
    """Whether a fit's held-out loss is that of its model, and not of where it happened to stop."""
    is_near = metrics.get("final_gap", math.inf) <= _NEAR_OPTIMUM * metrics.get("optimal_loss", 0)
    return status == Status.CONVERGED or is_near

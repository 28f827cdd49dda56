"""What is stored of a run's curve: enough to draw it, and too little to work out the data."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from gdexp.config.plugins import is_plugin
from gdexp.ranking.record import Run

Columns = Mapping[str, Any]

POINTS = 500  # No figure draws more of one curve.
_PATH = re.compile(r"(theta|gradient)_\d+")  # the columns of θ's path
# Each loss is an equation in the table's cells. With fewer equations than rows, not even one
# column can be solved for; a half leaves room for θ and the other metrics.
_POINTS_PER_ROW = 0.5
_LEAST_ROWS_APART = 10  # The fall in the loss over one row would tell of that row alone.


def for_storage(curve: Columns, run: Run, points: int = POINTS) -> dict[str, Any]:
    """The curve with at most so many points, and without θ's path if the data is a user's."""
    if is_on_users_data(run):
        curve = {name: column for name, column in curve.items() if not _PATH.fullmatch(name)}
    if (most := most_points(run)) is None:
        return thinned(curve, points)
    curve = thinned(curve, min(points, most))
    if run.is_uncounted:  # Nothing tells how many rows lie between its points.
        return curve
    return _spaced(curve, _LEAST_ROWS_APART / run.metrics["n_samples"])


def is_on_users_data(run: Run) -> bool:
    dataset = run.config.get("dataset")
    return bool(dataset and (dataset.get("path") or is_plugin(dataset["_target_"])))


def most_points(run: Run) -> int | None:
    """How many losses can be stored without giving rows away, if there is a limit.

    Least squares on a full batch has none, because its steps depend only on XᵀX and Xᵀy. It is
    named here, so that no other loss can declare its way out of the limit.
    """
    by_sums = run.config["objective"]["_target_"] == "gdexp.LeastSquares" and not run.samples
    if by_sums or not is_on_users_data(run):
        return None
    return max(2, int(_POINTS_PER_ROW * run.metrics["n_samples"]))


def has_path(curve: Columns) -> bool:
    return "theta_0" in curve


def thinned(curve: Columns, points: int = POINTS) -> dict[str, Any]:
    """The curve with at most so many points, among them the first and the last.

    The first steps are all kept and the gaps then grow geometrically, which suits a log axis as
    well as a linear one.
    """
    steps = curve["step"]
    if len(steps) <= points:
        return dict(curve)
    even = np.arange(points)
    wanted = even + np.geomspace(1, steps[-1] - even[-1] + 1, points) - 1
    return _at(curve, np.unique(np.searchsorted(steps, wanted.round()).clip(0, len(steps) - 1)))


def _spaced(curve: Columns, apart: float) -> dict[str, Any]:
    """Keep the first point, the last, and points between that are so many epochs apart."""
    epochs, kept = curve["epoch"].tolist(), [0]
    for index, epoch in enumerate(epochs):
        if min(epoch - epochs[kept[-1]], epochs[-1] - epoch) >= apart:
            kept.append(index)
    return _at(curve, np.unique([*kept, len(epochs) - 1]))


def _at(curve: Columns, indices: Any) -> dict[str, Any]:
    return {name: column[indices] for name, column in curve.items()}

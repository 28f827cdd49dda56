"""Links into MLflow's UI that open on one sweep. The format of a view is the UI's own."""

import json
import sys
from typing import Any

import numpy as np

from gdexp.errors import StoreError
from gdexp.ranking.record import Run
from gdexp.settings import LONGEST_NAME
from gdexp.store.files import read_curve
from gdexp.store.store import Store
from gdexp.store.sweeps import COLOR_TAG, Sweep
from gdexp.verdict.status import Status

VIEW_TAG, OWN_VIEW = "mlflow.sharedViewState.", "gdexp-"  # how a view's tag and its key start
_NAME_TAG, _LR_PARAM = "mlflow.runName", "optimizer.lr"
# These are columns where a run has them. `lr` is the η that was used, even for `tune` or `auto`.
_METRICS = "lr", "iterations", "final_loss", "cv_loss", "test_loss"
RUNS_AT_FIRST = 100  # MLflow's UI loads this many runs until it is asked for more.
_MOST_LINEAR_STEPS = 200  # Longer curves get a log axis, on which their early steps stay visible.


def save_views(sweep: Sweep, store: Store, colors: dict[str, str]) -> tuple[str, str]:
    """Save a view of the sweep, and return the URL paths of its table and its curves.

    If the store takes no view, the paths show the whole experiment.
    """
    path = f"/#/experiments/{store.experiment_id}/runs?workflowType=machine_learning"
    try:
        _tell_apart(sweep, store, colors)
        path += f"&viewStateShareKey={_save_view(sweep, store)}"
    except StoreError:
        print("The store takes no view, so these links show the whole experiment.", file=sys.stderr)
    return path, f"{path}&compareRunsMode=CHART"


def _tell_apart(sweep: Sweep, store: Store, colors: dict[str, str]) -> None:
    store.tag_runs(
        sweep.results, lambda run: {_NAME_TAG: _name(run), COLOR_TAG: colors[run.run_id]}
    )


def _name(run: Run) -> str:
    """Its name in this sweep, then the rest of its stored name.

    MLflow has one name for each run, and the rest tells this one apart in other sweeps' views.
    """
    words = run.name.split(" ")
    rest = [word for word in run.tags.get(_NAME_TAG, "").split() if word not in words]
    return " ".join(words + rest)[:LONGEST_NAME]


def _y_axis(runs: list[Run], store: Store, metric: str) -> dict[str, Any]:
    """The scale, and a range that leaves diverged runs out, so they do not flatten the rest."""
    runs = [run for run in runs if f"final_{metric}" in run.metrics]
    undiverged = [run for run in runs if run.status != Status.DIVERGED]
    # A gap is negative only by rounding.
    is_log = metric == "gap" or all(run.metrics["final_loss"] >= 0 for run in undiverged or runs)
    axis = {"scaleType": "log" if is_log else "linear"}
    if len(undiverged) in (0, len(runs)):
        return axis
    curves = [read_curve(store.artifacts(run.run_id))[metric] for run in undiverged[:RUNS_AT_FIRST]]
    heights = np.concatenate(curves)
    heights = np.log10(heights[heights > 0]) if is_log else heights
    if not (heights := heights[np.isfinite(heights)]).size:
        return axis
    low, high = float(heights.min()), float(heights.max())
    span = high - low or abs(high) or 1
    # There is more room above, where a diverged run leaves the chart.
    return axis | {"range": {"yMin": low - 0.05 * span, "yMax": high + 0.25 * span}}


def _save_view(sweep: Sweep, store: Store) -> str:
    runs = sweep.results
    key, membership = OWN_VIEW + sweep.key, sweep.membership
    store.tag_runs(runs, lambda _: membership)  # Earlier releases left that to this command.

    params = dict.fromkeys(name for name in [*sweep.varied, "optimizer.tol"] if name != _LR_PARAM)
    recorded = {name for run in runs for name in run.metrics}
    columns = [f"metrics.`{name}`" for name in _METRICS if name in recorded]
    columns += ["tags.`gdexp.status`", *(f"params.`{name}`" for name in params)]
    charts = [
        {
            "uuid": f"gdexp-{metric}",
            "type": "LINE",
            "metricKey": metric,
            "metricSectionId": "curves",
            "xAxisScaleType": "log"
            if max(run.metrics["iterations"] for run in runs) > _MOST_LINEAR_STEPS
            else "linear",
            "xAxisKey": "step",
            "lineSmoothness": 0,
            "runsCountToCompare": RUNS_AT_FIRST,
            "deleted": False,
            "isGenerated": False,
            **_y_axis(runs, store, metric),
        }
        for metric in ("loss", "gap")
        if f"final_{metric}" in recorded
    ]
    order = (
        sweep.choices[0].winner.loss_metric if sweep.choices else sweep.comparisons[0].cost_metric
    )
    if order not in recorded:  # No run held the level, or there is no optimum to measure it from.
        order = "final_loss"
    view = {
        "searchFilter": sweep.filter,
        "orderByKey": f"metrics.`{order}`",
        "orderByAsc": True,
        "selectedColumns": columns,
        "columnOrder": columns,
        "columnWidths": dict.fromkeys(columns, 125),
        "runsHiddenMode": "SHOW_ALL",
        "compareRunCharts": charts,
        "compareRunSections": [
            {
                "uuid": "curves",
                "name": "Curves",
                "display": True,
                "isReordered": True,
                "columns": len(charts),
                "cardHeight": 500,
            }
        ],
    }
    store.tag_experiment(VIEW_TAG + key, json.dumps(view))
    return key

"""Links into MLflow's UI that open on one sweep. The format of a view is the UI's own."""

import json
import math
import sys
from collections import Counter
from typing import Any

from gdexp.errors import StoreError
from gdexp.ranking.record import Run
from gdexp.settings import LONGEST_NAME
from gdexp.store.files import read_curve
from gdexp.store.store import Store
from gdexp.store.sweeps import Sweep
from gdexp.verdict.status import Status

_METRICS = ("iterations", "final_loss")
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
    """Rename and recolour the runs that share a name or a colour, as reused runs may."""
    for tag, wanted in (
        ("mlflow.runName", {run.run_id: run.name[:LONGEST_NAME] for run in sweep.results}),
        ("mlflow.runColor", colors),
    ):
        taken = Counter(run.tags.get(tag) for run in sweep.results)
        for run in (run for run in sweep.results if run.run_id in wanted):
            if not (own := run.tags.get(tag)) or taken[own] > 1:
                store.tag_runs([run], lambda run: {tag: wanted[run.run_id]})  # noqa: B023


def _y_range(runs: list[Run], store: Store, metric: str) -> dict[str, Any]:
    """A range for a log axis that leaves diverged runs out, so they do not flatten the rest."""
    undiverged = [
        run for run in runs if run.status != Status.DIVERGED and f"final_{metric}" in run.metrics
    ]
    if not undiverged or len(undiverged) == len(runs):
        return {}
    curves = (read_curve(store.artifacts(run.run_id))[metric] for run in undiverged[:RUNS_AT_FIRST])
    heights = [height for curve in curves for height in curve[curve > 0]] or [1.0]
    low, high = math.log10(min(heights)), math.log10(max(heights))
    return {
        "range": {"yMin": low - 0.05 * (high - low) - 0.01, "yMax": high + 0.2 * (high - low) + 0.3}
    }


def _save_view(sweep: Sweep, store: Store) -> str:
    runs = sweep.results
    key, membership = sweep.key, sweep.membership
    store.tag_runs(runs, lambda _: membership)  # Earlier releases left that to this command.

    params = dict.fromkeys([*sweep.varied, "optimizer.lr", "optimizer.tol"])
    columns = [*(f"params.`{name}`" for name in params), "tags.`gdexp.status`"]
    columns += [f"metrics.`{name}`" for name in _METRICS]
    charts = [
        {
            "uuid": f"gdexp-{metric}",
            "type": "LINE",
            "metricKey": metric,
            "metricSectionId": "curves",
            "scaleType": "log" if positive else "linear",
            "xAxisScaleType": "log"
            if max(run.metrics["iterations"] for run in runs) > _MOST_LINEAR_STEPS
            else "linear",
            "xAxisKey": "step",
            "lineSmoothness": 0,
            "runsCountToCompare": RUNS_AT_FIRST,
            "deleted": False,
            "isGenerated": False,
            **(_y_range(runs, store, metric) if positive else {}),
        }
        for metric in ("loss", "gap")
        for positive in [all(run.metrics["final_loss"] >= 0 for run in runs) or metric == "gap"]
    ]
    order = (
        sweep.choices[0].winner.loss_metric if sweep.choices else sweep.comparisons[0].cost_metric
    )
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
                "columns": 2,
                "cardHeight": 500,
            }
        ],
    }
    store.tag_experiment(f"mlflow.sharedViewState.{key}", json.dumps(view))
    return key

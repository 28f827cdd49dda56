"""Links into MLflow's UI that open on one sweep. The format of a view is the UI's own."""

import json
import sys

from gdexp.errors import StoreError
from gdexp.store.provenance import digest
from gdexp.store.store import Store
from gdexp.store.sweeps import Sweep

_METRICS = ("iterations", "final_loss")


def save_views(sweep: Sweep, store: Store) -> tuple[str, str]:
    """The paths of the sweep's table and curves, or the experiment's if no view can be saved."""
    path = f"/#/experiments/{store.experiment_id}/runs?workflowType=machine_learning"
    try:
        path += f"&viewStateShareKey={_save_view(sweep, store)}"
    except StoreError:
        print("The store takes no view, so these links show the whole experiment.", file=sys.stderr)
    return path, f"{path}&compareRunsMode=CHART"


def _save_view(sweep: Sweep, store: Store) -> str:
    runs = sweep.results
    key = digest(*sorted(run.run_id for run in runs))[:12]
    # A filter cannot list thousands of ids, and a reused run names the sweep that made it.
    member = f"gdexp.view.{key}"
    store.tag_runs((run.run_id for run in runs if member not in run.tags), member)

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
            if max(run.metrics["iterations"] for run in runs) > 200
            else "linear",
            "xAxisKey": "step",
            "lineSmoothness": 0,
            "runsCountToCompare": 100,
            "deleted": False,
            "isGenerated": False,
        }
        for metric in ("loss", "gap")
        for positive in [all(run.metrics["final_loss"] >= 0 for run in runs) or metric == "gap"]
    ]
    view = {
        "searchFilter": f"tags.`{member}` = 'true'",
        "orderByKey": f"metrics.`{sweep.comparisons[0].cost_metric}`",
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

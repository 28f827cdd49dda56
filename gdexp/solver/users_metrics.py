"""The curves of a plug-in's own `metrics(theta)`. They come from a replay, off the run's clock."""

import math
import re
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, Indices
from gdexp.errors import GdexpError
from gdexp.introspection import has_method
from gdexp.methods.base import Optimizer
from gdexp.methods.custom import Custom
from gdexp.objectives.custom.loss import CustomLoss
from gdexp.redaction import screen_only
from gdexp.settings import check_name
from gdexp.solver.solve import Curve, Outcome

NO_METRICS = "The plug-in's metrics are missing:"  # Every notice about them starts so.
_MOST_METRICS = 100  # Each is a hundred rows in the store, for every run.
_ROUNDING = 1e-9  # A replay must end this near to the run's θ, relative to its largest entry.
# The names of gdexp's own metrics and columns. Rankings read them, so no plug-in may stand in.
_TAKEN = re.compile(
    r"step|epochs?|seconds|loss|gap|iterations|distance|delta|lr|lr_limit|beta|L|mu|r2|accuracy"
    r"|(theta|gradient)_\d+|(cv_loss|epochs_to|seconds_to|tuned)_.*|tune_(accuracy|epochs)"
    r"|tune_finest_level|(final|optimal|minimum|constant|train)_loss|final_gap|solve_seconds"
    r"|(test|cv)_(loss|rmse|r2|accuracy|n_samples)|predicted_(gap|iterations|floor)"
    r"|n_(samples|parameters|nonzero)|condition_number|doubtful_folds|effective_parameters"
    r"|name|run_id|status|best|reused|reason|advice|seed|experiment"
    r"|(dataset|objective|optimizer|report)\..*|plugin_.*"
)


def users_curves(
    outcome: Outcome, optimizer: Optimizer, objective: Any, steps: Indices
) -> tuple[Curve, list[str]]:
    """A column for each of the plug-ins' metrics at these steps, or else a notice of the cause."""
    loss = objective.loss if isinstance(objective, CustomLoss) else objective
    method = optimizer.method if isinstance(optimizer, Custom) else None
    if not (_has_metrics(loss) or _has_metrics(method)):
        return {}, []
    try:
        with np.errstate(all="ignore"):
            return _columns(_points(outcome, loss, steps)), []
    except GdexpError as error:
        cause = error.marked
    except Exception as error:
        cause = f"metrics raised {type(error).__name__}{screen_only(f': {error}')}."
    return {}, [f"{NO_METRICS} {cause}"]


def _has_metrics(plug_in: Any) -> bool:
    return has_method(plug_in, "metrics", 1)


def _points(outcome: Outcome, loss: Any, steps: Indices) -> list[dict[str, float]]:
    points: list[dict[str, float]] = []
    for method, theta in outcome.replay(steps) if outcome.replay else [(None, outcome.theta)]:
        theta = theta.reshape(outcome.theta.shape)
        point: dict[str, float] = {}
        plug_ins: list[Any] = [each for each in (loss, method) if _has_metrics(each)]
        for plug_in in plug_ins:
            try:
                point |= _numbers(plug_in.metrics(theta.copy()), point)
            except AttributeError:  # Before its first step, a method may lack some of its state.
                if points or len(steps) == 1:
                    raise
        points.append(point)
    if len(points) < len(steps) or not _is_same(theta, outcome.theta):
        raise GdexpError(
            "they come from a second run, which took other steps than the first. Draw random "
            "numbers from objective.rng, and keep all state in the instance."
        )
    return points


def _is_same(theta: Array, end: Array) -> bool:
    return bool(np.allclose(theta, end, 0, _ROUNDING * np.abs(end).max(), equal_nan=True))


def _numbers(answer: Any, others: Iterable[str]) -> dict[str, float]:
    """A checked answer, under the names by which it is recorded."""
    if not isinstance(answer, dict):
        raise GdexpError("metrics must return a dictionary, from names to numbers.")
    numbers = {}
    for name, value in answer.items():
        check_name("the metric", name)
        value = value.item() if np.size(value) == 1 and hasattr(value, "item") else value
        if not isinstance(value, Real | None):
            raise GdexpError(f"the metric {name} must be one number, not a {type(value).__name__}.")
        key = f"plugin_{name}" if _TAKEN.fullmatch(name) else name
        if key in others:
            raise GdexpError(f"the objective and the optimizer both have {name}. Rename one.")
        numbers[key] = math.nan if value is None else float(value)
    return numbers


def _columns(points: list[dict[str, float]]) -> Curve:
    names = dict.fromkeys(name for point in points for name in point)
    if len(names) > _MOST_METRICS:
        raise GdexpError(f"there are {len(names):,} of them. Return at most {_MOST_METRICS}.")
    return {name: np.array([point.get(name, math.nan) for point in points]) for name in names}


def last_values(curves: Curve) -> dict[str, float]:
    """Each curve's last finite value, which MLflow's table shows too."""
    finite = {name: column[np.isfinite(column)] for name, column in curves.items()}
    return {name: float(column[-1]) for name, column in finite.items() if column.size}
